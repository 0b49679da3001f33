/* Docker, through its own command. A start that has been made before costs one `docker run` and no other call. */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/units.h"
#include "runtimes/backends/docker/client.h"
#include "runtimes/backends/docker/container.h"
#include "runtimes/backends/docker/evidence.h"
#include "runtimes/backends/docker/local_image.h"
#include "runtimes/backends/docker/mounted.h"
#include "runtimes/sandbox/profile.h"

/* Written before a container can exist: it says which daemon to sweep, whatever the sweeper's environment. */
#define ENDPOINT_FILE "endpoint"
/* In the daemon's folder: it cannot mount files from our home, as when it is a snap or we are in a container. */
#define HOME_UNSEEN_FILE "home-unseen"
/* How long `docker run` may take to end by itself once the channel is closed. */
#define LEAVING_MS (3 * SECOND_MS)
/* The same when it may still be creating the container: a removal that came first would miss it. */
#define ARRIVING_MS (30 * SECOND_MS)

struct container {
    struct daemon daemon;
    struct uploads uploads;
    struct cgroup cgroup; /* empty where it cannot be seen */
    bool booted;
    int64_t oom_kills; /* the last count */
};

static bool record_endpoint(const struct sandbox *box, struct error *err)
{
    OWNED(buffer) struct buffer endpoint = {0};
    docker_endpoint(&endpoint);
    OWNED_MEMORY char *path = path_join(box->folder, ENDPOINT_FILE);
    return file_write(path, buffer_text(&endpoint), endpoint.size, 0600, err);
}

/* The limit on processes depends on the kernel, and a wrong guess kills gVisor, so a container is asked first. */
static bool detect_kernel(struct sandbox *box, struct container *container, struct error *err)
{
    OWNED(strings) struct strings arguments = {0};
    OWNED(buffer) struct buffer seen = {0};
    container_arguments(box, &container->daemon, &container->uploads, &(struct machine){0}, &arguments);
    strings_add(&arguments, GUEST_KERNEL_ARGUMENT);
    if (!docker_run(NULL, DOCKER_TIMEOUT_MS, &seen, (const char *const *)arguments.items, err))
        return error_wrap(err, "Docker's runtime \"%s\" cannot start a container", container->daemon.runtime);
    container_reset(box);
    return daemon_set_kernel(&container->daemon, buffer_text(&seen), err);
}

static bool prepare_daemon(struct sandbox *box, struct container *container, struct error *err)
{
    struct daemon *daemon = &container->daemon;
    if (!daemon_inspect(box->worker->config, box->profile->policy->oci_runtime, daemon, err) ||
        !container_check_possible(box, daemon, err))
        return false;
    if (!record_endpoint(box, err) || !uploads_provide(box, daemon, &container->uploads, err))
        return false;
    if (daemon->kernel == KERNEL_UNKNOWN && !detect_kernel(box, container, err))
        return false;
    return profile_check_kernel(box->profile, daemon->kernel != KERNEL_SHARED,
                                "use the runtime runsc, set `oci_runtime: runsc` in the policy", err) &&
           mounted_check(box, daemon, err);
}

static bool start(struct sandbox *box, struct error *err)
{
    struct container *container = box->state = xcalloc(1, sizeof(*container));
    struct daemon *daemon = &container->daemon;
    OWNED(strings) struct strings argv = {0};
    if (!docker_command(&argv, err) || !prepare_daemon(box, container, err)) {
        if (err->kind == ERROR_TRANSIENT)
            box->failure = REASON_RUNTIME_UNREACHABLE;
        return false;
    }
    OWNED(machine) struct machine machine = {0};
    OWNED_MEMORY char *note = path_join(daemon->folder, HOME_UNSEEN_FILE);
    if (daemon->local && daemon->kernel != KERNEL_VIRTUAL && !file_exists(note) && !machine_write(box, &machine, err))
        return false;
    container_arguments(box, daemon, &container->uploads, &machine, &argv);
    return sandbox_spawn(box, (struct process_plan){.argv = &argv}, err);
}

/* What we know of the daemon may be minutes old, so this start must show that the limits hold. */
static bool confirm_limits(struct sandbox *box, struct error *err)
{
    struct container *container = box->state;
    const struct daemon *daemon = &container->daemon;
    if (daemon->limits_problem)
        return true;
    OWNED_MEMORY char *log = sandbox_log(box);
    bool swap_expected = json_is_true(json_object_get(daemon->info, "SwapLimit"));
    if (strstr(log, "discarded") || (swap_expected && strstr(log, "without swap"))) {
        daemon_drop_cache(daemon);
        return error_set(err, "Docker dropped one of the job's limits");
    }

    OWNED_MEMORY char *id = container_id(box);
    if (!id || !daemon->local || daemon->kernel == KERNEL_VIRTUAL)
        return true;
    container_find_cgroup(id, &container->cgroup);
    if (!container->cgroup.count)
        return true;
    int64_t limit_bytes = container_memory_limit(&container->cgroup);
    return (limit_bytes != UNMEASURED && limit_bytes <= box->profile->memory_bytes) ||
           error_set(err, "Docker's runtime \"%s\" did not set the memory limit", daemon->runtime);
}

static bool booted(struct sandbox *box, const struct buffer *ready, struct error *err)
{
    struct container *container = box->state;
    container->booted = true;
    return confirm_limits(box, err) && mounted_confirm(box, &container->daemon, &container->cgroup, ready, err);
}

static void explain_failed_start(const struct sandbox *box, struct evidence *evidence)
{
    const struct container *container = box->state;
    OWNED_MEMORY char *log = sandbox_log(box);
    daemon_drop_cache(&container->daemon);
    if (box->process.pid || evidence->oom_kills > 0 || evidence->fault != REASON_NONE || !*log)
        return;
    struct error cause;
    docker_explain(log, &cause);
    evidence->fault = cause.kind == ERROR_TRANSIENT ? REASON_RUNTIME_UNREACHABLE : REASON_START_FAILED;
    if (profile_has_overlay(box->profile) && strstr(log, "docker-guard refused"))
        error_format(&cause, cause.kind, 0,
                     "docker-guard allows no container that starts as root, as `user: root` and `workdir` need; use "
                     "the runtime runsc for this job");
    bool pruned = docker_said_missing(log) || strstr(log, GUEST_IN_CONTAINER);
    if (pruned) {
        uploads_mark_unverified(&container->uploads, &container->daemon);
        error_prefix(&cause, "the image or the guest was missing from Docker, and will be loaded again");
    }
    OWNED_MEMORY char *note = path_join(container->daemon.folder, HOME_UNSEEN_FILE);
    bool unseen = strstr(log, box->folder) && !file_exists(note);
    if (unseen) /* the next start then mounts nothing from our home */
        unseen = file_write(note, "", 0, 0600, IGNORED_ERROR);
    evidence->fault_is_transient = pruned || unseen || cause.kind == ERROR_TRANSIENT;
    snprintf(evidence->detail, sizeof(evidence->detail), "%s", cause.message);
}

static bool restart_peak(struct sandbox *box)
{
    const struct container *container = box->state;
    return cgroup_restart_peak(&container->cgroup);
}

static void observe(struct sandbox *box, bool suspect, struct evidence *evidence)
{
    struct container *container = box->state;
    if (container->cgroup.count)
        cgroup_observe(&container->cgroup, evidence);
    /* Docker closes the channel only as its command ends, by when the container and its cgroup are gone. */
    if (suspect && (evidence->oom_kills == UNMEASURED || process_wait(&box->process, 0))) {
        OWNED_MEMORY char *id = container_id(box);
        if (id)
            container_ask_daemon(&container->daemon, id, evidence);
    }
    evidence->oom_kills = container->oom_kills = max64(evidence->oom_kills, container->oom_kills);
    if (suspect && !container->booted)
        explain_failed_start(box, evidence);
}

static bool sweep(const struct worker_context *worker, const char *name, const char *folder, struct error *err)
{
    (void)worker;
    OWNED_MEMORY char *path = path_join(folder, ENDPOINT_FILE);
    OWNED(buffer) struct buffer endpoint = {0};
    if (!file_read(path, MIB, &endpoint, err))
        return errno == ENOENT;
    return docker_remove_container(&endpoint, name, err);
}

/* True if `docker run` has ended and left no container: it waits for the removal, and the guest ends with 0. */
static bool left_nothing(struct sandbox *box)
{
    OWNED_MEMORY char *id = container_id(box);
    if (box->log_fd < 0 || !process_wait(&box->process, clock_steady_ms() + (id ? LEAVING_MS : ARRIVING_MS)))
        return false;
    OWNED_MEMORY char *late_id = container_id(box);
    return box->process.wait_status == 0 || (!late_id && WIFEXITED(box->process.wait_status));
}

/* With the daemon down, a vanished cgroup still shows that nothing runs, and --rm sees to the rest at its return. */
static bool cgroup_is_gone(const struct container *container)
{
    return container && container->cgroup.count && !file_exists(container->cgroup.folders[0]);
}

/* After a start that fails half-way, Docker forgets the container but leaves gVisor's processes in its cgroup. No job
 * ever reached them, so it is no failure that only root can end them. */
static void kill_leftover_processes(const struct sandbox *box)
{
    OWNED_MEMORY char *id = container_id(box);
    OWNED(cgroup) struct cgroup cgroup = {0};
    if (id)
        container_find_cgroup(id, &cgroup);
    OWNED(buffer) struct buffer folders = {0};
    for (size_t i = 0; i < cgroup.count; i++)
        buffer_printf(&folders, "%s\n", cgroup.folders[i]);
    OWNED_MEMORY char *record = path_join(box->folder, "cgroups");
    if (cgroup.count && file_write(record, folders.data, folders.size, 0600, IGNORED_ERROR))
        cgroup_remove(record, IGNORED_ERROR);
}

static bool destroy(struct sandbox *box, struct error *err)
{
    OWNED_MEMORY struct container *container = TAKE(box->state);
    bool gone = left_nothing(box) || sweep(box->worker, box->name, box->folder, err) || cgroup_is_gone(container);
    process_cleanup(&box->process);
    if (container) {
        if (gone && !container->booted && container->daemon.local)
            kill_leftover_processes(box);
        daemon_cleanup(&container->daemon);
        uploads_cleanup(&container->uploads);
        cgroup_cleanup(&container->cgroup);
    }
    return gone;
}

static bool survey(const struct survey *question, struct error *err)
{
    /* The operator may just have changed it. */
    OWNED(daemon) struct daemon remembered = {.folder = daemon_folder(question->config)};
    daemon_drop_cache(&remembered);
    OWNED(daemon) struct daemon daemon = {0};
    if (!daemon_inspect(question->config, question->policy->oci_runtime, &daemon, err))
        return false;
    question->found(question, question->policy->oci_runtime, NULL);
    const char *name;
    json_t *registered;
    json_object_foreach (json_object_get(daemon.info, "Runtimes"), name, registered) {
        const char *path = json_text_at(registered, "path");
        if (path && strstr(basename(path), "runsc") && !same_text(name, daemon.runtime) &&
            !question->policy->oci_runtime)
            question->found(question, name, NULL);
    }
    return true;
}

const struct backend backend_docker = {
    .name = "docker",
    .local_images = true,
    .refresh_image = local_image_refresh,
    .import_prefix = LOCAL_IMAGE_PREFIX,
    .import_image = local_image_import,
    .start = start,
    .booted = booted,
    .observe = observe,
    .restart_peak = restart_peak,
    .destroy = destroy,
    .sweep = sweep,
    .survey = survey,
    .collect_garbage = docker_gc,
};
