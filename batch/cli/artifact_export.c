#include "batch/cli/artifact_export.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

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

static bool save_all(const struct caller *caller, const struct stored_artifacts *list, const char *wanted,
                     const char *folder, struct error *err)
{
    if (!make_folders(folder, 0777, err))
        return false;
    OWNED_FD int top = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return error_invalid(err, "-o %s: %s; it must name a folder", folder, strerror(errno));
    for (size_t i = 0; i < list->count; i++) {
        if (is_wanted(list->items[i].path, wanted) && !client_save_artifact(caller, &list->items[i], top, err))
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
