#include "runtimes/backends/docker/podman.h"

static json_t *security_options(const json_t *security)
{
    json_t *options = json_array();
    if (json_is_true(json_object_get(security, "rootless")))
        json_array_append_new(options, json_string("name=rootless"));
    if (json_is_true(json_object_get(security, "apparmorEnabled")))
        json_array_append_new(options, json_string("name=apparmor"));
    return options;
}

json_t *podman_info_as_docker(const json_t *info)
{
    const json_t *host = json_object_get(info, "host"), *runtime = json_object_get(host, "ociRuntime");
    const char *name = json_text_at(runtime, "name"), *version = json_text_at(host, "cgroupVersion");
    if (!name || !version || *version != 'v')
        return NULL;
    /* Those that this user may use: none, for a rootless Podman on cgroup v1. */
    OWNED(strings) struct strings controllers = {0};
    json_to_strings(json_object_get(host, "cgroupControllers"), &controllers);
    bool memory = strings_contain(&controllers, "memory");

    json_t *docker = json_pack("{sb ss? ss? ss? sI}", "Podman", true, "OSType", json_text_at(host, "os"), "Name",
                               json_text_at(host, "hostname"), "KernelVersion", json_text_at(host, "kernel"), "NCPU",
                               (json_int_t)json_integer_at(host, "cpus", 1));
    OWNED(json)
    json_t *abilities =
        json_pack("{ss s{s{ss?}} ss sb sb sb sb so}", "DefaultRuntime", name, "Runtimes", name, "path",
                  json_text_at(runtime, "path"), "CgroupVersion", version + 1, "MemoryLimit", memory, "SwapLimit",
                  memory && json_integer_at(host, "swapTotal", 0) > 0, "CpuCfsQuota",
                  strings_contain(&controllers, "cpu"), "PidsLimit", strings_contain(&controllers, "pids"),
                  "SecurityOptions", security_options(json_object_get(host, "security")));
    json_object_update(docker, abilities);
    return docker;
}
