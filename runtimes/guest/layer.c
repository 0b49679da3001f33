#include "runtimes/guest/layer.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runtimes/guest/guest.h"
#include "runtimes/guest/tree_tar.h"

/* The same folder in both layers. Either is -1 where that layer has no such folder. */
struct sides {
    int lower_fd, upper_fd;
};

static void sides_cleanup(struct sides *sides)
{
    fd_cleanup(&sides->lower_fd);
    fd_cleanup(&sides->upper_fd);
}

/* Those folders are outside the job's root, and under gVisor a job can reopen the guest's descriptors through /proc. So
 * while it runs they wait in a message on a socket, which cannot be reopened. */
static struct watched {
    char *path;
    int socket_fd;
    struct sides sides;
} * watched;
static size_t watched_count;
static struct strings ignored;

union descriptors_message {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(struct sides))];
};

static struct msghdr message_with(union descriptors_message *control)
{
    static char byte;
    static struct iovec data = {&byte, 1};
    return (struct msghdr){
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof(*control)};
}

static int open_folder(int at, const char *name)
{
    return at == -1 ? -1 : openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool layer_watch(const char *path, const char *lower, const char *upper, struct error *err)
{
    OWNED(sides) struct sides sides = {open_folder(AT_FDCWD, lower), open_folder(AT_FDCWD, upper)};
    union descriptors_message control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof(sides)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &sides, sizeof(sides));
    const struct msghdr message = message_with(&control);
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0 || sendmsg(pair[0], &message, 0) < 0)
        return error_errno(err, "cannot watch %s for changes", path);
    close(pair[0]);
    *APPEND(watched, watched_count) = (struct watched){xstrdup(path), pair[1], {-1, -1}};
    return true;
}

static bool take_back(struct watched *overlay, struct error *err)
{
    union descriptors_message control = {0};
    struct msghdr message = message_with(&control);
    if (overlay->socket_fd < 0)
        return true;
    if (recvmsg(overlay->socket_fd, &message, MSG_DONTWAIT) < 0 || control.header.cmsg_type != SCM_RIGHTS)
        return error_errno(err, "cannot read the changes to %s", overlay->path);
    memcpy(&overlay->sides, CMSG_DATA(&control.header), sizeof(overlay->sides));
    fd_cleanup(&overlay->socket_fd);
    return true;
}

void layer_ignore(const char *path)
{
    strings_add(&ignored, path);
}

static bool is_ignored(const char *path)
{
    return strings_contain(&ignored, path) || starts_with(path, "/.sandbatch") ||
           starts_with(path, "/tmp/.sandbatch") ||
           TEXT_IS_ONE_OF(path, "/proc", "/sys", "/dev", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf");
}

static bool list_names(int fd, struct strings *names, struct error *err)
{
    DIR *folder = fdopendir(open_folder(fd, "."));
    if (!folder)
        return error_errno(err, "cannot list a folder of the image");
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (!TEXT_IS_ONE_OF(entry->d_name, ".", ".."))
            strings_add(names, entry->d_name);
    closedir(folder);
    strings_sort(names);
    return true;
}

static bool add_folder(struct tree_tar *tar, const char *folder, const struct sides *sides);

static bool add_changed(struct tree_tar *tar, const char *path, const char *name, const struct sides *parent)
{
    struct stat about;
    if (starts_with(name, ".wh."))
        return error_set(tar->err, "an image cannot hold %.200s, as names that start with .wh. mark removed files",
                         path);
    if (lstat(path, &about) < 0)
        return error_errno(tar->err, "cannot read %.200s", path);
    if (same_text(path, WORKSPACE) && !S_ISDIR(about.st_mode))
        return error_set(tar->err, "an image can have " WORKSPACE " only as a folder; use another name");
    if (!tree_tar_add(tar, path, path + 1, &about))
        return false;
    if (!S_ISDIR(about.st_mode))
        return true;
    OWNED(sides) struct sides sides = {open_folder(parent->lower_fd, name), open_folder(parent->upper_fd, name)};
    return add_folder(tar, path, &sides);
}

/* `folder` has no slash at its end, so the root is "". */
static bool add_folder(struct tree_tar *tar, const char *folder, const struct sides *sides)
{
    OWNED(strings) struct strings now = {0};
    OWNED(strings) struct strings before = {0};
    OWNED(strings) struct strings written = {0};
    if (!folder_list(*folder ? folder : "/", &now, tar->err) ||
        (sides->lower_fd >= 0 && !list_names(sides->lower_fd, &before, tar->err)) ||
        (sides->upper_fd >= 0 && !list_names(sides->upper_fd, &written, tar->err)))
        return false;
    for (size_t i = 0; i < before.count; i++) {
        OWNED_MEMORY char *path = xasprintf("%s/%s", folder, before.items[i]);
        OWNED_MEMORY char *whiteout = xasprintf("%s/.wh.%s", folder, before.items[i]);
        if (!sorted_strings_contain(&now, before.items[i]) && !is_ignored(path) &&
            !tree_tar_add_empty(tar, whiteout + 1))
            return false;
    }
    for (size_t i = 0; i < now.count; i++) {
        const char *name = now.items[i];
        OWNED_MEMORY char *path = xasprintf("%s/%s", folder, name);
        const bool changed = sorted_strings_contain(&written, name) || !sorted_strings_contain(&before, name);
        if (changed && !is_ignored(path) && !add_changed(tar, path, name, sides))
            return false;
    }
    return true;
}

bool layer_write(sink_fn *sink, void *context, int64_t *size_bytes, struct error *err)
{
    OWNED(tree_tar) struct tree_tar tar = {sink, .context = context};
    if (!tree_tar_open(&tar, err))
        return false;
    for (size_t i = 0; i < watched_count; i++)
        if (!take_back(&watched[i], err) || !add_folder(&tar, watched[i].path, &watched[i].sides))
            return false;
    if (!tree_tar_close(&tar))
        return false;
    *size_bytes = tar.size_bytes;
    return true;
}
