/* Makes a shared sandbox ready for its next job. A protected guest mounts new folders where it can; the others are
 * emptied. Whatever else a job can leave is described once before the first job, and again after each. If the two
 * differ, the sandbox is not used again, and the next job gets a new one. */
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/msg.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "runtimes/guest/guest.h"

enum { PROC_FILE_MAX_BYTES = 1024 * 1024 };

static void describe_attributes(const char *mount, struct buffer *out)
{
    char names[64 * 1024];
    const ssize_t size = listxattr(mount, names, sizeof(names));
    if (size > 0)
        buffer_append(out, names, (size_t)size);
    struct stat about = {0};
    stat(mount, &about);
    buffer_printf(out, "%o\n", about.st_mode);
}

static void describe_ipc_objects(struct buffer *out)
{
    struct shm_info memory = {0};
    struct seminfo semaphores = {0};
    struct msginfo queues = {0};
    shmctl(0, SHM_INFO, (struct shmid_ds *)&memory);
    semctl(0, 0, SEM_INFO, &semaphores);
    msgctl(0, MSG_INFO, (struct msqid_ds *)&queues);
    buffer_printf(out, "%d %d %d\n", memory.used_ids, semaphores.semusz, queues.msgpool);
}

/* A plain open makes a POSIX queue there, which no seccomp filter can refuse. The runtime runsc has no such folder. */
static void describe_message_queues(struct buffer *out)
{
    OWNED(strings) struct strings names = {0};
    folder_list("/dev/mqueue", &names, IGNORED_ERROR);
    buffer_printf(out, "%zu\n", names.count);
}

/* Its limits and scheduling, which a job can change and the next would inherit. */
static void describe_process(pid_t pid, struct buffer *out)
{
    enum { IOPRIO_OF_PROCESS = 1 };
    struct rlimit limits[RLIM_NLIMITS] = {0};
    cpu_set_t cpus = {0};
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        prlimit(pid, resource, NULL, &limits[resource]);
    sched_getaffinity(pid, sizeof(cpus), &cpus);
    buffer_append(out, limits, sizeof(limits));
    buffer_append(out, &cpus, sizeof(cpus));
    buffer_printf(out, "%d %d %ld\n", getpriority(PRIO_PROCESS, (id_t)pid), sched_getscheduler(pid),
                  syscall(SYS_ioprio_get, IOPRIO_OF_PROCESS, pid));
}

/* The one thing that a job can change in a protected forker. It does nothing under gVisor, but is inherited. */
static void describe_oom_score(pid_t pid, struct buffer *out)
{
    OWNED_MEMORY char *path = xasprintf("/proc/%d/oom_score_adj", pid);
    OWNED(buffer) struct buffer text = {0};
    file_read(path, PROC_FILE_MAX_BYTES, &text, IGNORED_ERROR);
    buffer_add(out, buffer_text(&text));
}

/* A closed TCP connection holds its port for a minute, and gVisor lists none of those. So this counts the connections
 * that were ever made, other than to the guest's own listeners. A socket that connects to itself needs no listener. */
static void describe_tcp_connections(const struct guest *guest, struct buffer *out)
{
    enum { ACTIVE_OPENS = 4, PASSIVE_OPENS, FAILED_OPENS, COLUMNS };
    OWNED(buffer) struct buffer text = {0};
    file_read("/proc/net/snmp", PROC_FILE_MAX_BYTES, &text, IGNORED_ERROR);
    char *heading = text.data ? strstr(text.data, "\nTcp: ") : NULL;
    char *values = heading ? strstr(heading + 1, "\nTcp: ") : NULL;
    if (!values)
        return;
    values += strlen("\nTcp: ");
    int64_t counts[COLUMNS];
    for (int column = 0; column < COLUMNS; column++)
        counts[column] = strtoll(values, &values, 10);
    buffer_printf(out, "%" PRId64 " %" PRId64 "\n", counts[PASSIVE_OPENS] - guest->accepted_connections,
                  counts[ACTIVE_OPENS] - counts[FAILED_OPENS] - guest->accepted_connections);
}

/* A Unix socket outlives its job while its descriptor is in an unread message. So does every descriptor that was sent
 * with it, with its port, its lock or its room on the disk. */
static void describe_unix_sockets(struct buffer *out)
{
    OWNED(buffer) struct buffer text = {0};
    file_read("/proc/net/unix", PROC_FILE_MAX_BYTES, &text, IGNORED_ERROR);
    size_t lines = 0;
    for (size_t i = 0; i < text.size; i++)
        lines += text.data[i] == '\n';
    buffer_printf(out, "%zu\n", lines);
}

void reset_describe(const struct guest *guest, struct buffer *out)
{
    if (!guest->is_protected)
        describe_process(0, out);
    if (!guest->is_protected && guest->resident.pid)
        describe_process(guest->resident.pid, out);
    if (guest->resident.pid)
        describe_oom_score(guest->resident.pid, out);
    for (size_t i = 0; i < guest->writable.count; i++)
        if (!guest->writable.items[i].renewable)
            describe_attributes(guest->writable.items[i].path, out);
    describe_ipc_objects(out);
    if (!guest->is_protected)
        describe_message_queues(out);
    if (fields_text(&guest->boot, "ip_sockets"))
        describe_tcp_connections(guest, out);
    describe_unix_sockets(out);
}

bool reset_confirm(const struct guest *guest, struct error *err)
{
    OWNED(buffer) struct buffer now = {0};
    reset_describe(guest, &now);
    if (now.size != guest->clean_state.size || memcmp(now.data, guest->clean_state.data, now.size) != 0)
        return error_set(err, "the job left something that the next one could notice");
    return true;
}

static bool renew(const struct folder *folder, struct error *err)
{
    const char *owner = same_text(folder->path, WORKSPACE) ? "" : ",uid=0,gid=0";
    if (umount2(folder->path, MNT_DETACH) < 0 || !mount_writable_folder(folder, owner))
        return error_errno(err, "cannot mount a new %s", folder->path);
    return true;
}

bool reset_folders(const struct guest *guest, struct error *err)
{
    if (!guest->writable.items[0].renewable)
        chmod(WORKSPACE, 0755);
    for (size_t i = 0; i < guest->writable.count; i++) {
        const struct folder *folder = &guest->writable.items[i];
        if (!(folder->renewable ? renew(folder, err) : folder_empty(folder->path, err)))
            return false;
    }
    return true;
}
