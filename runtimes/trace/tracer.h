/* The socket to which gVisor sends one sandbox's trace, and the thread that reads it into a recorder. */
#pragma once

#include "jobs/base/error.h"
#include "runtimes/trace/recorder.h"

struct tracer;

/* Call it before the sandbox starts. The first two arguments are recorder_new's. */
struct tracer *tracer_start(const struct strings *watched_folders, const json_t *guardrails, struct error *err);
/* Writes the file for runsc's --pod-init-config. */
MUST_CHECK bool tracer_write_config(const struct tracer *tracer, const char *path, struct error *err);
/* Whether messages have come and more can. gVisor runs a sandbox even if its trace could not be set up. */
bool tracer_works(struct tracer *tracer);
/* As for the recorder. gVisor sends a message before the call returns, so the trace of a job that has ended is whole.
 */
void tracer_expect_command(struct tracer *tracer, const struct strings *argv);
void tracer_take(struct tracer *tracer, const struct job_ending *ending, struct recording *out);
void tracer_free(struct tracer *tracer);
DEFINE_OWNED(tracer, struct tracer, tracer_free)
