/* What a route is, and this folder's handlers. The table of routes is batch/serve/routes.c. */
#pragma once

#include "batch/http/call.h"

/* Who may call a route. FOR_READING is any token too, on a POST that changes nothing. The last three are the rights of
 * client.h. FOR_CANCEL needs the right to run, and like FOR_READING stays open while the server drains. */
enum route_access { FOR_ANYONE, FOR_ANY_TOKEN, FOR_READING, FOR_CANCEL, FOR_RUN, FOR_SEE_ALL, FOR_REVIEW };

struct route {
    const char *method; /* NULL ends the table */
    const char *path;   /* may hold {id}, {run} or {name}, and end with {path} */
    enum route_access access;
    http_handler_fn *handler;
    int64_t body_bytes_max;
    const struct flag *arguments; /* of its query; or NULL */
};

/* jobs.c */
http_handler_fn http_submit, http_list, http_show, http_cancel, http_retry, http_approve, http_reject;
http_handler_fn http_runs, http_run, http_run_resume, http_run_cancel;
/* schedules.c */
http_handler_fn http_schedules, http_schedule, http_schedule_add, http_schedule_remove, http_schedule_pause,
    http_schedule_resume, http_schedule_run;
/* job_bytes.c */
http_handler_fn http_logs, http_artifact;
/* operations.c */
http_handler_fn http_cli_read, http_cli_change;
/* page.c */
http_handler_fn page_document, page_overview, page_search, page_job, page_output, page_review;
