#include "batch/doctor/scratch_home.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "batch/client/signals.h"
#include "batch/client/wait.h"
#include "batch/output/notice.h"
#include "batch/worker/recovery.h"
#include "jobs/base/files.h"
#include "jobs/base/process.h"

#define POLICY "doctor"

static bool take_turn(struct scratch_home *scratch, const char *home, struct error *err)
{
    OWNED_MEMORY char *path = path_join(home, "doctor.lock");
    scratch->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (scratch->lock_fd >= 0 && flock(scratch->lock_fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        notice("waiting for another doctor to finish");
    return (errno == EWOULDBLOCK && flock(scratch->lock_fd, LOCK_EX) == 0) || error_errno(err, "cannot lock %s", path);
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

bool scratch_home_open(struct scratch_home *scratch, const struct envelope *users, struct error *err)
{
    const char *home = users->config->home;
    if (!take_turn(scratch, home, err) || (scratch->signal_fd = signals_open(err)) < 0)
        return false;
    scratch->config = *users->config;
    scratch->config.home = path_join(home, "doctor");
    scratch->config.tmp_folder = path_join(scratch->config.home, "tmp");
    scratch->config.on_finish = (struct strings){0};
    scratch->client.config = &scratch->config;
    scratch->image = users->image;
    if (!furnish(&scratch->config, home, err) || !client_open(&scratch->client, err))
        return false;
    bool others;
    struct error problem;
    if (!recover(&scratch->config, scratch->client.store, NULL, &others, &problem))
        notice("an earlier doctor left a sandbox: %s", problem.message);
    return true;
}

static bool write_json(const struct scratch_home *scratch, const char *name, const json_t *value, struct error *err)
{
    OWNED_MEMORY char *path = xasprintf("%s/policies/%s", scratch->config.home, name);
    return json_write_file(path, value, err);
}

bool scratch_home_use_policy(struct scratch_home *scratch, const struct policy *policy, const char *oci_runtime,
                             struct error *err)
{
    /* Without IP sockets, a failed connection would say nothing of the network. */
    OWNED(json)
    json_t *settings = json_pack("{ss sb sb so ss* ss*}", "extends", "strict", "ip_sockets", true,
                                 "executable_workspace", true, "images", json_from_strings(&policy->images),
                                 "oci_runtime", oci_runtime, "seccomp", policy->seccomp ? "seccomp.json" : NULL);
    return (!policy->seccomp || write_json(scratch, "seccomp.json", policy->seccomp, err)) &&
           write_json(scratch, POLICY ".yaml", settings, err);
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

json_t *scratch_home_run(struct scratch_home *scratch, const char *runtime, const json_t *manifests, struct error *err)
{
    const struct envelope envelope = {
        .config = &scratch->config, .policy = POLICY, .runtime = runtime, .image = scratch->image};
    const struct caller caller = {.client = &scratch->client, .envelope = &envelope};
    struct waiting waiting = {.execute = true, .stop_fd = scratch->signal_fd};
    OWNED_MEMORY char *probe = program_helper("sandbatch-probe", err);
    const struct attachment code = {.role = ATTACH_CODE, .path = "probe", .file = probe, .executable = true};
    const struct request request = {.attachments = &code, .attachment_count = 1};
    OWNED(submission) struct submission *all = probe ? request_prepare(&envelope, manifests, request, err) : NULL;
    OWNED(receipt) struct receipt jobs = {0};
    if (!all || !client_submit(&caller, all, 0, &jobs, err) || !client_wait_or_cancel(&caller, &jobs, &waiting, err))
        return NULL;
    if ((scratch->signal = waiting.signal)) {
        error_set(err, "doctor was interrupted");
        return NULL;
    }
    OWNED(json) json_t *records = json_array();
    for (size_t i = 0; i < jobs.ids.count; i++) {
        json_t *record = json_object();
        json_array_append_new(records, record);
        if (!store_job_rows(scratch->client.store, jobs.ids.items[i], ROWS_ATTEMPTS, take_row, record, err) ||
            !store_job_rows(scratch->client.store, jobs.ids.items[i], ROW_RESULT, take_row, record, err))
            return NULL;
    }
    return TAKE(records);
}

void scratch_home_cleanup(struct scratch_home *scratch)
{
    client_cleanup(&scratch->client);
    OWNED_MEMORY char *home = scratch->config.home;
    OWNED_MEMORY char *owners = home ? path_join(home, "run/owners") : NULL;
    struct error unused;
    if (home && (rmdir(owners) == 0 || errno == ENOENT))
        remove_tree(home, &unused);
    free(scratch->config.tmp_folder);
    fd_cleanup(&scratch->signal_fd);
    fd_cleanup(&scratch->lock_fd);
}
