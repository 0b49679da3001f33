#include "runtimes/cgroup/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/units.h"
#include "runtimes/cgroup/parent.h"

static const char *folder_of(const struct cgroup *cgroup, enum controller controller)
{
    return cgroup->folders[cgroup->version == 2 ? 0 : controller];
}

/* The number after `key` at the start of a line, or with a NULL key the text's only number. */
static int64_t find_number(const char *text, const char *key)
{
    OWNED_MEMORY char *copy = xstrdup(text);
    char *rest = copy;
    for (char *line; (line = strsep(&rest, "\n"));)
        if (*line && (!key || same_text(strsep(&line, " "), key)) && line)
            return strtoll(line, NULL, 10);
    return UNMEASURED;
}

static int64_t read_number(const char *folder, const char *file, const char *key)
{
    OWNED_MEMORY char *text = cgroup_read(folder, file);
    return find_number(text, key);
}

bool cgroup_host_has_swap(void)
{
    OWNED_MEMORY char *swaps = cgroup_read("/proc", "swaps");
    const char *after_heading = strchr(swaps, '\n');
    return after_heading && after_heading[1];
}

static bool limit_memory(struct cgroup *cgroup, int64_t bytes, struct error *err)
{
    const char *folder = folder_of(cgroup, CONTROLLER_MEMORY);
    bool v2 = cgroup->version == 2;
    if (!cgroup_write(folder, v2 ? "memory.max" : "memory.limit_in_bytes", err, "%" PRId64, bytes))
        return false;
    /* The whole sandbox goes at once; and a v1 parent may have turned the killer off, which would hang the job. */
    if (!cgroup_write(folder, v2 ? "memory.oom.group" : "memory.oom_control", err, v2 ? "1" : "0"))
        return false;
    cgroup->limits_swap =
        cgroup_write(folder, v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes", err, "%" PRId64, v2 ? 0 : bytes);
    return true;
}

static bool write_record(const struct cgroup *cgroup, const char *record, struct error *err)
{
    OWNED(buffer) struct buffer lines = {0};
    for (size_t i = 0; i < cgroup->count; i++)
        buffer_printf(&lines, "%s\n", cgroup->folders[i]);
    return file_write(record, lines.data, lines.size, 0600, err);
}

bool cgroup_create(const char *name, const char *record, int64_t memory_bytes, int64_t tasks, struct cgroup *out,
                   struct error *err)
{
    const struct cgroup_parent *parent = cgroup_parent(err);
    if (!parent)
        return false;
    *out = (struct cgroup){.version = parent->version, .count = parent->count, .cpu_problem = parent->cpu_problem};
    for (size_t i = 0; i < out->count; i++) {
        out->folders[i] = path_join(parent->folders[i], name);
        out->join_fds[i] = -1;
    }
    if (!write_record(out, record, err))
        return false;

    for (size_t i = 0; i < out->count; i++) {
        /* On v1, a thread that moves only itself skips a global lock that takes milliseconds. */
        OWNED_MEMORY char *members = path_join(out->folders[i], out->version == 2 ? "cgroup.procs" : "tasks");
        if (!make_folders(out->folders[i], 0755, err))
            return false;
        if ((out->join_fds[i] = open(members, O_WRONLY | O_CLOEXEC)) < 0)
            return error_errno(err, "cannot open %s", members);
    }
    return limit_memory(out, memory_bytes, err) &&
           cgroup_write(folder_of(out, CONTROLLER_PIDS), "pids.max", err, "%" PRId64, tasks);
}

bool cgroup_limit_cpu(const struct cgroup *cgroup, int64_t cpu_millis, struct error *err)
{
    const int64_t period_us = 100000, quota_us = max64(cpu_millis * period_us / 1000, 1000);
    const char *folder = folder_of(cgroup, CONTROLLER_CPU);
    if (cgroup->version == 2)
        return cgroup_write(folder, "cpu.max", err, "%" PRId64 " %" PRId64, quota_us, period_us);
    /* v1 refuses a quota above its parent's, which then holds the job to less. */
    return cgroup_write(folder, "cpu.cfs_quota_us", err, "%" PRId64, quota_us) || errno == EINVAL;
}

/* True when the limit is reached, and the kernel has next to no file cache left to give up. */
static bool is_exhausted(const char *memory, bool v2, int64_t used_bytes, int64_t cache_bytes)
{
    const int64_t limit_bytes = read_number(memory, v2 ? "memory.max" : "memory.limit_in_bytes", NULL);
    const int64_t little_bytes = min64(limit_bytes / 16, 16 * MIB);
    return limit_bytes > 0 && used_bytes > limit_bytes - little_bytes && cache_bytes < little_bytes;
}

bool cgroup_restart_peak(const struct cgroup *cgroup)
{
    return cgroup->count && cgroup->version == 1 &&
           cgroup_write(folder_of(cgroup, CONTROLLER_MEMORY), "memory.max_usage_in_bytes", IGNORED_ERROR, "0");
}

void cgroup_observe(const struct cgroup *cgroup, struct evidence *evidence)
{
    const char *memory = folder_of(cgroup, CONTROLLER_MEMORY);
    bool v2 = cgroup->version == 2;
    evidence->oom_kills = read_number(memory, v2 ? "memory.events" : "memory.oom_control", "oom_kill");
    evidence->peak_memory_bytes = read_number(memory, v2 ? "memory.peak" : "memory.max_usage_in_bytes", NULL);
    evidence->memory_bytes = read_number(memory, v2 ? "memory.current" : "memory.usage_in_bytes", NULL);
    OWNED_MEMORY char *counts = cgroup_read(memory, "memory.stat");
    const int64_t cache_bytes = find_number(counts, "active_file") + find_number(counts, "inactive_file");
    if (evidence->memory_bytes != UNMEASURED)
        evidence->held_bytes = max64(evidence->memory_bytes - cache_bytes, 0);
    if (is_exhausted(memory, v2, evidence->memory_bytes, cache_bytes))
        evidence->faults_at_limit = find_number(counts, "pgmajfault");
    evidence->cpu_ms = cgroup_cpu_ms(cgroup);
}

int64_t cgroup_cpu_ms(const struct cgroup *cgroup)
{
    const char *cpu = folder_of(cgroup, CONTROLLER_CPUACCT);
    const bool v2 = cgroup->version == 2;
    if (!cpu)
        return UNMEASURED;
    int64_t used = v2 ? read_number(cpu, "cpu.stat", "usage_usec") : read_number(cpu, "cpuacct.usage", NULL);
    return used < 0 ? UNMEASURED : used / (v2 ? 1000 : 1000000);
}

void cgroup_threads(const struct cgroup *cgroup, struct strings *out)
{
    cgroup_read_lines(folder_of(cgroup, CONTROLLER_PIDS), cgroup->version == 2 ? "cgroup.threads" : "tasks", out);
}

void cgroup_cleanup(struct cgroup *cgroup)
{
    for (size_t i = 0; i < cgroup->count; i++) {
        free(cgroup->folders[i]);
        fd_cleanup(&cgroup->join_fds[i]);
    }
    *cgroup = (struct cgroup){0};
}

static bool is_member(const char *folder, const char *pid)
{
    OWNED(strings) struct strings members = {0};
    cgroup_members(folder, &members);
    return strings_contain(&members, pid);
}

static void kill_members(const char *folder)
{
    if (cgroup_write(folder, "cgroup.kill", IGNORED_ERROR, "1"))
        return;
    OWNED(strings) struct strings members = {0};
    cgroup_members(folder, &members);
    for (size_t i = 0; i < members.count; i++) {
        /* Take hold of the process first and check it second, as its id may be someone else's by now. */
        OWNED_FD int process = (int)syscall(SYS_pidfd_open, strtol(members.items[i], NULL, 10), 0);
        if (process >= 0 && is_member(folder, members.items[i]))
            syscall(SYS_pidfd_send_signal, process, SIGKILL, NULL, 0);
    }
}

static bool remove_folder(const char *folder, struct error *err)
{
    const int64_t deadline_ms = clock_steady_ms() + 30 * SECOND_MS;
    for (int64_t round = 0; rmdir(folder) < 0 && errno != ENOENT; round++) {
        if (errno != EBUSY || clock_steady_ms() > deadline_ms)
            return error_errno(err, "cannot remove the cgroup %s", folder);
        if (round % 16 == 0)
            kill_members(folder);
        clock_sleep_ms(1 + round / 32);
    }
    return true;
}

bool cgroup_remove(const char *record, struct error *err)
{
    OWNED(buffer) struct buffer lines = {0};
    if (!file_read(record, 64 * KIB, &lines, err))
        return errno == ENOENT;
    /* A line with no end was cut short by a crash, before any folder was made; it may name a parent. */
    for (char *line = lines.data, *end; line && (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        if (!remove_folder(line, err))
            return false;
    }
    return true;
}
