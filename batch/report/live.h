/* The data of the pages: the store's report, and for the live page what only the workers' files can tell. Every string
 * is inert, and the caller owns the result. */
#pragma once

#include "batch/client/client.h"

/* As store_report: all the data of `sandbatch report`. */
json_t *report_read(const struct caller *caller, struct job_filter filter, struct error *err);
/* The report's outline for the filter's newest jobs, with store_activity as `now` and store_recent_runs as `runs`. */
json_t *live_overview(const struct caller *caller, struct job_filter filter, struct error *err);
/* As store_search. It also looks through what running jobs have printed. */
json_t *live_search(const struct caller *caller, struct job_filter filter, const char *text, struct error *err);

/* These two take an id that client_check_ids has passed. */

/* As store_report_job. One that runs has its last line and its memory. */
json_t *live_job(const struct caller *caller, int64_t id, struct error *err);
/* `access`, as pairs of name and value, and the first `files` of `file_count`. */
json_t *live_review(const struct caller *caller, int64_t id, struct error *err);
