#include <string.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/xattr.h>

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

bool erase_job(const struct folders *writable, struct error *err)
{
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
