/* gVisor, driven directly. Only flags that both Debian's builds and upstream have are used. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "runtimes/backends/runsc/bundle.h"
#include "runtimes/backends/runsc/confinement.h"
#include "runtimes/backends/runsc/program.h"
#include "runtimes/backends/runsc/rootless.h"

/* Starts a command line with the program and the flags that every subcommand needs. */
static bool begin_command(const struct cell *cell, struct strings *argv, struct error *err)
{
    OWNED_MEMORY char *runsc = runsc_find(err);
    if (!runsc)
        return false;
    strings_add(argv, runsc);
    /* A state folder of its own: runsc takes an id as a prefix, and nothing is shared or left locked. */
    strings_addf(argv, "--root=%s", cell->folder);
    /* The root is read-only, so an overlay would only cost time. */
    strings_add_all(argv, "--network=none", "--overlay2=none", "--ignore-cgroups");
    if (rootless_is_needed())
        strings_add(argv, "--rootless");
    const char *platform = json_text_at(json_object_get(cell->site->config->json, "runsc"), "platform");
    if (platform)
        strings_addf(argv, "--platform=%s", platform);
    return true;
}

static bool start(struct cell *cell, struct error *err)
{
    OWNED(strings) struct strings argv = {0};
    cell->state = xcalloc(1, sizeof(struct confinement));
    if (!begin_command(cell, &argv, err) || !bundle_write(cell, err) || !confinement_prepare(cell->state, cell, err))
        return false;
    strings_add(&argv, cell->snapshot ? "restore" : "run");
    if (cell->snapshot)
        strings_addf(&argv, "--image-path=%s", cell->snapshot);
    strings_add_all(&argv, "--bundle", cell->folder, cell->name);

    /* runsc's helpers live briefly or hold little, so they need not collect garbage until it amounts to something. */
    OWNED(strings) struct strings env = {0};
    strings_add_all(&env, "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "GOGC=400");

    cell_enforces(cell, "kernel", "gVisor");
    cell_enforces(cell, "network", "no interface but loopback");
    cell_enforces(cell, "root", "read-only mount");
    cell_enforces(cell, "user", "uid %d", SANDBOX_UID);
    cell_enforces(cell, "capabilities", "none");
    cell_enforces(cell, "disk", "tmpfs size");
    if (!cell->profile->policy->executable_workspace)
        cell_enforces(cell, "noexec", "mount flag");
    return cell_spawn(cell, &argv, &env, err) && confinement_note_start(cell->state, cell, err);
}

static bool booted(struct cell *cell, const struct buffer *ready, struct error *err)
{
    (void)ready;
    return confinement_complete(cell->state, cell, err);
}

static void observe(struct cell *cell, bool suspect, struct evidence *evidence)
{
    const struct confinement *confinement = cell->state;
    if (confinement->cgroup.count)
        cgroup_observe(&confinement->cgroup, evidence);
    if (!suspect || confinement->complete || evidence->oom_kills > 0)
        return;
    OWNED_MEMORY char *log = cell_log(cell);
    const char *problem = rootless_is_needed() ? rootless_diagnose(log, cell->image->root) : NULL;
    if (problem) {
        evidence->fault = REASON_START_FAILED;
        snprintf(evidence->detail, sizeof(evidence->detail), "%s", problem);
    }
}

static bool sweep(const struct site *site, const char *name, const char *folder, struct error *err)
{
    (void)site;
    /* From outside, as a sandbox can outlive `runsc run`, and `runsc delete` is slower and needs its state. */
    if (!confinement_end(folder, err))
        return false;

    /* Newer builds pin a network namespace in their state folder. And where that folder's path is too long for a
     * socket, they put their control socket in one of these. */
    static const char *const socket_folders[] = {"/var/run", "/run", "/tmp"};
    OWNED_MEMORY char *pinned = path_join(folder, "null-netns");
    umount2(pinned, MNT_DETACH | UMOUNT_NOFOLLOW);
    for (size_t i = 0; i < COUNT_OF(socket_folders); i++) {
        OWNED_MEMORY char *socket = xasprintf("%s/runsc-%s.sock", socket_folders[i], name);
        unlink(socket);
    }
    return true;
}

static bool destroy(struct cell *cell, struct error *err)
{
    OWNED_MEMORY struct confinement *confinement = TAKE(cell->state);
    if (confinement)
        cgroup_cleanup(&confinement->cgroup);
    bool gone = sweep(cell->site, cell->name, cell->folder, err);
    process_cleanup(&cell->process);
    return gone;
}

static bool checkpoint(struct cell *cell, const char *folder, struct error *err)
{
    OWNED(strings) struct strings argv = {0};
    OWNED(process_result) struct process_result result = {0};
    if (!begin_command(cell, &argv, err))
        return false;
    /* A build too old for --compression also restores more slowly than it starts. */
    strings_add_all(&argv, "checkpoint", "--compression=none", "--image-path", folder, cell->name);
    if (!process_run(&argv, NULL, NULL, 2 * MINUTE_MS, &result, err))
        return false;
    if (result.exit_code == 0)
        return true;
    const char *said = buffer_text(result.err.size ? &result.err : &result.out);
    return error_set(err, "this runsc cannot checkpoint (%.*s); a newer build can",
                     (int)min64((int64_t)strcspn(said, "\n"), 300), said);
}

static bool snapshot_key(const struct site *site, struct buffer *key, struct error *err)
{
    if (rootless_is_needed())
        return error_set(err, "rootless runsc cannot restore a snapshot; only root can");
    OWNED_MEMORY char *runsc = runsc_find(err);
    OWNED_MEMORY char *settings = json_compact(json_object_get(site->config->json, "runsc"));
    if (runsc) {
        file_append_stamp(key, runsc);
        buffer_add(key, settings);
    }
    return runsc;
}

const struct backend backend_runsc = {
    .name = "runsc",
    .local_images = true,
    .start = start,
    .booted = booted,
    .observe = observe,
    .destroy = destroy,
    .sweep = sweep,
    .checkpoint = checkpoint,
    .snapshot_key = snapshot_key,
};
