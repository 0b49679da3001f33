/* Docker, through its own command. A start that has been made before costs one `docker run` and no other call. */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/units.h"
#include "runtimes/backends/docker/client.h"
#include "runtimes/backends/docker/container.h"
#include "runtimes/backends/docker/witness.h"

/* Written before a container can exist: it says which daemon to sweep, whatever the sweeper's environment. */
#define ENDPOINT_FILE "endpoint"
/* How long `docker run` may take to end by itself once the channel is closed. */
#define LEAVING_MS (3 * SECOND_MS)
/* The same when it may still be creating the container: a removal that came first would miss it. */
#define ARRIVING_MS (30 * SECOND_MS)

struct container {
    struct daemon daemon;
    struct supplies supplies;
    struct cgroup cgroup; /* empty where it cannot be seen */
    bool booted;
    int64_t oom_kills; /* the last count */
};

static bool record_endpoint(const struct cell *cell, struct error *err)
{
    OWNED(buffer) struct buffer endpoint = {0};
    client_endpoint(&endpoint);
    OWNED_MEMORY char *path = path_join(cell->folder, ENDPOINT_FILE);
    return file_write(path, buffer_text(&endpoint), endpoint.size, 0600, err);
}

static bool start(struct cell *cell, struct error *err)
{
    struct container *container = cell->state = xcalloc(1, sizeof(*container));
    struct daemon *daemon = &container->daemon;
    OWNED(strings) struct strings argv = {0};
    if (!client_begin(&argv, err) ||
        !daemon_learn(cell->site->config, cell->profile->policy->oci_runtime, daemon, err) ||
        !container_is_possible(cell, daemon, err) || !record_endpoint(cell, err) ||
        !supplies_provide(cell, daemon, &container->supplies, err)) {
        if (err->kind == ERROR_PASSING)
            cell->failure = REASON_RUNTIME_UNREACHABLE;
        return false;
    }
    container_arguments(cell, daemon, &container->supplies, &argv);
    return cell_spawn(cell, &argv, NULL, err);
}

/* What we know of the daemon may be minutes old, so this start must show that the limits hold. */
static bool booted(struct cell *cell, const struct buffer *ready, struct error *err)
{
    (void)ready;
    struct container *container = cell->state;
    const struct daemon *daemon = &container->daemon;
    container->booted = true;
    if (daemon->limits_problem)
        return true;
    OWNED_MEMORY char *log = cell_log(cell);
    bool swap_expected = json_is_true(json_object_get(daemon->info, "SwapLimit"));
    if (strstr(log, "discarded") || (swap_expected && strstr(log, "without swap"))) {
        daemon_forget(daemon);
        return error_set(err, "Docker dropped one of the job's limits");
    }

    OWNED_MEMORY char *id = container_id(cell);
    if (!id || !daemon->local || daemon->kernel == KERNEL_VIRTUAL)
        return true;
    witness_find_cgroup(id, &container->cgroup);
    if (!container->cgroup.count)
        return true;
    int64_t limit_bytes = witness_memory_limit(&container->cgroup);
    return (limit_bytes != UNMEASURED && limit_bytes <= cell->profile->memory_bytes) ||
           error_set(err, "Docker's runtime \"%s\" did not set the memory limit", daemon->runtime);
}

static void explain_failed_start(const struct cell *cell, struct evidence *evidence)
{
    const struct container *container = cell->state;
    OWNED_MEMORY char *log = cell_log(cell);
    daemon_forget(&container->daemon);
    if (cell->process.pid || evidence->oom_kills > 0 || evidence->fault != REASON_NONE || !*log)
        return;
    struct error cause;
    client_explain(log, &cause);
    evidence->fault = cause.kind == ERROR_PASSING ? REASON_RUNTIME_UNREACHABLE : REASON_START_FAILED;
    bool pruned = strstr(log, "No such image") || strstr(log, GUEST_IN_CONTAINER);
    if (pruned) {
        supplies_doubt(&container->supplies, &container->daemon);
        error_prefix(&cause, "the image or the guest was missing from Docker, and will be loaded again");
    }
    evidence->fault_may_pass = pruned || cause.kind == ERROR_PASSING;
    snprintf(evidence->detail, sizeof(evidence->detail), "%s", cause.message);
}

static void observe(struct cell *cell, bool suspect, struct evidence *evidence)
{
    struct container *container = cell->state;
    if (container->cgroup.count)
        cgroup_observe(&container->cgroup, evidence);
    /* Docker closes the channel only as its command ends, by when the container and its cgroup are gone. */
    if (suspect && (evidence->oom_kills == UNMEASURED || process_wait(&cell->process, 0))) {
        OWNED_MEMORY char *id = container_id(cell);
        if (id)
            witness_ask_daemon(&container->daemon, id, evidence);
    }
    evidence->oom_kills = container->oom_kills = max64(evidence->oom_kills, container->oom_kills);
    if (suspect && !container->booted)
        explain_failed_start(cell, evidence);
}

static bool sweep(const struct site *site, const char *name, const char *folder, struct error *err)
{
    (void)site;
    OWNED_MEMORY char *path = path_join(folder, ENDPOINT_FILE);
    OWNED(buffer) struct buffer endpoint = {0};
    if (!file_read(path, MIB, &endpoint, err))
        return errno == ENOENT;
    return client_remove(&endpoint, name, err);
}

/* True if `docker run` has ended and left no container: it waits for the removal, and the guest ends with 0. */
static bool left_nothing(struct cell *cell)
{
    OWNED_MEMORY char *id = container_id(cell);
    if (cell->log_fd < 0 || !process_wait(&cell->process, clock_steady_ms() + (id ? LEAVING_MS : ARRIVING_MS)))
        return false;
    OWNED_MEMORY char *late_id = container_id(cell);
    return cell->process.wait_status == 0 || (!late_id && WIFEXITED(cell->process.wait_status));
}

/* With the daemon down, a vanished cgroup still shows that nothing runs, and --rm sees to the rest at its return. */
static bool ended_unseen(const struct container *container)
{
    return container && container->cgroup.count && !file_exists(container->cgroup.folders[0]);
}

/* After a start that fails half-way, Docker forgets the container but leaves gVisor's processes in its cgroup. No job
 * ever reached them, so it is no failure that only root can end them. */
static void end_remains(const struct cell *cell)
{
    OWNED_MEMORY char *id = container_id(cell);
    OWNED(cgroup) struct cgroup cgroup = {0};
    if (id)
        witness_find_cgroup(id, &cgroup);
    OWNED(buffer) struct buffer folders = {0};
    for (size_t i = 0; i < cgroup.count; i++)
        buffer_printf(&folders, "%s\n", cgroup.folders[i]);
    OWNED_MEMORY char *record = path_join(cell->folder, "cgroups");
    struct error ignored;
    if (cgroup.count && file_write(record, folders.data, folders.size, 0600, &ignored))
        cgroup_remove(record, &ignored);
}

static bool destroy(struct cell *cell, struct error *err)
{
    OWNED_MEMORY struct container *container = TAKE(cell->state);
    bool gone = left_nothing(cell) || sweep(cell->site, cell->name, cell->folder, err) || ended_unseen(container);
    process_cleanup(&cell->process);
    if (container) {
        if (gone && !container->booted && container->daemon.local)
            end_remains(cell);
        daemon_cleanup(&container->daemon);
        supplies_cleanup(&container->supplies);
        cgroup_cleanup(&container->cgroup);
    }
    return gone;
}

const struct backend backend_docker = {
    .name = "docker",
    .local_images = true,
    .start = start,
    .booted = booted,
    .observe = observe,
    .destroy = destroy,
    .sweep = sweep,
};
