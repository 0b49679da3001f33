#include "batch/doctor/clinic.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "batch/follow.h"
#include "batch/request.h"
#include "batch/signals.h"
#include "batch/worker/recovery.h"
#include "jobs/base/files.h"
#include "runtimes/process.h"
#include "store/results.h"

#define POLICY "doctor"

static bool take_turn(struct clinic *clinic, const char *home, struct error *err)
{
    OWNED_MEMORY char *path = path_join(home, "doctor.lock");
    clinic->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (clinic->lock_fd >= 0 && flock(clinic->lock_fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        notice("waiting for another doctor to finish");
    return (errno == EWOULDBLOCK && flock(clinic->lock_fd, LOCK_EX) == 0) || error_errno(err, "cannot lock %s", path);
}

static bool furnish(const struct config *own, const char *home, struct error *err)
{
    OWNED_MEMORY char *policies = path_join(own->home, "policies");
    OWNED_MEMORY char *images = path_join(home, "images");
    OWNED_MEMORY char *link = path_join(own->home, "images");
    return make_folders(own->tmp_folder, 0700, err) && make_folders(policies, 0700, err) &&
           make_folders(images, 0700, err) &&
           (symlink("../images", link) == 0 || errno == EEXIST || error_errno(err, "cannot make %s", link));
}

bool clinic_open(struct clinic *clinic, const struct invocation *call, struct error *err)
{
    const struct config *users = call->config;
    if (!take_turn(clinic, users->home, err) || (clinic->signal_fd = signals_open(err)) < 0)
        return false;
    clinic->config = *users;
    clinic->config.home = path_join(users->home, "doctor");
    clinic->config.tmp_folder = path_join(clinic->config.home, "tmp");
    clinic->config.on_finish = (struct strings){0};
    clinic->call = (struct invocation){.command = call->command, .config = &clinic->config};
    clinic->image = call->envelope.image;
    if (!furnish(&clinic->config, users->home, err) || !invocation_store(&clinic->call, err))
        return false;
    bool others;
    struct error problem;
    if (!recover(&clinic->config, clinic->call.store, NULL, &others, &problem))
        notice("an earlier doctor left a sandbox: %s", problem.message);
    return true;
}

static bool write_json(const struct clinic *clinic, const char *name, const json_t *value, struct error *err)
{
    OWNED_MEMORY char *path = xasprintf("%s/policies/%s", clinic->config.home, name);
    OWNED_MEMORY char *text = json_compact(value);
    return file_write(path, text, strlen(text), 0600, err);
}

bool clinic_use_policy(struct clinic *clinic, const struct policy *policy, const char *oci_runtime, struct error *err)
{
    /* Without IP sockets, a failed connection would say nothing of the network. */
    OWNED(json)
    json_t *settings = json_pack("{ss sb sb so ss* ss*}", "extends", "strict", "ip_sockets", true,
                                 "executable_workspace", true, "images", json_from_strings(&policy->images),
                                 "oci_runtime", oci_runtime, "seccomp", policy->seccomp ? "seccomp.json" : NULL);
    return (!policy->seccomp || write_json(clinic, "seccomp.json", policy->seccomp, err)) &&
           write_json(clinic, POLICY ".yaml", settings, err);
}

static bool submit(struct clinic *clinic, const char *runtime, const json_t *manifests, struct ids *ids,
                   struct error *err)
{
    OWNED_MEMORY char *probe = program_helper("sandbatch-probe", err);
    if (!probe)
        return false;
    const struct envelope envelope = {
        .config = &clinic->config, .policy = POLICY, .runtime = runtime, .image = clinic->image};
    const struct attachment code = {.role = ATTACH_CODE, .path = "probe", .file = probe, .executable = true};
    const struct request request = {.attachments = &code, .attachment_count = 1};
    for (size_t i = 0; i < json_array_size(manifests); i++) {
        OWNED(submission)
        struct submission *one = request_prepare(&envelope, json_array_get(manifests, i), request, err);
        if (!one || !store_submit(clinic->call.store, one, &(struct submit_options){0}, ids, err))
            return false;
    }
    return true;
}

/* Adds what a row says to the record, so that later rows win. */
static bool take_row(void *record, const struct row *row, struct error *err)
{
    (void)err;
    for (const struct datum *cell = row->cells; cell < row->cells + row->count; cell++) {
        if (cell->type == DATUM_INTEGER)
            json_object_set_new(record, cell->name, json_integer(cell->integer));
        else if (cell->type == DATUM_TEXT)
            json_object_set_new(record, cell->name,
                                same_text(cell->name, "enforced") ? json_loads(cell->data, 0, NULL)
                                                                  : json_lossy_text(cell->data));
        else
            json_object_del(record, cell->name);
    }
    return true;
}

json_t *clinic_run(struct clinic *clinic, const char *runtime, const json_t *manifests, struct error *err)
{
    const struct follow_options options = {
        .execute = true, .cancels = true, .signal_fd = clinic->signal_fd, .quiet = true};
    OWNED(ids) struct ids ids = {0};
    struct tally tally;
    if (!submit(clinic, runtime, manifests, &ids, err) || !follow_jobs(&clinic->call, &ids, &options, &tally, err))
        return NULL;
    if ((clinic->signal = tally.signal)) {
        error_set(err, "doctor was interrupted");
        return NULL;
    }
    OWNED(json) json_t *records = json_array();
    for (size_t i = 0; i < ids.count; i++) {
        json_t *record = json_object();
        json_array_append_new(records, record);
        if (!store_job_rows(clinic->call.store, ids.items[i], ROWS_ATTEMPTS, take_row, record, err) ||
            !store_job_rows(clinic->call.store, ids.items[i], ROW_RESULT, take_row, record, err))
            return NULL;
    }
    return TAKE(records);
}

void clinic_cleanup(struct clinic *clinic)
{
    store_cleanup(&clinic->call.store);
    OWNED_MEMORY char *home = clinic->config.home;
    OWNED_MEMORY char *owners = home ? path_join(home, "run/owners") : NULL;
    struct error unused;
    if (home && (rmdir(owners) == 0 || errno == ENOENT))
        remove_tree(home, &unused);
    free(clinic->config.tmp_folder);
    fd_cleanup(&clinic->signal_fd);
    fd_cleanup(&clinic->lock_fd);
}
