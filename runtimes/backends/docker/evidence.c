#include "runtimes/backends/docker/evidence.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtimes/backends/docker/client.h"
#include "runtimes/cgroup/parent.h"

#define CGROUPS "/sys/fs/cgroup"

enum {
    FOLDERS_SEARCHED_MAX = 4096,
    EVENT_DELAY_MS = 50, /* a memory kill reaches the daemon by another road than the job's end reaches us */
};

/* Its place depends on the daemon's driver and settings, but its name always holds the id. A search by breadth takes a
 * millisecond or so, where asking the daemon takes dozens. Gives the path below `top`. */
static char *search(const char *top, const char *id)
{
    OWNED(strings) struct strings queue = {0};
    strings_add(&queue, "");
    for (size_t i = 0; i < queue.count && i < FOLDERS_SEARCHED_MAX; i++) {
        if (strstr(queue.items[i], id) && !strstr(queue.items[i], "conmon")) /* Podman's monitor has one too */
            return xstrdup(queue.items[i]);
        OWNED_MEMORY char *path = xasprintf("%s%s", top, queue.items[i]);
        DIR *folder = opendir(path);
        if (!folder)
            continue;
        for (const struct dirent *entry; (entry = readdir(folder));)
            if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
                strings_addf(&queue, "%s/%s", queue.items[i], entry->d_name);
        closedir(folder);
    }
    return NULL;
}

void container_find_cgroup(const char *id, struct cgroup *out)
{
    static const char *const v1_tops[] = {[CONTROLLER_MEMORY] = CGROUPS "/memory",
                                          [CONTROLLER_PIDS] = CGROUPS "/pids",
                                          [CONTROLLER_CPU] = CGROUPS "/cpu",
                                          [CONTROLLER_CPUACCT] = CGROUPS "/cpuacct"};
    bool v2 = file_exists(CGROUPS "/cgroup.controllers");
    OWNED_MEMORY char *place = search(v2 ? CGROUPS : v1_tops[CONTROLLER_MEMORY], id);
    if (!place)
        return;
    *out = (struct cgroup){.version = v2 ? 2 : 1, .count = v2 ? 1 : COUNT_OF(v1_tops)};
    for (size_t i = 0; i < out->count; i++) {
        out->folders[i] = xasprintf("%s%s", v2 ? CGROUPS : v1_tops[i], place);
        out->join_fds[i] = -1;
    }
}

int64_t container_memory_limit(const struct cgroup *cgroup)
{
    OWNED_MEMORY char *text =
        cgroup_read(cgroup->folders[0], cgroup->version == 2 ? "memory.max" : "memory.limit_in_bytes");
    int64_t bytes = strtoll(text, NULL, 10);
    return bytes > 0 ? bytes : UNMEASURED;
}

static void set_transient_fault(struct evidence *evidence, enum reason fault, const char *detail)
{
    evidence->fault = fault;
    evidence->fault_is_transient = true;
    snprintf(evidence->detail, sizeof(evidence->detail), "%s", detail);
}

void container_ask_daemon(const struct daemon *daemon, const char *id, struct evidence *evidence)
{
    const int64_t until_ms = clock_now_ms() + daemon->clock_lead_ms + EVENT_DELAY_MS;
    OWNED_MEMORY char *until = xasprintf("--until=%" PRId64 ".%03" PRId64, until_ms / 1000, until_ms % 1000);
    OWNED_MEMORY char *filter = xasprintf("--filter=container=%s", id);
    OWNED(buffer) struct buffer actions = {0};
    struct error err;
    const char *format = daemon->podman ? "--format={{.Status}}" : "--format={{.Action}}";
    if (!docker_ask(&actions, &err, "events", "--since=1", until, filter, format)) {
        if (err.kind == ERROR_TRANSIENT)
            set_transient_fault(evidence, REASON_RUNTIME_UNREACHABLE, err.message);
        return;
    }
    int64_t oom_events = 0;
    char *rest = actions.data;
    for (const char *action; (action = strsep(&rest, "\n"));) {
        oom_events += same_text(action, "oom");
        if (same_text(action, "kill"))
            set_transient_fault(evidence, REASON_SANDBOX_REMOVED,
                                "something other than sandbatch stopped the job's container");
    }
    evidence->oom_kills = oom_events;
}
