/* A stored job as a record (record.h), as `show --json`, the HTTP API and on_finish give it. */
#pragma once

#include "batch/output/record.h"
#include "store/results/results.h"

/* A list of rows that `show` gives after the job's own. */
struct job_section {
    const char *key; /* in JSON; NULL ends the table */
    const char *title;
    enum job_rows rows;
    size_t least; /* as text, the section is left out when it has fewer rows */
    const char *const *columns;
};

extern const struct job_section job_sections[];

enum job_parts {
    JOB_ROW_ONLY = 0,
    JOB_DETAILS = 1,      /* `spec`, the sections and `trace`; for a held job, `files` too */
    JOB_FILES = 2,        /* `files`, as review_files gives them */
    JOB_WHOLE_FILES = 4,  /* no file is cut short */
    JOB_ACCESS = 8,       /* `access`, as review_access gives it, wherever there are `files` */
    JOB_WHOLE_TRACE = 16, /* `trace` has all its entries, with all their text */
};

/* The job's row of `results` without the raw output, and those parts. An unknown id is an ERROR_INVALID. */
json_t *job_record(struct store *store, int64_t id, unsigned parts, struct error *err);
/* Appends the row's record to the JSON array that is its context. */
row_fn record_add_to_array;
