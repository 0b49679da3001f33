/* Finds the runtimes that are there to examine, without starting a sandbox. */
#pragma once

#include "batch/doctor/checks.h"
#include "jobs/manifest/submission.h"
#include "jobs/policy/policy.h"

/* A runtime to examine. Docker with runc and Docker with runsc are two. */
struct subject {
    char *label;         /* the runtime, as in "docker", or with Docker's own, as in "docker/runsc" */
    const char *runtime; /* static */
    char *oci_runtime;   /* or NULL */
};

struct subjects {
    struct subject *items;
    size_t count;
};

/* Adds those that the command line and the policy ask for, and a row to `checks` for each that is missing. If any
 * is there, it also adds the rows of host_examine. */
void survey(const struct envelope *envelope, const struct policy *policy, struct subjects *out, struct checks *checks);
void subjects_cleanup(struct subjects *subjects);
