/* gVisor, driven directly. Only flags that both Debian's builds and upstream have are used. */

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "runtimes/backends/runsc/bundle.h"
#include "runtimes/backends/runsc/confinement.h"
#include "runtimes/backends/runsc/erofs.h"
#include "runtimes/backends/runsc/namespace.h"
#include "runtimes/backends/runsc/program.h"
#include "runtimes/backends/runsc/rootless.h"
#include "runtimes/sandbox/profile.h"
#include "runtimes/trace/tracer.h"

/* Whether gVisor may cache every mount from the host, as it does the root. A set-up's files never change. The host
 * image's folders do, so they are cached only for one job that starts now: a later job must see a new package. */
static bool may_cache_mounts(const struct sandbox *box)
{
    const struct profile *profile = box->profile;
    const bool for_one_job = !profile->waits && !profile->group && !profile->kept;
    for (const struct mount *mount = profile->mounts; mount < profile->mounts + profile->mount_count; mount++) {
        if (!mount->source || (profile->setup && profile_mount_is_setup(profile, mount)))
            continue;
        const bool of_image =
            strings_contain(&box->image->binds, mount->source) || strings_contain(&box->image->hidden, mount->target);
        if (mount->is_input || !of_image || !for_one_job)
            return false;
    }
    return true;
}

/* Mounts on disk came a few weeks after that flag, and have none of their own to be known by. */
static bool can_use_disk(const char *program)
{
    static _Atomic enum { UNASKED, ABLE, UNABLE } answer;
    if (answer == UNASKED)
        answer = runsc_lacks_compression_flag(program) ? UNABLE : ABLE;
    return answer == ABLE;
}

static bool add_trace_flag(const struct sandbox *box, struct strings *argv, struct error *err)
{
    OWNED_MEMORY char *path = path_join(box->folder, "trace.json");
    strings_addf(argv, "--pod-init-config=%s", path);
    return tracer_write_config(box->tracer, path, err);
}

static bool start(struct sandbox *box, struct error *err)
{
    OWNED(strings) struct strings argv = {0};
    OWNED(machine) struct machine machine = {0};
    OWNED_MEMORY char *erofs = NULL;
    struct confinement *confinement = box->state = xcalloc(1, sizeof(*confinement));
    if (!erofs_for(box, &erofs, err)) {
        box->failure = REASON_IMAGE_UNAVAILABLE;
        return false;
    }
    if (!runsc_begin_command(box->worker->config, box->folder, &argv, err) || !machine_write(box, &machine, err) ||
        !bundle_write(box, &machine, erofs, box->profile->mounts[0].on_disk && can_use_disk(argv.items[0]), err) ||
        !confinement_prepare(confinement, box, err))
        return false;
    box->duties.protect = box->profile->group;
    if (box->tracer && !add_trace_flag(box, &argv, err))
        return false;
    if (erofs)
        strings_add(&argv, RUNSC_WITHOUT_GOFER);
    if (may_cache_mounts(box)) /* else every look-up asks the host again */
        strings_add(&argv, "--file-access-mounts=exclusive");
    strings_add(&argv, box->snapshot ? "restore" : "run");
    if (box->snapshot)
        strings_addf(&argv, "--image-path=%s", box->snapshot);
    strings_add_all(&argv, "--bundle", box->folder, box->name);

    /* runsc's helpers live briefly or hold little, so they need not collect garbage until it amounts to something. */
    OWNED(strings) struct strings env = {0};
    strings_add_all(&env, "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "GOGC=400");

    sandbox_enforces(box, "kernel", "gVisor");
    sandbox_enforces(box, "network", "no interface but loopback");
    if (erofs)
        sandbox_enforces(box, "host_files", "none: an EROFS root, and no gofer");
    sandbox_enforces(box, "disk", "tmpfs size");
    if (!profile_is_executable(box->profile))
        sandbox_enforces(box, "noexec", "mount flag");
    return namespace_spawn(box, &machine, confinement, &argv, &env, err) &&
           confinement_note_start(confinement, box, err);
}

static bool booted(struct sandbox *box, const struct buffer *ready, struct error *err)
{
    (void)ready;
    return bundle_confirm_disk(box, err) && confinement_complete(box->state, box, err);
}

static void observe(struct sandbox *box, bool suspect, struct evidence *evidence)
{
    const struct confinement *confinement = box->state;
    if (confinement->cgroup.count)
        cgroup_observe(&confinement->cgroup, evidence);
    if (!suspect || confinement->complete || evidence->oom_kills > 0)
        return;
    OWNED_MEMORY char *log = sandbox_log(box);
    const char *problem = rootless_is_needed() ? rootless_diagnose(log, box->image->root) : NULL;
    if (problem) {
        evidence->fault = REASON_START_FAILED;
        snprintf(evidence->detail, sizeof(evidence->detail), "%s", problem);
    }
}

static bool restart_peak(struct sandbox *box)
{
    const struct confinement *confinement = box->state;
    return cgroup_restart_peak(&confinement->cgroup);
}

/* With no quota a job may use every CPU, so pinning would slow it. */
static void follow_job(struct sandbox *box, enum job_phase phase)
{
    struct confinement *confinement = box->state;
    if (confinement->cgroup.count && !confinement->cgroup.cpu_problem)
        scheduling_follow_job(&confinement->scheduling, &confinement->cgroup, box->profile, phase);
}

static bool sweep(const struct worker_context *worker, const char *name, const char *folder, struct error *err)
{
    (void)worker;
    /* From outside, as a sandbox can outlive `runsc run`, and `runsc delete` is slower and needs its state. */
    if (!confinement_end(folder, err))
        return false;
    runsc_remove_traces(folder, name);
    return true;
}

static bool destroy(struct sandbox *box, struct error *err)
{
    OWNED_MEMORY struct confinement *confinement = TAKE(box->state);
    if (confinement)
        confinement_cleanup(confinement);
    bool gone = sweep(box->worker, box->name, box->folder, err);
    process_cleanup(&box->process);
    return gone;
}

static bool checkpoint(struct sandbox *box, const char *folder, struct error *err)
{
    OWNED(strings) struct strings argv = {0};
    OWNED(process_result) struct process_result result = {0};
    if (!runsc_begin_command(box->worker->config, box->folder, &argv, err))
        return false;
    /* A build too old for --compression also restores more slowly than it starts. */
    strings_add_all(&argv, "checkpoint", "--compression=none", "--image-path", folder, box->name);
    if (!process_run(&argv, NULL, NULL, 2 * MINUTE_MS, &result, err))
        return false;
    if (result.exit_code == 0)
        return true;
    const char *said = buffer_text(result.err.size ? &result.err : &result.out);
    return error_set(err, "this runsc cannot checkpoint (%.*s); a newer build can",
                     (int)min64((int64_t)strcspn(said, "\n"), 300), said);
}

static bool snapshot_key(const struct worker_context *worker, struct buffer *key, struct error *err)
{
    if (rootless_is_needed())
        return error_set(err, "rootless runsc cannot restore a snapshot; only root can");
    OWNED_MEMORY char *runsc = runsc_find(err);
    OWNED_MEMORY char *settings = json_compact(json_object_get(worker->config->json, "runsc"));
    if (runsc) {
        file_append_stamp(key, runsc);
        buffer_add(key, settings);
    }
    return runsc;
}

static bool survey(const struct survey *question, struct error *err)
{
    OWNED_MEMORY char *program = runsc_find(err);
    if (!program)
        return false;
    if (runsc_lacks_compression_flag(program))
        question->found(question, NULL,
                        "this runsc has no `checkpoint --compression`, so it takes no snapshots and such jobs start "
                        "cold; a build from 2024 on has it");
    if (runsc_lacks_sidecars(program))
        question->found(question, NULL,
                        "this runsc expects its helper programs in a folder gvisor-bin/ beside it, which is not there; "
                        "install gVisor's package, or unpack all of gvisor.tar.bz2 into one folder");
    erofs_survey(question);
    question->found(question, NULL, NULL);
    return true;
}

const struct backend backend_runsc = {
    .name = "runsc",
    .local_images = true,
    .start = start,
    .booted = booted,
    .observe = observe,
    .restart_peak = restart_peak,
    .follow_job = follow_job,
    .destroy = destroy,
    .sweep = sweep,
    .checkpoint = checkpoint,
    .snapshot_key = snapshot_key,
    .survey = survey,
};
