#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtimes/guest/pod.h"

/* LANDLOCK_ACCESS_FS_REFER, which older headers lack. Unless it is granted, no file can move to another folder. */
enum { MOVE_BETWEEN_FOLDERS = 1 << 13 };

static bool allow(int ruleset, const char *path, uint64_t access)
{
    OWNED_FD int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat about;
    if (fd < 0 || fstat(fd, &about) < 0)
        return false;
    if (!S_ISDIR(about.st_mode) && !S_ISREG(about.st_mode))
        return true;
    struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = fd};
    return syscall(__NR_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

static bool leads_to_noexec(const struct folders *writable, const char *path)
{
    OWNED_MEMORY char *as_parent = xasprintf("%s/", path);
    for (const struct folder *folder = writable->items; folder < writable->items + writable->count; folder++)
        if (!folder->executable && (same_text(folder->path, path) || starts_with(folder->path, as_parent)))
            return true;
    return false;
}

bool landlock_forbid_execution(const struct folders *writable)
{
    struct landlock_ruleset_attr handled = {.handled_access_fs = LANDLOCK_ACCESS_FS_EXECUTE | MOVE_BETWEEN_FOLDERS};
    OWNED_FD int ruleset = (int)syscall(__NR_landlock_create_ruleset, &handled, sizeof(handled), 0);
    OWNED(strings) struct strings names = {0};
    if (ruleset < 0 || !folder_list("/", &names, IGNORED_ERROR) || !allow(ruleset, "/", MOVE_BETWEEN_FOLDERS))
        return false;
    /* Landlock can only allow, so everything else in the root is named. */
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *path = xasprintf("/%s", names.items[i]);
        if (!leads_to_noexec(writable, path) && !allow(ruleset, path, LANDLOCK_ACCESS_FS_EXECUTE))
            return false;
    }
    return syscall(__NR_landlock_restrict_self, ruleset, 0) == 0;
}
