/* A trainer sends /run_code one request for each test of a program, often all at once. So a worker keeps its recent
 * builds, and jobs that differ only in stdin share one. Safe from several threads. */
#pragma once

#include "batch/worker/internal.h"

struct build_cache *build_cache_new(void);
/* No job may be running. */
void build_cache_free(struct build_cache *cache);

/* Runs a job that has a build_scope. It compiles only if no other job has compiled the same files or is doing so. */
void build_cache_run(struct slot *slot, const struct attempt *attempt, const struct profile *profile,
                     struct outcome *outcome);
