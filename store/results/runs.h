/* Finds runs. A run is one submission or one firing, with the jobs that have repaired it since. */
#pragma once

#include "jobs/base/buffer.h"
#include "store/connection/rows.h"
#include "store/connection/store.h"

/* In place of an id: the newest run, but for the steps of kept sandboxes. */
#define RUN_LAST INT64_C(-1)

/* Starts as {0}, which is every run. Borrowed throughout. */
struct run_filter {
    int64_t id;                   /* or RUN_LAST; it must exist */
    const char *status;           /* as the view `runs` has it */
    const struct strings *labels; /* each KEY=VALUE or KEY */
    const char *scope;            /* "" for the runs that have none */
    const char *schedule;
    int64_t since_ms;  /* submitted then or later */
    int64_t before_id; /* with a smaller id */
};

/* Checks that the run *id exists, or replaces RUN_LAST by its id. `scope` and `schedule` narrow that, or are NULL. */
MUST_CHECK bool store_find_run(struct store *store, const char *scope, const char *schedule, int64_t *id,
                               struct error *err);
/* At most `limit` rows of the view `runs`, newest first. A limit of 0 means all. */
MUST_CHECK bool store_runs(struct store *store, const struct run_filter *filter, int64_t limit, row_fn *take,
                           void *context, struct error *err);
/* The row of the job's run, with `schedule_paused`, if the run has ended and this job was its last. Otherwise none. */
MUST_CHECK bool store_run_ended_by(struct store *store, int64_t job_id, row_fn *take, void *context, struct error *err);
