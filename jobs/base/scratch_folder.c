#include "jobs/base/scratch_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/files.h"

/* The temporary folder may be /tmp, so this must be a name that nothing else has. */
#define PREFIX "sandbatch-scratch-"

static int open_folder(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

void scratch_folders_sweep(const char *tmp_folder)
{
    OWNED(strings) struct strings names = {0};
    if (!folder_list(tmp_folder, &names, IGNORED_ERROR))
        return;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *path = path_join(tmp_folder, names.items[i]);
        OWNED_FD int fd = starts_with(names.items[i], PREFIX) ? open_folder(path) : -1;
        struct stat status;
        if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() && flock(fd, LOCK_EX | LOCK_NB) == 0)
            remove_tree(path, IGNORED_ERROR);
    }
}

char *scratch_folder_make(const char *tmp_folder, int *lock_fd, struct error *err)
{
    scratch_folders_sweep(tmp_folder);
    if (!make_folders(tmp_folder, 0700, err))
        return NULL;
    /* Another process's sweep can take the folder between its making and its locking. */
    for (;;) {
        OWNED_MEMORY char *path = path_join(tmp_folder, PREFIX "XXXXXX");
        if (!mkdtemp(path))
            break;
        OWNED_FD int fd = open_folder(path);
        if (fd < 0 && errno == ENOENT)
            continue;
        if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) != 0)
            break;
        if (file_exists(path)) {
            *lock_fd = TAKE_FD(fd);
            return TAKE(path);
        }
    }
    error_errno(err, "cannot make a folder in %s", tmp_folder);
    return NULL;
}
