#include "batch/cli/artifact_export.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "batch/client/runs.h"
#include "batch/output/artifact_files.h"
#include "jobs/base/text.h"

/* `wanted` is an artifact, a folder of them, or NULL for all. */
static bool is_wanted(const char *path, const char *wanted)
{
    size_t size = wanted ? strlen(wanted) : 0;
    return !wanted ||
           (size && strncmp(path, wanted, size) == 0 && (!path[size] || path[size] == '/' || wanted[size - 1] == '/'));
}

static size_t count_wanted(const struct stored_artifacts *list, const char *wanted)
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += is_wanted(list->items[i].path, wanted);
    return count;
}

static int open_top(const char *folder, struct error *err)
{
    if (!make_folders(folder, 0777, err))
        return -1;
    const int top = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        error_invalid(err, "-o %s: %s; it must name a folder", folder, strerror(errno));
    return top;
}

static bool save_all(const struct caller *caller, const struct stored_artifacts *list, const char *wanted,
                     const char *folder, struct error *err)
{
    OWNED_FD int top = open_top(folder, err);
    if (top < 0)
        return false;
    for (size_t i = 0; i < list->count; i++) {
        if (is_wanted(list->items[i].path, wanted) &&
            !artifact_save(client_artifact_reader(caller), &list->items[i], list->items[i].path, top, false, err))
            return error_wrap(err, "%s/%s", folder, list->items[i].path);
    }
    return true;
}

static bool refuse_choice(const struct job_state *job, const struct stored_artifacts *list, const char *wanted,
                          struct error *err)
{
    enum { NAMED_MAX = 8 };
    if (!list->count)
        return error_as(err, CODE_NOT_FOUND,
                        "job %" PRId64
                        " has no artifacts (its status is %s); they are the files that a job leaves in out/",
                        job->id, status_name(job->status));
    OWNED(buffer) struct buffer names = {0};
    for (size_t i = 0; i < list->count && i < NAMED_MAX; i++) {
        buffer_add(&names, i ? ", " : "");
        text_append_inert(&names, list->items[i].path, strlen(list->items[i].path), false);
    }
    buffer_add(&names, list->count > NAMED_MAX ? ", ..." : "");
    if (count_wanted(list, wanted))
        return error_invalid(err, "job %" PRId64 " has %s; name one, or give -o DIR", job->id, names.data);
    return error_as(err, CODE_NOT_FOUND, "job %" PRId64 " has no artifact \"%s\"; it has %s", job->id, wanted,
                    names.data);
}

bool artifact_export(const struct caller *caller, int64_t id, int64_t attempt, const char *wanted, const char *folder,
                     struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    OWNED(stored_artifacts) struct stored_artifacts list = {0};
    if (!client_job_state(caller, id, &job, err) || !job_check_attempt(&job, attempt, err) ||
        !client_artifacts(caller, id, attempt, &list, err))
        return false;

    if (wanted && !count_wanted(&list, wanted) && starts_with(wanted, "out/"))
        wanted += strlen("out/");
    if (folder && !*folder)
        return error_invalid(err, "-o is empty; it must name a folder");
    if (folder && (count_wanted(&list, wanted) || (!wanted && status_is_final(job.status)))) {
        if (!list.count)
            notice("job %" PRId64 " has no artifacts", id);
        return save_all(caller, &list, wanted, folder, err);
    }
    for (size_t i = 0; i < list.count; i++) {
        if (wanted ? same_text(list.items[i].path, wanted) : list.count == 1)
            return client_read_artifact(caller, &list.items[i], sink_to_stdout, NULL, err);
    }
    return refuse_choice(&job, &list, wanted, err);
}

/* As "n=3,size=large". A row of a table goes by its first column. Empty for a job that is of no matrix. */
static char *combination_name(const json_t *job)
{
    OWNED(buffer) struct buffer text = {0};
    record_append_text(&text, json_object_get(job, "params"), false);
    OWNED(json) json_t *params = json_loads(buffer_text(&text), 0, NULL);
    OWNED(buffer) struct buffer name = {0};
    const char *axis;
    json_t *value;
    json_object_foreach (params, axis, value) {
        buffer_printf(&name, "%s%s=", name.size ? "," : "", axis);
        record_append_text(&name, json_is_object(value) ? json_object_iter_value(json_object_iter(value)) : value,
                           false);
    }
    return name.size ? folder_name(name.data) : xstrdup("");
}

/* The job's folder below the top. Where several jobs would share one, each has its id in it instead. */
static char *job_folder(const json_t *job, const json_t *counts)
{
    OWNED_MEMORY char *name = folder_name(json_text_at(job, "name"));
    OWNED_MEMORY char *combination = combination_name(job);
    OWNED_MEMORY char *path = *combination ? path_join(name, combination) : TAKE(name);
    if (json_integer_at(counts, path, 0) > 1)
        return xasprintf("%s/%lld", path, (long long)json_integer_at(job, "id", 0));
    return TAKE(path);
}

static bool add_job_place(void *jobs, const struct row *row, struct error *err)
{
    (void)err;
    OWNED(json) json_t *job = record_from_row(row);
    json_array_append_new(jobs, json_pack("{sO sO sO sO}", "id", json_object_get(job, "id"), "name",
                                          json_object_get(job, "name"), "params", json_object_get(job, "params"),
                                          "status", json_object_get(job, "status")));
    return true;
}

static bool save_below(const struct caller *caller, int64_t id, const char *below, int top, struct error *err)
{
    OWNED(stored_artifacts) struct stored_artifacts list = {0};
    if (!client_artifacts(caller, id, 0, &list, err))
        return false;
    for (size_t i = 0; i < list.count; i++) {
        OWNED_MEMORY char *path = path_join(below, list.items[i].path);
        if (!artifact_save(client_artifact_reader(caller), &list.items[i], path, top, false, err))
            return error_wrap(err, "%s", path);
    }
    return true;
}

bool artifact_export_run(const struct caller *caller, int64_t run_id, const char *folder, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    OWNED(json) json_t *jobs = json_array();
    if (!client_run_jobs(caller, run_id, &ids, err) || !client_rows(caller, &ids, ROW_RESULT, add_job_place, jobs, err))
        return false;
    OWNED_FD int top = open_top(folder, err);
    if (top < 0)
        return false;
    OWNED(json) json_t *counts = json_object();
    size_t index, unsuccessful = 0;
    json_t *job;
    json_array_foreach (jobs, index, job) {
        OWNED_MEMORY char *path = job_folder(job, NULL);
        json_object_set_new_nocheck(counts, path, json_integer(json_integer_at(counts, path, 0) + 1));
        unsuccessful += !same_text(json_text_at(job, "status"), status_name(STATUS_SUCCEEDED));
    }
    json_array_foreach (jobs, index, job) {
        OWNED_MEMORY char *path = job_folder(job, counts);
        if (!save_below(caller, json_integer_at(job, "id", 0), path, top, err))
            return error_wrap(err, "%s", folder);
    }
    if (unsuccessful)
        notice("%zu of the run's %zu jobs have not succeeded, so files may be missing or cut short", unsuccessful,
               ids.count);
    return true;
}
