#include "batch/command/command.h"
#include "jobs/yaml/writer.h"
#include "runtimes/seccomp/seccomp.h"

static json_t *timetable_record(const struct timetable *timetable)
{
    enum { FIRINGS_SHOWN = 3 };
    OWNED(cron) struct cron *cron = cron_parse(timetable->cron, timetable->timezone, IGNORED_ERROR);
    json_t *next = json_array();
    for (int64_t at_ms = clock_now_ms();
         cron && json_array_size(next) < FIRINGS_SHOWN && (at_ms = cron_next_ms(cron, at_ms)) != NEVER_MS;)
        json_array_append_new(next, json_string(cron_local_time(cron, at_ms).text));
    return json_pack("{ss ss ss ss so}", "cron", timetable->cron, "timezone",
                     timetable->timezone ? timetable->timezone : "UTC", "overlap", overlap_names[timetable->overlap],
                     "catch_up", catch_up_names[timetable->catch_up], "next", next);
}

static json_t *describe_job(const struct job *job, enum record_format format)
{
    json_t *record = spec_to_json(job->spec);
    json_object_del(record, "memory_chosen");
    json_object_del(record, "disk_chosen");
    if (format == FORMAT_TEXT) {
        OWNED(json) json_t *limits = limits_to_settings(&job->spec->limits);
        json_object_set_new(record, "limits", schema_present(&limits_shape, limits));
    }
    if (job->timetable)
        json_object_set_new(record, "schedule", timetable_record(job->timetable));
    json_object_set_new(record, "pack_sha256", json_string(job->pack.sha256.hex));
    json_object_set_new(record, "pack_files", json_integer(job->pack.file_count));
    json_object_set_new(record, "findings", findings_to_json(&job->findings));
    if (job->rejection)
        json_object_set_new(record, "rejection", json_lossy_text(job->rejection));
    return record;
}

static bool check_profiles(const struct submission *submission, struct error *err)
{
    for (size_t i = 0; submission_policy(submission, i); i++)
        if (!seccomp_check(submission_policy(submission, i), err))
            return false;
    return true;
}

static bool run(struct invocation *call, struct error *err)
{
    static const char *const columns[] = {"name",        "runtime",    "image",    "policy",    "command",
                                          "env",         "code",       "inputs",   "limits",    "network",
                                          "labels",      "params",     "needs",    "key",       "isolation",
                                          "pack_sha256", "pack_files", "findings", "rejection", NULL};
    OWNED(submission) struct submission *submission = invocation_submission(call, err);
    if (!submission)
        return false;
    OWNED(findings) struct findings findings = {0};
    submission_findings(submission, &findings);
    notice_warnings(&findings);
    if (!check_profiles(submission, err))
        return false;

    OWNED(records) struct records *records = call->format == FORMAT_TEXT ? NULL : records_new(call->format);
    if (records)
        records_columns(records, columns);
    for (size_t i = 0; i < submission_count(submission); i++) {
        OWNED(job) struct job job = submission_job(submission, i);
        if (job.rejection) {
            notice("%s would be rejected: %s", job.spec->name, job.rejection);
            call->exit_code = EXIT_JOB_FAILED;
        }
        if (flag_given(call, "quiet"))
            continue;
        OWNED(json) json_t *record = describe_job(&job, call->format);
        OWNED(buffer) struct buffer text = {0};
        if (!records) {
            buffer_add(&text, i ? "---\n" : "");
            yaml_append(&text, record);
        }
        if (records ? !records_add(records, record, err) : !sink_to_stdout(NULL, text.data, text.size, err))
            return false;
    }
    return !records || records_finish(records, err);
}

const struct command command_check = {
    .name = "check",
    .group = GROUP_PREPARE,
    .arguments = "FILE...",
    .summary = "Validate manifests and print the resolved jobs",
    .description = "`check` reads and sanitises the inputs as `submit` does, but queues nothing. It exits with 2 "
                   "for an invalid manifest, and with 1 when a guardrail would reject a job.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_RECORDS | FLAGS_ENVELOPE,
    .flags = (const struct flag[]){{"quiet", 'q', NULL, "print only what is wrong"}, {0}},
    .run = run,
};
