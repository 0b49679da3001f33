/* Runs another command in a fresh copy of a job's sandbox: a kept one, whose only step has the job's stored pack. */
#pragma once

#include "batch/client/client.h"
#include "store/queue/stored_job.h"

/* Borrowed throughout. */
struct debug_request {
    const struct stored_job *job; /* checked by whoever named it */
    const struct strings *command;
    bool replay;               /* service calls are answered from the job's transcript */
    struct terminal *terminal; /* or NULL, and the command gets the job's stdin */
    const char *term;          /* TERM, with a terminal */
};

/* The sandbox is kept by the returned worker, and ends with it. Adds the step to `out`. */
struct worker *debug_open(const struct caller *caller, const struct debug_request *request, struct receipt *out,
                          struct error *err);
