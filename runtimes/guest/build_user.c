#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtimes/guest/build_step.h"

enum { GROUPS_MAX = 256 };

static bool is_number(const char *text)
{
    return *text && strlen(text) < 10 && !text[strspn(text, "0123456789")];
}

/* The guest is static, so it reads the files and does not use the name service. */
static bool find_user(const char *user, struct account *out)
{
    const bool by_number = is_number(user);
    out->uid = by_number ? (uid_t)strtoul(user, NULL, 10) : 0;
    FILE *file = fopen("/etc/passwd", "re");
    for (const struct passwd *entry; file && !*out->name && (entry = fgetpwent(file));) {
        if (by_number ? entry->pw_uid != out->uid : !same_text(entry->pw_name, user))
            continue;
        out->uid = entry->pw_uid;
        out->gid = entry->pw_gid;
        snprintf(out->name, sizeof(out->name), "%s", entry->pw_name);
        snprintf(out->home, sizeof(out->home), "%s", entry->pw_dir);
    }
    if (file)
        fclose(file);
    return *out->name || by_number || same_text(user, "root");
}

static bool find_group(const char *group, gid_t *out)
{
    bool found = is_number(group) || same_text(group, "root");
    *out = (gid_t)strtoul(group, NULL, 10);
    FILE *file = fopen("/etc/group", "re");
    for (const struct group *entry; file && !found && (entry = fgetgrent(file));) {
        found = same_text(entry->gr_name, group);
        *out = entry->gr_gid;
    }
    if (file)
        fclose(file);
    return found;
}

bool account_find(const char *text, struct account *out, struct error *err)
{
    OWNED_MEMORY char *user = xstrndup(text, strcspn(text, ":"));
    const char *group = text + strlen(user) + (text[strlen(user)] == ':');
    *out = (struct account){.home = "/", .group_given = *group};
    if (!find_user(*user ? user : "0", out))
        return error_set(err, "the image's /etc/passwd has no user \"%.100s\"", user);
    return !*group || find_group(group, &out->gid) ||
           error_set(err, "the image's /etc/group has no group \"%.100s\"", group);
}

bool account_become(const struct account *account, struct error *err)
{
    gid_t groups[GROUPS_MAX] = {account->gid};
    size_t count = 1;
    FILE *file = account->group_given ? NULL : fopen("/etc/group", "re");
    for (const struct group *entry; file && count < GROUPS_MAX && (entry = fgetgrent(file));)
        if (entry->gr_gid != account->gid && text_among(account->name, (const char *const *)entry->gr_mem))
            groups[count++] = entry->gr_gid;
    if (file)
        fclose(file);
    /* So that the user can open /dev/stdout and /dev/stderr, as under runc. */
    (void)!fchown(STDOUT_FILENO, account->uid, account->gid);
    (void)!fchown(STDERR_FILENO, account->uid, account->gid);
    if (setgroups(count, groups) < 0 || setgid(account->gid) < 0 || setuid(account->uid) < 0)
        return error_errno(err, "cannot become the user %u", account->uid);
    return true;
}

bool account_make_folders(const struct account *account, const char *path, struct error *err)
{
    struct stat about;
    if (!*path || (stat(path, &about) == 0 && S_ISDIR(about.st_mode)))
        return true;
    OWNED_MEMORY char *parent = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    if (!account_make_folders(account, parent, err))
        return false;
    if (ends_with(path, "/"))
        return true;
    if (mkdir(path, 0755) < 0 || chown(path, account->uid, account->gid) < 0)
        return error_errno(err, "cannot make the folder %s", path);
    return true;
}
