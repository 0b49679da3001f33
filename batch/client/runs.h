/* The operations on runs. */
#pragma once

#include "batch/client/client.h"
#include "store/queue/repair.h"

struct run_operations {
    /* As store_runs, among the runs that the caller may see. */
    MUST_CHECK bool (*list)(const struct caller *, struct run_filter, int64_t limit, row_fn *, void *, struct error *);
    /* These two are store_repair: of a run, which may be RUN_LAST; and of the jobs that client_find_failed gave. */
    MUST_CHECK bool (*resume)(const struct caller *, int64_t run_id, struct repaired *out, struct error *);
    MUST_CHECK bool (*repair)(const struct caller *, const struct ids *, struct repaired *out, struct error *);
};

extern const struct run_operations local_runs;

#define client_runs(...) CLIENT_CALL(runs->list, __VA_ARGS__)
#define client_resume(...) CLIENT_CALL(runs->resume, __VA_ARGS__)
#define client_repair(...) CLIENT_CALL(runs->repair, __VA_ARGS__)

/* These use only the operations, and so work with any implementation. */

/* The run's row of `runs`, as a record. `id` may be RUN_LAST. */
json_t *client_run(const struct caller *caller, int64_t id, struct error *err);
/* Adds the run's jobs to `out`, oldest first. Where a job has been run again, only its latest copy is added. */
MUST_CHECK bool client_run_jobs(const struct caller *caller, int64_t id, struct ids *out, struct error *err);
