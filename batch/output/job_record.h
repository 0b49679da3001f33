/* A stored job as a record (record.h). */
#pragma once

#include "batch/output/record.h"
#include "store/results/results.h"

/* The job's row of `results`, without the raw output: what on_finish receives. An unknown id is an ERROR_INVALID. */
json_t *job_record(struct store *store, int64_t id, struct error *err);
/* An array with a record for each row. */
json_t *job_records(struct store *store, int64_t id, enum job_rows which, struct error *err);
