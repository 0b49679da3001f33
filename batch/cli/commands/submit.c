#include <inttypes.h>
#include <stdio.h>

#include "batch/command/command.h"

/* A job may be refused or held from the start, and an id alone would not tell. */
static bool report(struct invocation *call, struct records *records, int64_t id, bool explain, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    bool plain = call->format == FORMAT_TEXT;
    if ((explain || !plain) && !client_job_state(&call->caller, id, &job, err))
        return false;
    if (explain && (job.status == STATUS_HELD || job.status == STATUS_REJECTED || job.status == STATUS_SKIPPED))
        notice("job %" PRId64 " (%s) is %s: %s", id, job.name, status_name(job.status), job.reason);
    if (plain)
        return printf("%" PRId64 "\n", id) > 0 || error_errno(err, "cannot write to stdout");
    return records_add_new(records,
                           json_pack("{sIsosssI}", "id", (json_int_t)id, "name", json_lossy_text(job.name), "status",
                                     status_name(job.status), "run_id", (json_int_t)job.run_id),
                           err);
}

static bool run(struct invocation *call, struct error *err)
{
    enum { EXPLAINED_MAX = 20 };
    OWNED(submission) struct submission *submission = invocation_submission(call, err);
    OWNED(receipt) struct receipt jobs = {0};
    if (!submission || !client_open(&call->client, err) || !invocation_delivery(call, err) ||
        !client_submit(&call->caller, submission, 0, &jobs, err))
        return false;
    OWNED(records) struct records *records = records_new(call->format);
    for (size_t i = 0; i < jobs.ids.count; i++) {
        if (!report(call, records, jobs.ids.items[i], i < EXPLAINED_MAX, err))
            return error_wrap(err, "the jobs are queued (the first is %" PRId64 ")", jobs.ids.items[0]);
    }
    return records_finish(records, err) || error_wrap(err, "the jobs are queued");
}

const struct command command_submit = {
    .name = "submit",
    .group = GROUP_RUN,
    .arguments = "FILE...",
    .summary = "queue the jobs of manifests, and print their ids",
    .description = "Either every job is queued or none is, and a printed id is durable. A FILE of - is stdin. "
                   "`sandbatch work` runs what is queued.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_ENVELOPE | FLAGS_DELIVER | FLAGS_RUN | FLAGS_RECORDS,
    .flags =
        (const struct flag[]){
            {"quiet", 'q', NULL, "print no warnings, and do not say which files were changed or left out"}, {0}},
    .run = run,
};
