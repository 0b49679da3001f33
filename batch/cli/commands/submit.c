#include <inttypes.h>
#include <stdio.h>

#include "batch/command/command.h"

/* A job may be refused or held from the start, and an id alone would not tell. */
static bool explain(struct invocation *call, int64_t id, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    if (!client_job_state(&call->caller, id, &job, err))
        return false;
    if (job.status == STATUS_HELD || job.status == STATUS_REJECTED || job.status == STATUS_SKIPPED)
        notice("job %" PRId64 " (%s) is %s: %s", id, job.name, status_name(job.status), job.reason);
    return true;
}

static bool add_job(void *records, const struct row *row, struct error *err)
{
    OWNED(json) json_t *job = record_from_row(row);
    json_t *brief = json_object();
    for (const char *const *key = (const char *const[]){"id", "name", "status", "run_id", NULL}; *key; key++)
        json_object_set(brief, *key, json_object_get(job, *key));
    return records_add_new(records, brief, err);
}

static bool report(struct invocation *call, const struct ids *ids, struct error *err)
{
    enum { EXPLAINED_MAX = 20 };
    for (size_t i = 0; i < ids->count; i++) {
        if (i < EXPLAINED_MAX && !explain(call, ids->items[i], err))
            return false;
        if (call->format == FORMAT_TEXT && printf("%" PRId64 "\n", ids->items[i]) < 0)
            return error_errno(err, "cannot write to stdout");
    }
    OWNED(records) struct records *records = records_new(call->format);
    return call->format == FORMAT_TEXT ||
           (client_rows(&call->caller, ids, ROW_RESULT, add_job, records, err) && records_finish(records, err));
}

static bool run(struct invocation *call, struct error *err)
{
    OWNED(submission) struct submission *submission = invocation_submission(call, err);
    OWNED(receipt) struct receipt jobs = {0};
    if (!submission || !client_open(&call->client, err) || !invocation_delivery(call, err) ||
        !client_submit(&call->caller, submission, 0, &jobs, err))
        return false;
    invocation_notice(call, &jobs.findings);
    return report(call, &jobs.ids, err) ||
           error_wrap(err, "the jobs are queued (the first is %" PRId64 ")", jobs.ids.items[0]);
}

const struct command command_submit = {
    .name = "submit",
    .group = GROUP_RUN,
    .arguments = "FILE...",
    .summary = "queue the jobs of manifests, and print their ids",
    .description =
        "Either every job is queued or none is. Once an id is printed, the job survives a crash. A FILE of - is stdin. "
        "`sandbatch work` runs what is queued.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_ENVELOPE | FLAGS_DELIVER | FLAGS_RUN | FLAGS_RECORDS | FLAGS_SERVER,
    .flags =
        (const struct flag[]){
            {"quiet", 'q', NULL, "print no warnings, and do not say which files were changed or left out"}, {0}},
    .run = run,
};
