/* gVisor, driven directly. Only flags that both Debian's builds and upstream have are used. */

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "runtimes/backends/runsc/bundle.h"
#include "runtimes/cgroup.h"

static char *find_runsc(struct error *err)
{
    const char *named = getenv("SANDBATCH_RUNSC");
    bool is_named = named && *named;
    char *path = program_find(is_named ? named : "runsc");
    if (!path && is_named)
        error_set(err, "SANDBATCH_RUNSC names %s, which is not a program; correct it or unset it", named);
    else if (!path)
        error_set(
            err,
            "runsc (gVisor) is not installed; install it with `apt-get install runsc`, or name it in SANDBATCH_RUNSC");
    return path;
}

/* Starts a command line with the program and the flags that every subcommand needs. */
static bool begin_command(const struct cell *cell, struct strings *argv, struct error *err)
{
    OWNED_MEMORY char *runsc = find_runsc(err);
    if (!runsc)
        return false;
    strings_add(argv, runsc);
    /* A state folder of its own: runsc takes an id as a prefix, and nothing is shared or left locked. */
    strings_addf(argv, "--root=%s", cell->folder);
    /* The root is read-only, so an overlay would only cost time. */
    strings_add_all(argv, "--network=none", "--overlay2=none", "--ignore-cgroups");
    const char *platform = json_text_at(json_object_get(cell->site->config->json, "runsc"), "platform");
    if (platform)
        strings_addf(argv, "--platform=%s", platform);
    return true;
}

static char *cgroup_record(const char *folder)
{
    return path_join(folder, "cgroups");
}

static bool confine(struct cell *cell, struct error *err)
{
    /* The pids controller counts gVisor's own threads, up to eight for each of the job's, and at its limit the whole
     * sandbox dies. So the job's limit is an rlimit inside, and this one only a roomy wall behind it. */
    const int64_t tasks = 1024 + 16 * cell->profile->pids + 8 * sysconf(_SC_NPROCESSORS_CONF);
    struct cgroup *cgroup = cell->state = xcalloc(1, sizeof(*cgroup));
    OWNED_MEMORY char *record = cgroup_record(cell->folder);
    if (!cgroup_create(cell->name, record, cell->profile->memory_bytes, tasks, cgroup, err))
        return false;
    cell->join_fds = cgroup->join_fds;
    cell->join_count = cgroup->count;
    cell->duties = (struct guest_duties){.limit_processes = true, .show_only_own_cpus = true};
    cell_enforces(cell, "memory", "cgroup v%d", cgroup->version);
    cell_enforces(cell, "swap", "cgroup v%d", cgroup->version);
    cell_enforces(cell, "cpus", "cgroup v%d", cgroup->version);
    cell_enforces(cell, "pids", "RLIMIT_NPROC");
    return true;
}

static bool start(struct cell *cell, struct error *err)
{
    OWNED(strings) struct strings argv = {0};
    if (!begin_command(cell, &argv, err) || !bundle_write(cell, err) || !confine(cell, err))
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
    return cell_spawn(cell, &argv, &env, err);
}

/* The CPU limit is for the job, and no job has arrived yet: gVisor's own start need not be slowed by it. */
static bool booted(struct cell *cell, const struct buffer *ready, struct error *err)
{
    (void)ready;
    return cgroup_limit_cpu(cell->state, cell->profile->cpu_millis, err);
}

static void observe(struct cell *cell, bool suspect, struct evidence *evidence)
{
    (void)suspect;
    const struct cgroup *cgroup = cell->state;
    if (cgroup && cgroup->count)
        cgroup_observe(cgroup, evidence);
}

static bool sweep(const struct site *site, const char *name, const char *folder, struct error *err)
{
    (void)site;
    /* Through the cgroup, as a sandbox can outlive `runsc run`, and `runsc delete` is slower and needs its state. */
    OWNED_MEMORY char *record = cgroup_record(folder);
    if (!cgroup_remove(record, err))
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
    if (cell->state)
        cgroup_cleanup(cell->state);
    free(TAKE(cell->state));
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
    OWNED_MEMORY char *runsc = find_runsc(err);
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
