#include "runtimes/backends/docker/daemon.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "jobs/base/blob.h"
#include "jobs/base/environment.h"
#include "jobs/base/units.h"
#include "runtimes/backends/docker/client.h"
#include "runtimes/backends/docker/podman.h"
#include "runtimes/cgroup/cgroup.h"
#include "runtimes/channel/frame.h"
#include "runtimes/images/image_store.h"

#define INFO_FILE "info.json"
#define INFO_KEPT_MS (10 * MINUTE_MS)

char *daemon_folder(const struct config *config)
{
    OWNED(buffer) struct buffer endpoint = {0};
    docker_endpoint(&endpoint);
    struct digest key = digest_of(buffer_text(&endpoint), endpoint.size);
    key.hex[16] = '\0';
    return image_store_path(config, "docker", key.hex);
}

/* Changes when `docker context use` may have chosen another daemon. */
static char *settings_stamp(void)
{
    const char *folder = getenv_nonempty("DOCKER_CONFIG"), *home = getenv("HOME");
    OWNED_MEMORY char *path =
        folder ? path_join(folder, "config.json") : path_join(home ? home : "", ".docker/config.json");
    struct buffer stamp = {0};
    file_append_stamp(&stamp, path);
    return buffer_take(&stamp);
}

static json_t *read_cache(const char *path)
{
    OWNED(buffer) struct buffer text = {0};
    OWNED(json)
    json_t *info = file_read(path, MIB, &text, IGNORED_ERROR) ? json_loads(buffer_text(&text), 0, NULL) : NULL;
    OWNED_MEMORY char *stamp = settings_stamp();
    int64_t age_ms = clock_now_ms() - json_integer_at(info, "asked_ms", 0);
    return age_ms >= 0 && age_ms < INFO_KEPT_MS && same_text(json_text_at(info, "settings"), stamp) ? TAKE(info) : NULL;
}

static json_t *ask(const char *path, struct error *err)
{
    const int64_t asked_ms = clock_now_ms();
    OWNED(buffer) struct buffer text = {0};
    bool answered = docker_ask(&text, err, "info", "--format", "{{json .}}");
    OWNED(json) json_t *said = json_loads(buffer_text(&text), 0, NULL);
    OWNED(json) json_t *info = podman_info_as_docker(said);
    if (!info)
        info = TAKE(said);
    /* Some versions report a failure only in their output. */
    const char *failure = json_string_value(json_array_get(json_object_get(info, "ServerErrors"), 0));
    if (failure)
        answered = docker_explain(failure, err);
    else if (answered && !(same_text(json_text_at(info, "OSType"), "linux") && json_text_at(info, "DefaultRuntime")))
        answered = error_set(err, "`docker info` does not describe Docker or Podman on Linux; check what `docker` is, "
                                  "and DOCKER_HOST");
    if (!answered)
        return NULL;

    OWNED_MEMORY char *stamp = settings_stamp();
    json_object_set_new(info, "asked_ms", json_integer(asked_ms));
    json_object_set_new(info, "settings", json_string(stamp));
    /* A reader that sees half of it finds no JSON, and asks for itself. */
    return json_write_file(path, info, err) ? TAKE(info) : NULL;
}

bool daemon_has(const struct daemon *daemon, const char *option)
{
    OWNED(strings) struct strings options = {0};
    json_to_strings(json_object_get(daemon->info, "SecurityOptions"), &options);
    OWNED_MEMORY char *wanted = xasprintf("name=%s", option);
    for (size_t i = 0; i < options.count; i++)
        if (starts_with(options.items[i], wanted))
            return true;
    return false;
}

static bool is_local(const json_t *info)
{
    struct utsname here;
    return uname(&here) == 0 && same_text(json_text_at(info, "Name"), here.nodename) &&
           same_text(json_text_at(info, "KernelVersion"), here.release);
}

/* Such as io.containerd.runsc.v1, which Docker takes from version 23 on without its being registered. */
static bool is_shim_name(const char *name)
{
    return strchr(name, '.') != strrchr(name, '.');
}

/* A registered name can be anything, and `docker info` may leave out the type of a runtime that has no path. A shim for
 * runc can be given another program in its options, so its name says nothing. */
static enum kernel kernel_of(const json_t *info, const char *name)
{
    const json_t *runtime = json_object_get(json_object_get(info, "Runtimes"), name);
    const char *path = json_text_at(runtime, "path");
    const char *type = !runtime && is_shim_name(name) ? name : json_text_at(runtime, "runtimeType");
    const char *program = path && *path ? basename(path) : type ? type : "";
    if (strstr(program, "runsc"))
        return KERNEL_GVISOR;
    if (strstr(program, "kata"))
        return KERNEL_VIRTUAL;
    if (same_text(program, "runc") || same_text(program, "crun"))
        return KERNEL_SHARED;
    const char *seen = json_text_at(json_object_get(info, "kernels_seen"), name);
    return !seen                                                  ? KERNEL_UNKNOWN
           : same_text(seen, GUEST_KERNEL_GVISOR)                 ? KERNEL_GVISOR
           : same_text(seen, json_text_at(info, "KernelVersion")) ? KERNEL_SHARED
                                                                  : KERNEL_VIRTUAL;
}

bool daemon_set_kernel(struct daemon *daemon, const char *seen, struct error *err)
{
    if (!*seen)
        return error_set(err, "a container of Docker's runtime \"%s\" printed nothing", daemon->runtime);
    if (!json_object_get(daemon->info, "kernels_seen"))
        json_object_set_new(daemon->info, "kernels_seen", json_object());
    json_object_set_new(json_object_get(daemon->info, "kernels_seen"), daemon->runtime, json_lossy_text(seen));
    daemon->kernel = kernel_of(daemon->info, daemon->runtime);
    OWNED_MEMORY char *path = path_join(daemon->folder, INFO_FILE);
    return json_write_file(path, daemon->info, err);
}

/* Docker starts a container without the limits that it cannot hold, and only warns. */
static char *find_limits_problem(const struct daemon *daemon, const json_t *runtime)
{
    static const char *const abilities[][2] = {
        {"MemoryLimit", "memory"}, {"CpuCfsQuota", "CPU time"}, {"PidsLimit", "processes"}};
    const char *remedy =
        daemon_has(daemon, "rootless")
            ? "give rootless Docker or Podman cgroup v2 with the cpu, memory and pids controllers delegated"
            : "enable that cgroup controller on its host";
    if (same_text(json_text_at(daemon->info, "CgroupDriver"), "none"))
        return xasprintf("the Docker daemon has no cgroups, and so holds no limits; %s", remedy);
    for (size_t i = 0; i < COUNT_OF(abilities); i++)
        if (!json_is_true(json_object_get(daemon->info, abilities[i][0])))
            return xasprintf("the Docker daemon cannot limit %s; %s", abilities[i][1], remedy);
    bool swapless = daemon->local && !cgroup_host_has_swap();
    if (!json_is_true(json_object_get(daemon->info, "SwapLimit")) && !swapless)
        return xstrdup("the Docker daemon cannot keep a job out of swap; boot its host with swapaccount=1");

    OWNED(strings) struct strings flags = {0};
    json_to_strings(json_object_get(runtime, "runtimeArgs"), &flags);
    for (size_t i = 0; i < flags.count; i++)
        if (ends_with(flags.items[i], "-ignore-cgroups") || ends_with(flags.items[i], "-ignore-cgroups=true"))
            return xasprintf("Docker's runtime \"%s\" ignores cgroups; remove that from its runtimeArgs",
                             daemon->runtime);
    return NULL;
}

static bool refuse_runtime(const struct daemon *daemon, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    const char *name;
    json_t *runtime;
    json_object_foreach (json_object_get(daemon->info, "Runtimes"), name, runtime)
        strings_add(&names, name);
    OWNED_MEMORY char *listed = strings_join(&names, ", ");
    return error_set(err,
                     "the Docker daemon has no runtime \"%s\" (it has %s); register it under \"runtimes\" in "
                     "daemon.json, or change the policy's oci_runtime",
                     daemon->runtime, listed);
}

static bool interpret(struct daemon *daemon, const char *oci_runtime, struct error *err)
{
    daemon->runtime = oci_runtime ? oci_runtime : json_text_at(daemon->info, "DefaultRuntime");
    const json_t *runtime = json_object_get(json_object_get(daemon->info, "Runtimes"), daemon->runtime);
    daemon->podman = json_is_true(json_object_get(daemon->info, "Podman")); /* which lists only its default */
    if (!runtime && !daemon->podman && !is_shim_name(daemon->runtime))
        return refuse_runtime(daemon, err);
    daemon->kernel = kernel_of(daemon->info, daemon->runtime);
    daemon->local = is_local(daemon->info);
    const char *time = json_text_at(daemon->info, "SystemTime");
    int64_t time_ms;
    if (!daemon->local && time && time_parse(time, &time_ms))
        daemon->clock_lead_ms = time_ms - json_integer_at(daemon->info, "asked_ms", time_ms);
    daemon->limits_problem = find_limits_problem(daemon, runtime);
    return true;
}

bool daemon_inspect(const struct config *config, const char *oci_runtime, struct daemon *out, struct error *err)
{
    out->folder = daemon_folder(config);
    OWNED_MEMORY char *path = path_join(out->folder, INFO_FILE);
    /* Nothing is refused on old knowledge: the operator may just have mended it. */
    out->info = read_cache(path);
    if (out->info && interpret(out, oci_runtime, err) && (!out->limits_problem || config->allow_rlimits_only))
        return true;
    free(TAKE(out->limits_problem));
    json_decref(TAKE(out->info));
    if (!make_folders(out->folder, 0700, err))
        return false;
    out->info = ask(path, err);
    return out->info && interpret(out, oci_runtime, err);
}

void daemon_drop_cache(const struct daemon *daemon)
{
    OWNED_MEMORY char *path = path_join(daemon->folder, INFO_FILE);
    unlink(path);
}

void daemon_cleanup(struct daemon *daemon)
{
    free(daemon->folder);
    free(daemon->limits_problem);
    json_decref(daemon->info);
    *daemon = (struct daemon){0};
}
