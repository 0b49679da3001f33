#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "batch/cli/follow.h"
#include "batch/client/runs.h"
#include "batch/command/job_filter.h"
#include "jobs/base/signals.h"
#include "jobs/base/text.h"

static bool choose(struct invocation *call, struct ids *ids, struct error *err)
{
    OWNED(ids) struct ids named = {0};
    if (!invocation_ids(call, &named, err))
        return false;
    if (flag_given(call, "failed") && flag_given(call, "replay"))
        return error_invalid(err, "--replay takes the ids of the jobs to replay, not --failed");
    if (flag_given(call, "failed")) {
        struct job_filter filter = {.ids = named.count ? &named : NULL};
        OWNED(strings) struct strings labels = {0};
        OWNED(strings) struct strings left_out = {0};
        if (!job_filter_read(call, &filter, &labels, err) ||
            !client_find_failed(&call->caller, filter, ids, &left_out, err))
            return false;
        notice_each(&left_out);
    } else if (!named.count || job_filter_given(call)) {
        return error_invalid(err, "say which jobs to retry: either their ids, or --failed with any filters");
    } else {
        *ids = named;
        named = (struct ids){0};
    }
    ids_sort(ids);
    return true;
}

static bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && memcmp(buffer_text(a), buffer_text(b), a->size) == 0;
}

/* What one run of a job produced. */
struct product {
    struct job_state state;
    struct outputs output;
    json_t *record;
    json_t *artifacts; /* path -> sha256 */
};

static void product_cleanup(struct product *product)
{
    job_state_cleanup(&product->state);
    outputs_cleanup(&product->output);
    json_decref(product->record);
    json_decref(product->artifacts);
}

static bool product_read(const struct caller *caller, int64_t id, struct product *product, struct error *err)
{
    product->record = client_job(caller, id, JOB_DETAILS, err);
    if (!product->record || !client_job_state(caller, id, &product->state, err))
        return false;
    const json_t *rows = json_object_get(product->record, "artifacts");
    product->artifacts = json_object();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        json_object_set(product->artifacts, json_text_at(row, "path"), json_object_get(row, "sha256"));
    }
    return client_output(caller, &product->state, &product->output, err);
}

static bool same_member(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static void list_differences(const struct product *old, const struct product *new, struct strings *out)
{
    static const char *const columns[] = {"status", "exit_code", "signal"};
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        if (!same_member(old->record, new->record, columns[i]))
            strings_add(out, columns[i]);
    }
    for (size_t i = 0; i < 2; i++)
        if (!same_bytes(&old->output.both[i], &new->output.both[i]))
            strings_add(out, i ? "stderr" : "stdout");
    OWNED(json) json_t *both = json_copy(old->artifacts);
    json_object_update(both, new->artifacts);
    const char *path;
    json_t *unused;
    json_object_foreach (both, path, unused) {
        if (!same_member(old->artifacts, new->artifacts, path))
            strings_addf(out, "out/%s", path);
    }
}

static void print_departure(int64_t parent_id, int64_t id, const struct buffer *departure)
{
    OWNED(buffer) struct buffer inert = {0};
    text_append_inert(&inert, buffer_text(departure), departure->size, false);
    if (departure->size)
        printf("job %" PRId64 " first departs from the record at %s\n", id, inert.data);
    else
        printf("job %" PRId64 " made the calls that job %" PRId64 " made\n", id, parent_id);
}

/* What a replay says of itself: that a match is in doubt, or that its image has changed. */
static void list_warnings(const json_t *record, struct strings *out)
{
    size_t i;
    json_t *finding;
    json_array_foreach (json_object_get(record, "findings"), i, finding)
        if (same_text(json_text_at(finding, "source"), "replay") && json_integer_at(finding, "attempt", 0))
            strings_add(out, json_text_at(finding, "detail"));
}

static bool print_replay_warnings(const struct caller *caller, int64_t id, struct error *err)
{
    OWNED(json) json_t *record = client_job(caller, id, JOB_DETAILS, err);
    OWNED(strings) struct strings warnings = {0};
    list_warnings(record, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        notice("job %" PRId64 ": %s", id, warnings.items[i]);
    return record != NULL;
}

static bool print_difference(struct invocation *call, struct records *records, int64_t parent_id, int64_t id,
                             struct error *err)
{
    OWNED(product) struct product old = {0};
    OWNED(product) struct product new = {0};
    if (!product_read(&call->caller, parent_id, &old, err) || !product_read(&call->caller, id, &new, err))
        return false;
    OWNED(strings) struct strings differences = {0};
    list_differences(&old, &new, &differences);
    bool replay = flag_given(call, "replay");
    OWNED(buffer) struct buffer departure = {0};
    if (replay && !client_departure(&call->caller, id, &departure, err))
        return false;
    OWNED(strings) struct strings warnings = {0};
    list_warnings(new.record, &warnings);
    if (call->format != FORMAT_TEXT)
        return records_add_new(records,
                               json_pack("{sIsIsssbsoso*so*}", "id", (json_int_t)id, "parent_id", (json_int_t)parent_id,
                                         "status", status_name(new.state.status), "differs", differences.count > 0,
                                         "differences", json_from_strings(&differences), "departure",
                                         replay ? json_lossy_text(departure.data) : NULL, "warnings",
                                         replay ? json_from_strings(&warnings) : NULL),
                               err);
    OWNED_MEMORY char *list = strings_join(&differences, ", ");
    OWNED(buffer) struct buffer inert = {0};
    text_append_inert(&inert, list, strlen(list), false);
    printf("job %" PRId64 " %s job %" PRId64 "%s%s\n", id,
           differences.count ? "differs from" : "has the same outputs as", parent_id, differences.count ? " in: " : "",
           buffer_text(&inert));
    if (replay)
        print_departure(parent_id, id, &departure);
    return true;
}

static bool print_id(struct invocation *call, struct records *records, int64_t parent_id, int64_t id, struct error *err)
{
    if (call->format == FORMAT_TEXT)
        return printf("%" PRId64 "\n", id) > 0 || error_errno(err, "cannot write to stdout");
    return records_add_new(records, json_pack("{sIsI}", "id", (json_int_t)id, "parent_id", (json_int_t)parent_id), err);
}

/* With --failed, `parents` gains the jobs that are downstream. */
static bool queue_retries(struct invocation *call, struct ids *parents, struct receipt *jobs, struct error *err)
{
    if (!flag_given(call, "failed") || flag_given(call, "diff"))
        return client_retry(&call->caller, parents, flag_given(call, "replay"), jobs, err);
    OWNED(repaired) struct repaired repaired = {0};
    if (!client_repair(&call->caller, parents, &repaired, err))
        return false;
    notice_each(&repaired.left_out);
    parents->count = 0;
    for (size_t i = 0; i < repaired.copies.count; i++) {
        ids_add(parents, repaired.originals.items[i]);
        ids_add(&jobs->ids, repaired.copies.items[i]);
        ids_add(&jobs->created, repaired.copies.items[i]);
    }
    return true;
}

static bool run(struct invocation *call, struct error *err)
{
    bool diff = flag_given(call, "diff"), wait = diff || flag_given(call, "wait");
    OWNED(ids) struct ids parents = {0};
    OWNED(receipt) struct receipt jobs = {0};
    if (!choose(call, &parents, err))
        return false;
    if (!parents.count) {
        notice("no failed job is left to retry");
        return true;
    }
    call->caller.pins_state = diff;
    OWNED_FD int signal_fd = wait ? signals_open(err) : -1;
    if ((wait && signal_fd < 0) || !queue_retries(call, &parents, &jobs, err))
        return false;
    notice_each(&jobs.advice);
    if (wait) {
        struct waiting waiting = {.execute = true, .stop_fd = signal_fd};
        if (!follow_jobs(&(struct follower){.caller = &call->caller}, &jobs, &waiting, err) ||
            !client_deliver(&call->caller, &jobs.ids, err))
            return false;
        call->exit_code = waiting_exit_code(&waiting, jobs.ids.count);
    }
    OWNED(records) struct records *records = records_new(call->format);
    for (size_t i = 0; i < jobs.ids.count; i++) {
        if (wait && flag_given(call, "replay") && !print_replay_warnings(&call->caller, jobs.ids.items[i], err))
            return false;
        if (!(diff ? print_difference : print_id)(call, records, parents.items[i], jobs.ids.items[i], err))
            return false;
    }
    return records_finish(records, err);
}

const struct command command_retry = {
    .name = "retry",
    .group = GROUP_JOBS,
    .arguments = "[ID...]",
    .summary = "queue finished jobs again, with their stored code and inputs",
    .description = "Each retry is a new job, whose id is printed and whose parent_id is the old job. Your files are "
                   "not read again. A job that needed approval needs it again.\n\n"
                   "--failed takes every failed, timeout, oom and error job that has not been retried yet, and the "
                   "jobs that depend on them, which fetch their inputs again. Ids and filters narrow the choice. A job "
                   "that cannot be retried is named and left out.\n\n"
                   "--replay needs services with `record: true`. With --diff, the output also names the first call "
                   "that differs from the record.",
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .flags =
        (const struct flag[]){
            {"failed", 0, NULL, "retry the jobs that failed"},
            {"wait", 'w', NULL, "run the new jobs now, as `run` does, and exit as they did"},
            {"diff", 0, NULL, "like --wait, then say whether status, output or artifacts differ from the old job's"},
            {"replay", 0, NULL, "answer service calls from the old job's recorded calls, without calling the service"},
            JOB_FILTER_FLAGS,
            {0},
        },
    .run = run,
};
