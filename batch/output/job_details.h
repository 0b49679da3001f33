/* What `show` tells of a job beyond its row. */
#pragma once

#include "batch/output/job_record.h"

struct job_section {
    const char *key; /* in JSON; NULL ends the table */
    const char *title;
    enum job_rows rows;
    size_t least; /* with fewer rows, the text would say nothing new */
    const char *const *columns;
};

extern const struct job_section job_sections[];

/* Makes a job_record what `show --json` prints. A held job, or any with `review`, gets its review_files. */
MUST_CHECK bool job_add_details(struct store *store, int64_t id, json_t *job, bool review, bool whole,
                                struct error *err);
