#include "batch/doctor/scratch_home.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "batch/client/results.h"
#include "batch/client/wait.h"
#include "batch/output/notice.h"
#include "batch/output/record.h"
#include "batch/worker/recovery.h"
#include "jobs/base/files.h"
#include "jobs/base/process.h"
#include "jobs/base/signals.h"

#define POLICY "doctor"

static bool lock_out_other_doctors(struct scratch_home *scratch, const char *home, struct error *err)
{
    OWNED_MEMORY char *path = path_join(home, "doctor.lock");
    scratch->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (scratch->lock_fd >= 0 && flock(scratch->lock_fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        notice("waiting for another doctor to finish");
    return (errno == EWOULDBLOCK && flock(scratch->lock_fd, LOCK_EX) == 0) || error_errno(err, "cannot lock %s", path);
}

static bool make_scratch_folders(const struct config *own, const char *home, struct error *err)
{
    OWNED_MEMORY char *policies = path_join(own->home, "policies");
    OWNED_MEMORY char *images = path_join(home, "images");
    OWNED_MEMORY char *link = path_join(own->home, "images");
    if (!make_folders(own->tmp_folder, 0700, err) || !make_folders(policies, 0700, err) ||
        !make_folders(images, 0700, err))
        return false;
    return symlink("../images", link) == 0 || errno == EEXIST || error_errno(err, "cannot make %s", link);
}

bool scratch_home_open(struct scratch_home *scratch, const struct envelope *users, struct error *err)
{
    const char *home = users->config->home;
    if (!lock_out_other_doctors(scratch, home, err))
        return false;
    scratch->signal_fd = signals_open(err);
    if (scratch->signal_fd < 0)
        return false;
    scratch->config = *users->config;
    scratch->config.home = path_join(home, "doctor");
    scratch->config.tmp_folder = path_join(scratch->config.home, "tmp");
    scratch->config.on_finish = (struct strings){0};
    scratch->client.config = &scratch->config;
    scratch->image = users->image;
    if (!make_scratch_folders(&scratch->config, home, err) || !client_open(&scratch->client, err))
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
    json_t *settings = json_pack("{ss sb sb sb so ss* ss*}", "extends", "strict", "root", true, "ip_sockets", true,
                                 "executable_workspace", true, "images", json_from_strings(&policy->images),
                                 "oci_runtime", oci_runtime, "seccomp", policy->seccomp ? "seccomp.json" : NULL);
    return (!policy->seccomp || write_json(scratch, "seccomp.json", policy->seccomp, err)) &&
           write_json(scratch, POLICY ".yaml", settings, err);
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
    scratch->signal = waiting.signal;
    if (scratch->signal) {
        error_set(err, "doctor was interrupted");
        return NULL;
    }
    OWNED(json) json_t *records = json_array();
    for (size_t i = 0; i < jobs.ids.count; i++) {
        OWNED(json) json_t *record = client_job(&caller, jobs.ids.items[i], JOB_DETAILS, err);
        if (!record)
            return NULL;
        /* A record holds `enforced` as raw text. */
        OWNED(buffer) struct buffer text = {0};
        record_append_json(&text, record);
        json_array_append_new(records, json_loads(text.data, JSON_ALLOW_NUL, NULL));
    }
    return TAKE(records);
}

void scratch_home_cleanup(struct scratch_home *scratch)
{
    client_cleanup(&scratch->client);
    OWNED_MEMORY char *home = scratch->config.home;
    OWNED_MEMORY char *owners = home ? path_join(home, "run/owners") : NULL;
    if (home && (rmdir(owners) == 0 || errno == ENOENT))
        remove_tree(home, IGNORED_ERROR);
    free(scratch->config.tmp_folder);
    fd_cleanup(&scratch->signal_fd);
    fd_cleanup(&scratch->lock_fd);
}
