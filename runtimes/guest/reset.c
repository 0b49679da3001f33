/* Makes a shared sandbox ready for its next job. Files are simply removed. Everything else that could pass from one job
 * to the next is described once before the first job, and again after each. If the two differ, the sandbox is not used
 * again, and the next job gets a new one. */
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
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

/* A closed TCP connection holds its port for a minute, and gVisor lists none of those. So this counts the connections
 * that were ever made to a listener other than the guest's own. */
static void describe_tcp_connections(const struct guest *guest, struct buffer *out)
{
    enum { PASSIVE_OPENS_COLUMN = 6 };
    OWNED(buffer) struct buffer text = {0};
    file_read("/proc/net/snmp", PROC_FILE_MAX_BYTES, &text, IGNORED_ERROR);
    char *heading = text.data ? strstr(text.data, "\nTcp: ") : NULL;
    char *values = heading ? strstr(heading + 1, "\nTcp: ") : NULL;
    if (!values)
        return;
    values += strlen("\nTcp: ");
    int64_t passive_opens = 0;
    for (int column = 1; column <= PASSIVE_OPENS_COLUMN; column++)
        passive_opens = strtoll(values, &values, 10);
    buffer_printf(out, "%" PRId64 "\n", passive_opens - guest->accepted_connections);
}

/* A socket outlives its job while its descriptor is in an unread message, and keeps its abstract name. */
static void describe_abstract_sockets(struct buffer *out)
{
    OWNED(buffer) struct buffer text = {0};
    file_read("/proc/net/unix", PROC_FILE_MAX_BYTES, &text, IGNORED_ERROR);
    buffer_printf(out, "%d\n", memchr(buffer_text(&text), '@', text.size) != NULL);
}

void reset_describe(const struct guest *guest, struct buffer *out)
{
    describe_process(0, out);
    if (guest->resident.pid)
        describe_process(guest->resident.pid, out);
    for (size_t i = 0; i < guest->writable.count; i++)
        describe_attributes(guest->writable.items[i].path, out);
    describe_ipc_objects(out);
    describe_tcp_connections(guest, out);
    describe_abstract_sockets(out);
}

bool reset_after_job(const struct guest *guest, struct error *err)
{
    chmod(WORKSPACE, 0755);
    for (size_t i = 0; i < guest->writable.count; i++)
        if (!folder_empty(guest->writable.items[i].path, err))
            return false;

    OWNED(buffer) struct buffer now = {0};
    reset_describe(guest, &now);
    if (now.size != guest->clean_state.size || memcmp(now.data, guest->clean_state.data, now.size) != 0)
        return error_set(err, "the job left something that the next one could notice");
    return true;
}
