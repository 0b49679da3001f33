#include "batch/client/operator.h"
#include "jobs/base/files.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SETTINGS_DEPTH_MAX = 8 };

/* Copies home/name, a file or a folder, if it is there. Links are followed, so that the backup stands alone. */
static bool copy_setting(const char *home, const char *folder, const char *name, int depth, struct error *err)
{
    OWNED_MEMORY char *source = path_join(home, name);
    OWNED_MEMORY char *target = path_join(folder, name);
    struct stat file;
    if (stat(source, &file) != 0)
        return errno == ENOENT || error_errno(err, "cannot read %s", source);
    if (S_ISREG(file.st_mode)) {
        OWNED_FD int from = open(source, O_RDONLY | O_CLOEXEC);
        OWNED_FD int to = from < 0 ? -1 : open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (to >= 0 && !fd_stream(from, sink_to_fd, &to, err))
            return error_wrap(err, "copying %s", source);
        return (to >= 0 && fsync(to) == 0) || error_errno(err, "cannot copy %s", source);
    }
    if (!S_ISDIR(file.st_mode) || depth == SETTINGS_DEPTH_MAX)
        return true;
    OWNED(strings) struct strings names = {0};
    if (!folder_list(source, &names, err) || !make_folders(target, 0700, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        if (!copy_setting(source, target, names.items[i], depth + 1, err))
            return false;
    }
    return true;
}

static bool check_unused(const char *folder, struct error *err)
{
    struct stat file;
    OWNED(strings) struct strings names = {0};
    if (!*folder)
        return error_invalid(err, "the path is empty; name a folder for the backup");
    if (stat(folder, &file) != 0)
        return true;
    if (S_ISDIR(file.st_mode) && !folder_list(folder, &names, err))
        return false;
    return (S_ISDIR(file.st_mode) && !names.count) ||
           error_invalid(err, "%s exists; a backup goes into a new or empty folder", folder);
}

bool client_backup(struct client *client, const char *folder, struct error *err)
{
    const char *home = client->config->home;
    bool existed = file_exists(folder);
    if (!check_unused(folder, err) || !client_open(client, err) || !make_folders(folder, 0700, err))
        return false;
    /* Whoever makes this first has the folder, so a failure below removes only our own files. */
    OWNED_MEMORY char *blobs = path_join(folder, "blobs");
    if (mkdir(blobs, 0700) != 0)
        return error_errno(err, "cannot start a backup in %s", folder);
    if (copy_setting(home, folder, "config.yaml", 0, err) && copy_setting(home, folder, "policies", 0, err) &&
        store_backup(client->store, folder, err))
        return true;
    if (existed)
        folder_empty(folder, IGNORED_ERROR);
    else
        remove_tree(folder, IGNORED_ERROR);
    return error_wrap(err, "no backup was made");
}
