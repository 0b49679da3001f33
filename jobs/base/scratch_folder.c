#include "jobs/base/scratch_folder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "jobs/base/files.h"

/* A new one has yet to be locked, so it is left alone for a minute. */
static void sweep(const char *tmp_folder, const char *prefix)
{
    OWNED(strings) struct strings names = {0};
    bool listed = folder_list(tmp_folder, &names, IGNORED_ERROR);
    for (size_t i = 0; listed && i < names.count; i++) {
        OWNED_MEMORY char *path = path_join(tmp_folder, names.items[i]);
        OWNED_FD int fd = starts_with(names.items[i], prefix) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
        struct stat status;
        if (fd >= 0 && fstat(fd, &status) == 0 && status.st_mtime < time(NULL) - 60 &&
            flock(fd, LOCK_EX | LOCK_NB) == 0)
            listed = remove_tree(path, IGNORED_ERROR);
    }
}

char *scratch_folder_make(const char *tmp_folder, const char *prefix, int *lock_fd, struct error *err)
{
    sweep(tmp_folder, prefix);
    OWNED_MEMORY char *path = xasprintf("%s/%sXXXXXX", tmp_folder, prefix);
    if (!make_folders(tmp_folder, 0700, err))
        return NULL;
    if (!mkdtemp(path) || (*lock_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0) {
        error_errno(err, "cannot make a folder in %s", tmp_folder);
        return NULL;
    }
    flock(*lock_fd, LOCK_EX);
    return TAKE(path);
}
