#include "runtimes/sandbox/sandbox.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/environment.h"
#include "jobs/base/units.h"
#include "runtimes/guest/defaults.h"
#include "runtimes/images/setup_root.h"
#include "runtimes/sandbox/profile.h"
#include "runtimes/seccomp/seccomp.h"
#include "runtimes/trace/tracer.h"

#define BOOT_LIMIT_MS (2 * MINUTE_MS)
#define ANSWER_LIMIT_MS (10 * SECOND_MS)
/* A sandbox's folder is RUNTIME@NAME. */
#define FOLDER_SEPARATOR '@'

void sandbox_extend_python_path(struct strings *env)
{
    const char *rest = environment_get(env, "PYTHONPATH");
    OWNED_MEMORY char *assignment =
        rest && *rest ? xasprintf("PYTHONPATH=" DEFAULTS_FOLDER ":%s", rest) : xstrdup("PYTHONPATH=" DEFAULTS_FOLDER);
    environment_set(env, assignment);
}

static void build_environment(struct sandbox *box)
{
    static const char *const thread_counts[] = {"OMP_NUM_THREADS",     "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
                                                "NUMEXPR_NUM_THREADS", "RAYON_NUM_THREADS",    "POLARS_MAX_THREADS",
                                                "GOMAXPROCS",          "PYTHON_CPU_COUNT"};
    /* guest/live_stdout.py explains "auto". */
    strings_add_all(&box->env, ("PATH=" IMAGE_DEFAULT_PATH), "LANG=C.UTF-8", "PYTHONUNBUFFERED=auto",
                    "PYTHONDONTWRITEBYTECODE=1", ("GIT_CONFIG_SYSTEM=" DEFAULTS_GIT_CONFIG));
    for (size_t i = 0; i < COUNT_OF(thread_counts); i++)
        strings_addf(&box->env, "%s=%" PRId64, thread_counts[i], profile_whole_cpus(box->profile));
    /* Go looks at no limit by itself. The rest is for its stacks, the job's files and the sandbox. */
    strings_addf(&box->env, "GOMEMLIMIT=%" PRId64 "MiB", box->profile->memory_bytes / MIB * 3 / 4);
    if (box->profile->root)
        strings_add_all(&box->env, "HOME=/root", "USER=root");
    if (box->image)
        environment_merge(&box->env, &box->image->env);
    environment_merge(&box->env, &box->runtime_env);

    OWNED(strings) struct strings ours = {0};
    strings_add_all(&ours, "TMPDIR=/tmp", "SANDBATCH_IN=/workspace/in", "SANDBATCH_OUT=/workspace/out");
    if (!box->profile->root)
        strings_add_all(&ours, "HOME=/workspace/.home", "USER=sandbox");
    environment_merge(&box->env, &ours);
    if (profile_mount_at(box->profile, SETUP_FOLDER))
        setup_environment(&box->env);
    sandbox_extend_python_path(&box->env);
}

static void describe_overlay(const struct sandbox *box, struct buffer *fields)
{
    const struct profile *profile = box->profile;
    if (profile->root)
        fields_add(fields, "root", "1");
    if (profile->workdir)
        fields_add(fields, "workdir", "%s", profile->workdir);
    if (profile->root && profile->builds_setup)
        fields_add(fields, "makes_layer", "1");
    if (box->apparmor_profile)
        fields_add(fields, "apparmor", "%s", box->apparmor_profile);
    for (size_t i = 0; box->image && i < box->image->binds.count; i++)
        fields_add(fields, "host_folder", "%s", box->image->binds.items[i]);
}

static void describe_sharing(const struct sandbox *box, struct buffer *fields)
{
    const struct profile *profile = box->profile;
    fields_add(fields, "shared", "1");
    if (profile->ip_sockets)
        fields_add(fields, "ip_sockets", "1");
    if (!box->duties.protect)
        return;
    fields_add(fields, "protect", "1");
    if (profile->policy->seccomp)
        fields_add(fields, "own_seccomp", "1");
    for (size_t i = 0; i < profile->mount_count; i++)
        if (profile_mount_is_renewable(profile, &profile->mounts[i]))
            fields_add(fields, "renewable", "%s", profile->mounts[i].target);
}

/* What the guest sees to, on every runtime. */
static void record_user(struct sandbox *box)
{
    const bool root = box->profile->root;
    sandbox_enforces(box, "root", root ? "an overlay that is thrown away" : "read-only mount");
    sandbox_enforces(box, "user", "uid %d", root ? 0 : SANDBOX_UID);
    sandbox_enforces(box, "capabilities", root ? "Docker's defaults" : "none");
    if (!root)
        sandbox_enforces(box, "no_new_privileges", "prctl");
    if (box->profile->group)
        sandbox_enforces(box, "sharing", box->duties.protect ? SHARING_PROTECTED : SHARING_UNPROTECTED);
}

static bool queue_boot(struct sandbox *box, struct error *err)
{
    const struct profile *profile = box->profile;
    OWNED(buffer) struct buffer filter = {0};
    if (box->duties.forbid_unix_sockets && !seccomp_forbid_unix_sockets(profile->policy, &filter, err))
        return false;
    if (profile->root && !seccomp_compile_for_root(profile->policy, &filter, err))
        return false;
    if (!profile->root && !seccomp_compile(profile->policy, profile->ip_sockets, &filter, err))
        return false;

    OWNED(buffer) struct buffer fields = {0};
    const struct guest_duties *duties = &box->duties;
    if (duties->limit_processes)
        fields_add(&fields, "max_processes", "%" PRId64, profile_processes(profile));
    if (duties->limit_address_space)
        fields_add(&fields, "max_address_bytes", "%" PRId64, profile->memory_bytes);
    if (profile->stack_bytes)
        fields_add(&fields, "stack_bytes", "%" PRId64, profile->stack_bytes);
    if (duties->show_only_own_cpus)
        fields_add(&fields, "visible_cpus", "%" PRId64, profile_whole_cpus(profile));
    profile_describe_writable(profile, &fields);
    if (profile_has_overlay(profile))
        describe_overlay(box, &fields);
    for (size_t i = 0; i < profile->mount_count; i++)
        if (profile->mounts[i].is_input)
            fields_add(&fields, "identify", "%s", profile->mounts[i].target);
    fields_add(&fields, "python", "%d", profile->waits);
    if (profile->trace)
        fields_add(&fields, "trace", "1");
    if (profile->group)
        describe_sharing(box, &fields);
    for (size_t i = 0; i < profile->preload.count; i++)
        fields_add(&fields, "preload", "%s", profile->preload.items[i]);
    for (size_t i = 0; i < box->env.count; i++)
        fields_add(&fields, "env", "%s", box->env.items[i]);

    channel_send(&box->channel, FRAME_FILTER, 0, filter.data, filter.size);
    channel_send(&box->channel, FRAME_FIELDS, 0, fields.data, fields.size);
    channel_send(&box->channel, FRAME_BOOT, 0, NULL, 0);
    return true;
}

/* Sends what is queued, and waits for READY. */
static bool await_ready(struct sandbox *box, int64_t limit_ms, int stop_fd, struct buffer *fields, struct error *err)
{
    struct frame frame;
    if (!channel_await(&box->channel, stop_fd, clock_steady_ms() + limit_ms, &frame, err))
        return false;
    if (frame.type == FRAME_FAULT)
        return error_set(err, "%.*s", (int)min64((int64_t)frame.size, 500), frame.payload);
    if (frame.type != FRAME_READY)
        return error_set(err, "it sent something other than the guest's answer");
    return sink_to_buffer(fields, frame.payload, frame.size, err);
}

static bool boot(struct sandbox *box, struct error *err)
{
    const struct backend *backend = box->profile->backend;
    box->channel.in_fd = box->channel.out_fd = box->channel_fd;
    box->channel.reading_cipher = box->cipher;
    build_environment(box);
    if (box->snapshot)
        channel_send(&box->channel, FRAME_PING, 0, NULL, 0);
    else if (!queue_boot(box, err))
        return false;

    OWNED(buffer) struct buffer ready = {0};
    if (!await_ready(box, box->boot_limit_ms, box->stop_fd, &ready, err))
        return false;
    if (fields_number(&ready, "version", 0) != CHANNEL_VERSION)
        return error_set(err, "its guest is from another version of sandbatch; install both from one build");
    if (box->tracer && !tracer_works(box->tracer))
        return error_set(err, "it sends no trace, and the job may not run without one; use a runsc from 2022 or later");
    if (box->tracer)
        sandbox_enforces(box, "trace", "gVisor's trace points, read by the host");
    box->python_problem = xstrdup(fields_text(&ready, "python_problem"));
    sandbox_enforces(box, "seccomp", "%s, installed by the guest",
                     box->profile->policy->seccomp ? "the policy's profile" : "allow-list");
    sandbox_enforces(box, "files", "in memory"); /* unless `booted` knows better */
    record_user(box);
    sandbox_enforces(box, "timeout", "the host's clock");
    sandbox_enforces(box, "output", "counted by the host");
    sandbox_enforces(box, "artifacts", "counted by the host");
    return !backend->booted || backend->booted(box, &ready, err);
}

static void explain_failed_boot(struct sandbox *box, const struct error *err, struct outcome *failure)
{
    const char *runtime = box->profile->backend->name;
    if (box->channel.closed) /* let it finish its last words */
        process_wait(&box->process, clock_steady_ms() + SECOND_MS);
    struct evidence evidence = sandbox_observe(box, true);
    OWNED_MEMORY char *log = sandbox_log(box);
    failure->transient = err->kind == ERROR_TRANSIENT;
    if (evidence.fault != REASON_NONE) {
        outcome_set(failure, STATUS_ERROR, evidence.fault, "%s", evidence.detail);
        failure->transient = evidence.fault_is_transient;
    } else if (evidence.oom_kills > 0) {
        outcome_set(failure, STATUS_OOM, REASON_MEMORY_LIMIT,
                    "the sandbox could not start within the memory limit of %s; raise limits.memory",
                    size_text(box->profile->memory_bytes).text);
    } else {
        outcome_set(failure, STATUS_ERROR, box->failure, "the %s sandbox did not start: %s%s%s", runtime, err->message,
                    *log ? ": " : "", log);
    }
}

static struct sandbox *sandbox_new(const struct sandbox_order *order, struct profile *profile)
{
    struct sandbox *box = xcalloc(1, sizeof(*box));
    *box = (struct sandbox){
        .worker = order->worker,
        .profile = profile,
        .image = profile->opened_image,
        .stop_fd = order->stop_fd,
        .snapshot = order->snapshot,
        .channel_fd = -1,
        .log_fd = -1,
        .enforced = json_object(),
        .boot_limit_ms = BOOT_LIMIT_MS,
        .failure = REASON_START_FAILED,
        .mode = order->snapshot ? START_SNAPSHOT : START_COLD,
        .started_ms = clock_steady_ms(),
    };
    char unique[13];
    random_hex(unique, sizeof(unique) - 1);
    snprintf(box->name, sizeof(box->name), "sb-%s-%s", order->worker->store_id, unique);
    box->folder = xasprintf("%s/%s%c%s", order->worker->folder, profile->backend->name, FOLDER_SEPARATOR, box->name);
    return box;
}

static bool start_tracer(struct sandbox *box, struct error *err)
{
    if (!box->profile->trace)
        return true;
    OWNED(strings) struct strings folders = {0};
    profile_list_own_folders(box->profile, &folders);
    box->tracer = tracer_start(&folders, box->profile->policy->guardrails, err);
    return box->tracer;
}

struct sandbox *sandbox_start(const struct sandbox_order *order, struct outcome *failure)
{
    struct error err;
    struct profile *profile = profile_copy(order->profile, &err);
    if (!profile) {
        outcome_set(failure, STATUS_ERROR, REASON_INTERNAL, "%s", err.message);
        return NULL;
    }

    struct sandbox *box = sandbox_new(order, profile);
    if (!make_folders(box->folder, 0700, &err) || !start_tracer(box, &err) || !profile->backend->start(box, &err)) {
        enum status status = box->failure == REASON_MEMORY_LIMIT ? STATUS_OOM : STATUS_ERROR;
        outcome_set(failure, status, box->failure, "%s", err.message);
        failure->transient = err.kind == ERROR_TRANSIENT;
    } else if (!boot(box, &err)) {
        explain_failed_boot(box, &err, failure);
    } else {
        box->stop_fd = -1; /* both were only borrowed for the start */
        box->snapshot = NULL;
        box->idle = true;
        const struct evidence clean = sandbox_observe(box, false);
        box->clean_bytes = clean.held_bytes;
        box->first_bytes = clean.memory_bytes;
        return box;
    }
    sandbox_destroy(box, &err); /* no job ran in it, so if it cannot be reached it may wait for a later sweep */
    return NULL;
}

static bool ask(struct sandbox *box, enum frame_type question)
{
    OWNED(buffer) struct buffer ready = {0};
    channel_send(&box->channel, question, 0, NULL, 0);
    box->idle = box->idle && await_ready(box, ANSWER_LIMIT_MS, -1, &ready, IGNORED_ERROR);
    return box->idle;
}

bool sandbox_answers(struct sandbox *box)
{
    return ask(box, FRAME_PING);
}

/* gVisor keeps memory that it needed for a job, as for many files, and the next job would have that much less.
 * It takes a moment to give back the memory of the job's own processes. */
static bool has_its_memory_back(struct sandbox *box)
{
    enum { TRIES = 10, PAUSE_MS = 5 };
    const int64_t allowed_bytes = box->clean_bytes + max64(box->profile->memory_bytes / 16, 12 * MIB);
    for (int try = 0; try < TRIES; try++) {
        box->idle_bytes = sandbox_observe(box, false).held_bytes;
        if (box->clean_bytes == UNMEASURED || box->idle_bytes <= allowed_bytes)
            return true;
        clock_sleep_ms(PAUSE_MS);
    }
    return false;
}

bool sandbox_reset(struct sandbox *box)
{
    if (!ask(box, FRAME_RESET))
        return false;
    return has_its_memory_back(box);
}

bool sandbox_restart_peak(struct sandbox *box)
{
    const struct backend *backend = box->profile->backend;
    return box->mode == START_REUSED && backend->restart_peak && backend->restart_peak(box);
}

struct evidence sandbox_observe(struct sandbox *box, bool suspect)
{
    struct evidence evidence = {
        .oom_kills = UNMEASURED,
        .cpu_ms = UNMEASURED,
        .memory_bytes = UNMEASURED,
        .held_bytes = UNMEASURED,
        .peak_memory_bytes = UNMEASURED,
        .faults_at_limit = UNMEASURED,
    };
    box->profile->backend->observe(box, suspect, &evidence);
    return evidence;
}

void sandbox_follow_job(struct sandbox *box, enum job_phase phase)
{
    if (box->profile->backend->follow_job)
        box->profile->backend->follow_job(box, phase);
}

bool sandbox_destroy(struct sandbox *box, struct error *err)
{
    fd_cleanup(&box->channel_fd);
    bool gone = box->profile->backend->destroy(box, err) && remove_tree(box->folder, err);

    process_cleanup(&box->process);
    fd_cleanup(&box->log_fd);
    tracer_free(box->tracer);
    json_decref(box->enforced);
    strings_cleanup(&box->runtime_env);
    free(box->image_digest);
    free(box->folder);
    channel_cleanup(&box->channel);
    strings_cleanup(&box->env);
    free(box->python_problem);
    profile_free(box->profile);
    free(box);
    return gone;
}

bool sandbox_sweep(const struct worker_context *worker, const char *folder, struct error *err)
{
    OWNED_MEMORY char *runtime = xstrdup(basename(folder));
    char *separator = strchr(runtime, FOLDER_SEPARATOR);
    if (!separator)
        return true;
    *separator = '\0';
    const struct backend *backend = backend_find(runtime, err);
    return backend && backend->sweep(worker, separator + 1, folder, err) && remove_tree(folder, err);
}
