#include <sched.h>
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

static bool has_job_attributes(const char *mount)
{
    char names[64 * 1024];
    ssize_t size = listxattr(mount, names, sizeof(names));
    for (const char *name = names; name < names + size; name += strlen(name) + 1)
        if (!starts_with(name, "security.")) /* those are the host's labels */
            return true;
    return false;
}

static bool has_ipc_objects(void)
{
    struct shm_info memory = {0};
    struct seminfo semaphores = {0};
    struct msginfo queues = {0};
    shmctl(0, SHM_INFO, (struct shmid_ds *)&memory);
    semctl(0, 0, SEM_INFO, &semaphores);
    msgctl(0, MSG_INFO, (struct msqid_ds *)&queues);
    return memory.used_ids || semaphores.semusz || queues.msgpool;
}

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
    buffer_printf(out, "%d %d %ld", getpriority(PRIO_PROCESS, (id_t)pid), sched_getscheduler(pid),
                  syscall(SYS_ioprio_get, IOPRIO_OF_PROCESS, pid));
}

void describe_inheritance(const struct guest *guest, struct buffer *out)
{
    describe_process(0, out);
    if (guest->resident.pid)
        describe_process(guest->resident.pid, out);
}

bool erase_job(const struct guest *guest, struct error *err)
{
    OWNED(buffer) struct buffer now = {0};
    describe_inheritance(guest, &now);
    if (now.size != guest->inheritance.size || memcmp(now.data, guest->inheritance.data, now.size) != 0)
        return error_set(err, "the job ended the waiting interpreter, or changed the limits that the next inherits");

    const struct folders *writable = &guest->writable;
    chmod(WORKSPACE, 0755);
    for (size_t i = 0; i < writable->count; i++) {
        const char *mount = writable->items[i].path;
        if (!folder_empty(mount, err))
            return false;
        if (has_job_attributes(mount))
            return error_set(err, "the job left extended attributes on %s", mount);
    }
    return !has_ipc_objects() || error_set(err, "the job left System V IPC objects");
}
