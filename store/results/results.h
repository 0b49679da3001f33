/* Finds jobs and reads what is known of them. No transaction is open while a row_fn runs. */
#pragma once

#include "jobs/manifest/spec.h"
#include "store/connection/rows.h"
#include "store/results/runs.h"

/* Starts as {0}, which is every job. Borrowed throughout. */
struct job_filter {
    unsigned statuses;            /* a bit for each enum status */
    const char *name;             /* may be a pattern with * ? [] */
    const struct strings *labels; /* each KEY=VALUE or KEY */
    const char *scope;            /* "" for the jobs that have none */
    const char *schedule;
    int64_t since_ms;  /* submitted then or later */
    int64_t until_ms;  /* submitted before */
    int64_t before_id; /* with a smaller id */
    int64_t run;       /* a run's id, or RUN_LAST */
    const struct ids *ids;
    bool latest;    /* stands for its step: no retry has replaced it */
    bool retryable; /* has a pack, is no step, and has not been retried */
};

/* Appends at most `limit` ids, newest first. A limit of 0 means all. */
MUST_CHECK bool store_find_jobs(struct store *store, const struct job_filter *filter, int64_t limit, struct ids *out,
                                struct error *err);
/* A row for each name: counts, the failure rate, and the median and 95th percentile of run_ms. */
MUST_CHECK bool store_stats(struct store *store, const struct job_filter *filter, row_fn *take, void *context,
                            struct error *err);

enum job_rows {
    ROW_SUMMARY,    /* a few short columns of `results` */
    ROW_RESULT,     /* all its columns but stdout_raw and stderr_raw */
    ROWS_ATTEMPTS,  /* without their output */
    ROWS_ARTIFACTS, /* the latest attempt's, without their content */
    ROWS_CASES,     /* the latest attempt's */
    ROWS_FINDINGS,
    ROWS_EVENTS,
    ROWS_NEEDS,
    ROWS_REPOS,
    ROWS_CHANGED_FILES, /* those in the latest attempt's changes.patch */
    JOB_ROWS_COUNT,
};

/* Gives no rows for an unknown id. */
MUST_CHECK bool store_job_rows(struct store *store, int64_t id, enum job_rows which, row_fn *take, void *context,
                               struct error *err);
/* Adds the names of those rows' columns. */
MUST_CHECK bool store_job_columns(struct store *store, enum job_rows which, struct strings *out, struct error *err);
/* The caller frees both. They are NULL for a job that has none, such as a schedule's skipped firing. */
MUST_CHECK bool store_job_spec(struct store *store, int64_t id, struct spec **spec, struct policy **policy,
                               struct error *err);
