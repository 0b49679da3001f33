#include <inttypes.h>
#include <stdio.h>

#include "batch/client/operator.h"
#include "batch/command/command.h"
#include "jobs/base/clock.h"
#include "jobs/base/units.h"

#define DEFAULT_AGE_MS (30 * DAY_MS)

/* Flags replace the configured rules whole, so that nothing goes by a rule that was not in view. */
static bool read_retention(const struct invocation *call, struct retention *retention, struct error *err)
{
    bool flagged = flag_given(call, "older-than") || flag_given(call, "keep");
    const json_t *configured = flagged ? NULL : json_object_get(call->config->json, "retention");
    *retention = (struct retention){
        .older_than_ms =
            json_integer_at(configured, "older_than", flagged || json_object_size(configured) ? -1 : DEFAULT_AGE_MS),
        .keep = json_integer_at(configured, "keep", -1),
        .dry_run = flag_given(call, "dry-run"),
    };
    const char *age = flag_text(call, "older-than");
    if (age && !retention_age_check(age, err))
        return error_wrap(err, "--older-than");
    return flag_duration(call, "older-than", &retention->older_than_ms, err) &&
           flag_integer(call, "keep", 0, INT64_MAX, &retention->keep, err);
}

static bool print_report(const struct invocation *call, const struct gc_report *report, bool dry_run, struct error *err)
{
    const char *plural = report->jobs == 1 ? "" : "s";
    if (call->format != FORMAT_TEXT) {
        OWNED(json)
        json_t *record = json_pack("{sIsIsIsb}", "jobs", (json_int_t)report->jobs, "blobs", (json_int_t)report->blobs,
                                   "freed_bytes", (json_int_t)report->freed_bytes, "dry_run", dry_run);
        return records_print(call->format, record, err);
    }
    if (dry_run)
        printf("would remove %" PRId64 " job%s\n", report->jobs, plural);
    else if (!flag_given(call, "quiet"))
        printf("removed %" PRId64 " job%s and freed %s\n", report->jobs, plural, size_text(report->freed_bytes).text);
    return true;
}

static bool run(struct invocation *call, struct error *err)
{
    struct retention retention;
    struct gc_report report = {0};
    if (!read_retention(call, &retention, err) || !client_gc(&call->client, &retention, &report, err))
        return false;
    return print_report(call, &report, retention.dry_run, err);
}

const struct command command_gc = {
    .name = "gc",
    .group = GROUP_OPERATE,
    .summary = "remove old jobs and give their disk space back",
    .description = "A finished job is removed if --older-than or --keep selects it, unless an unfinished job needs it, "
                   "or its delivery or hook is still due. Without these flags, `retention` in config.yaml applies, or "
                   "else an age of 30 days. Stored files, set-ups and unpacked images that nothing uses are removed "
                   "too. `gc` is safe while jobs run.",
    .flag_sets = FLAGS_RECORDS,
    .flags =
        (const struct flag[]){
            {"older-than", 0, "AGE", "remove jobs that finished longer ago than this (12h, 30d)"},
            {"keep", 0, "N", "remove all but the newest N finished jobs"},
            {"dry-run", 'n', NULL, "only count the jobs that would be removed"},
            {"quiet", 'q', NULL, "print nothing unless it fails"},
            {0},
        },
    .run = run,
};
