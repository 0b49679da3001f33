#include "batch/report/live.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "batch/output/review.h"
#include "batch/worker/presence.h"
#include "batch/worker/scheduler.h"
#include "jobs/base/text.h"
#include "runtimes/sandbox/owner.h"
#include "store/results/activity.h"
#include "store/results/report.h"

enum { NEWEST_JOBS = 1000, LINE_BYTES = 300, REVIEWED_FILES = 500 };

/* Appends the end of a running attempt's file, from the start of a character. */
static void read_end(const char *home, const struct job_state *job, enum live_file file, int64_t most_bytes,
                     struct buffer *out)
{
    OWNED_MEMORY char *path = presence_live_path(home, job->owner, job->id, job->attempt, file);
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    OWNED_MEMORY char *data = xcalloc((size_t)most_bytes, 1);
    const int64_t start = fd < 0 ? 0 : max64(lseek(fd, 0, SEEK_END) - most_bytes, 0);
    const int64_t size = fd < 0 ? 0 : max64(pread(fd, data, (size_t)most_bytes, start), 0);
    const int64_t skipped = start ? (int64_t)utf8_continuation_size(data, (size_t)size) : 0;
    buffer_append(out, data + skipped, (size_t)(size - skipped));
}

/* Of stdout, or else of stderr. A progress bar's line is what follows its last carriage return. */
static json_t *last_line(const char *home, const struct job_state *job)
{
    for (enum live_file file = LIVE_STDOUT; file <= LIVE_STDERR; file++) {
        OWNED(buffer) struct buffer text = {0};
        read_end(home, job, file, LINE_BYTES, &text);
        size_t end = text.size, start;
        while (end && strchr("\r\n", text.data[end - 1]))
            end--;
        for (start = end; start && !strchr("\r\n", text.data[start - 1]);)
            start--;
        if (end)
            return json_inert_string(text.data + start, end - start);
    }
    return json_null();
}

/* Leaves the row as it is unless its job runs. */
static bool add_progress(const struct client *client, json_t *row, struct error *err)
{
    const char *home = client->config->home;
    OWNED(job_state) struct job_state job = {0};
    if (!same_text(json_text_at(row, "status"), status_name(STATUS_RUNNING)))
        return true;
    if (!store_job_state(client->store, json_integer_at(row, "id", 0), &job, err))
        return false;
    if (!job.owner)
        return true;
    OWNED(buffer) struct buffer memory = {0};
    read_end(home, &job, LIVE_MEMORY, LINE_BYTES, &memory);
    json_object_set_new(row, "memory_bytes", memory.size ? json_integer(strtoll(memory.data, NULL, 10)) : json_null());
    json_object_set_new(row, "last_line", last_line(home, &job));
    return true;
}

static bool complete_activity(const struct client *client, json_t *now, struct error *err)
{
    size_t i;
    json_t *row;
    json_object_set_new(now, "attended", json_boolean(presence_found(client->config->home)));
    json_array_foreach (json_object_get(now, "workers"), i, row) {
        if (!owner_is_alive(client->config->home, json_text_at(row, "name")))
            json_object_set_new(row, "state", json_string("dead"));
    }
    json_array_foreach (json_object_get(now, "schedules"), i, row) {
        const struct schedule schedule = {.next_ms = json_integer_at(row, "next_ms", NEVER_MS)};
        json_object_set_new(row, "overdue", json_boolean(schedule_is_overdue(&schedule, clock_now_ms())));
    }
    json_array_foreach (json_object_get(now, "running"), i, row) {
        if (!add_progress(client, row, err))
            return false;
    }
    return true;
}

json_t *report_read(const struct caller *caller, struct job_filter filter, struct error *err)
{
    filter.scope = caller_scope(caller, filter.scope);
    return store_report(caller->client->store, &filter, false, err);
}

json_t *live_overview(const struct caller *caller, struct job_filter filter, struct error *err)
{
    struct store *store = caller->client->store;
    filter.scope = caller_scope(caller, NULL);
    OWNED(ids) struct ids newest = {0};
    OWNED(json) json_t *now = store_activity(store, filter.scope, err);
    if (!now || !complete_activity(caller->client, now, err) ||
        !store_newest_jobs(store, &filter, NEWEST_JOBS, &newest, err))
        return NULL;
    filter.ids = &newest;
    OWNED(json) json_t *runs = store_recent_runs(store, &filter, err);
    json_t *overview = runs ? store_report(store, &(struct job_filter){.ids = &newest}, true, err) : NULL;
    json_object_set(overview, "now", now);
    json_object_set(overview, "runs", runs);
    json_object_set_new(overview, "jobs_max", json_integer(NEWEST_JOBS));
    return overview;
}

/* Adds the running jobs that have printed the text. The store has their output only once they end. */
static bool find_printing(const struct caller *caller, const char *text, struct ids *out, struct error *err)
{
    OWNED(ids) struct ids running = {0};
    if (!client_find(caller, (struct job_filter){.statuses = 1U << STATUS_RUNNING}, 0, &running, err))
        return false;
    for (size_t i = 0; i < running.count; i++) {
        OWNED(job_state) struct job_state job = {0};
        if (!store_job_state(caller->client->store, running.items[i], &job, err))
            return false;
        for (enum live_file file = LIVE_STDOUT; job.owner && file <= LIVE_STDERR; file++) {
            OWNED(buffer) struct buffer printed = {0};
            read_end(caller->client->config->home, &job, file, 2 * (int64_t)SEARCH_END_BYTES, &printed);
            if (strcasestr(buffer_text(&printed), text))
                ids_add(out, job.id);
        }
    }
    ids_sort(out);
    return true;
}

json_t *live_search(const struct caller *caller, struct job_filter filter, const char *text, struct error *err)
{
    filter.scope = caller_scope(caller, NULL);
    OWNED(ids) struct ids printing = {0};
    if (*text && !find_printing(caller, text, &printing, err))
        return NULL;
    return store_search(caller->client->store, &filter, text, &printing, err);
}

json_t *live_job(const struct caller *caller, int64_t id, struct error *err)
{
    OWNED(json) json_t *job = store_report_job(caller->client->store, id, err);
    return job && add_progress(caller->client, job, err) ? TAKE(job) : NULL;
}

/* A copy, with each string inert. */
static json_t *inert_copy(json_t *value)
{
    if (json_is_string(value))
        return json_inert_string(json_string_value(value), json_string_length(value));
    json_t *copy = json_copy(value), *member;
    const char *key;
    size_t i;
    json_array_foreach (value, i, member)
        json_array_set_new(copy, i, inert_copy(member));
    json_object_foreach (value, key, member)
        json_object_set_new(copy, key, inert_copy(member));
    return copy;
}

json_t *live_review(const struct caller *caller, int64_t id, struct error *err)
{
    OWNED(json) json_t *files = review_files(caller->client->store, id, false, err);
    OWNED(json) json_t *access = files ? review_access(caller->client->store, id, err) : NULL;
    if (!access)
        return NULL;
    const size_t count = json_array_size(files);
    for (size_t left = count; left > REVIEWED_FILES; left--)
        json_array_remove(files, left - 1);
    return json_pack("{so so sI}", "access", inert_copy(access), "files", inert_copy(files), "file_count",
                     (json_int_t)count);
}
