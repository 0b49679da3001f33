/* Compiles a job's script apart from running it, so that one compilation serves several runs: the job's cases, or the
 * jobs of /run_code that bring the same source. What the compiler wrote in /workspace is kept on the host, and is sent
 * after the pack for each run. The host never looks inside those files. */
#pragma once

#include "batch/worker/internal.h"
#include "jobs/packing/tar.h"

/* Read-only once it is made. */
struct build {
    struct outcome compiled; /* the compiler's, with no artifacts. It has succeeded if `files` can be used. */
    struct tar *tar;         /* holds `files` */
    struct blob files;       /* a part of a pack */
};

/* Always fills in `out`. See slot_run_in_pool for the other arguments. */
void build_make(struct slot *slot, const struct attempt *attempt, const struct profile *profile, struct build *out);
/* Starts a job's blank outcome from the compiler's. Returns true if the program can run. */
bool build_report(const struct build *build, const struct attempt *attempt, struct outcome *outcome);
void build_cleanup(struct build *build);
