/* Gathers what `sandbatch report` shows, from one moment of the store. */
#pragma once

#include "jobs/base/json.h"
#include "store/results/results.h"

/* Sums that cover every job of the filter, and samples whose size does not grow with their number. Members and
 * columns are named as in report.sql. Every string is inert. An artifact that is a raster image, and fits what is
 * left of the allowance for images, has `image_type` and `image_base64`; one that is too large has `image_left_out`.
 * With `only_lines` each job of the samples is one line. The caller owns the result. */
json_t *store_report(struct store *store, const struct job_filter *filter, bool only_lines, struct error *err);
/* One job, as store_report's samples have it, but with up to 10,000 rows in a list. */
json_t *store_report_job(struct store *store, int64_t id, struct error *err);
