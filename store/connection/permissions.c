#include "store/connection/permissions.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "store/connection/db.h"

static bool stat_in(const char *home, const char *name, struct stat *out)
{
    OWNED_MEMORY char *path = path_join(home, name);
    return stat(path, out) == 0;
}

gid_t readers_of(const char *home)
{
    struct stat folder, database;
    if (!stat_in(home, ".", &folder) || !stat_in(home, DATABASE_FILE, &database))
        return NO_READERS;
    bool same_group = folder.st_gid == database.st_gid;
    if ((database.st_mode & S_IRGRP) && (folder.st_mode & (same_group ? S_IXGRP : S_IXOTH)))
        return database.st_gid;
    return !same_group && (database.st_mode & S_IROTH) && (folder.st_mode & S_IXGRP) ? folder.st_gid : NO_READERS;
}

static mode_t reading_bits(const struct stat *file)
{
    return S_ISDIR(file->st_mode) ? S_IRGRP | S_IXGRP : S_IRGRP;
}

static bool is_admitted(gid_t readers, const struct stat *file)
{
    return file->st_gid == readers && (file->st_mode & reading_bits(file)) == reading_bits(file);
}

/* By path, since closing a descriptor of a file would drop SQLite's locks on it. */
void readers_admit(gid_t readers, const char *path)
{
    struct stat file;
    if (readers == NO_READERS || stat(path, &file) != 0 || is_admitted(readers, &file))
        return;
    if (file.st_gid == readers || chown(path, (uid_t)-1, readers) == 0)
        chmod(path, (file.st_mode & ALLPERMS) | reading_bits(&file));
}

static bool is_plain_file(const char *path, struct stat *file)
{
    return lstat(path, file) == 0 && S_ISREG(file->st_mode);
}

void readers_admit_to_blobs(const char *home)
{
    gid_t readers = readers_of(home);
    OWNED_MEMORY char *folder = path_join(home, BLOB_FOLDER);
    OWNED(strings) struct strings names = {0};
    struct stat file;
    if (readers == NO_READERS || lstat(folder, &file) != 0 || !S_ISDIR(file.st_mode) || is_admitted(readers, &file) ||
        !folder_list(folder, &names, IGNORED_ERROR))
        return;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *path = path_join(folder, names.items[i]);
        if (is_plain_file(path, &file))
            readers_admit(readers, path);
    }
    readers_admit(readers, folder); /* last, since it says that the files are done */
}

void readers_inherit(const char *home)
{
    const mode_t shared = S_ISGID | S_IRGRP | S_IXGRP;
    OWNED_MEMORY char *path = path_join(home, DATABASE_FILE);
    struct stat folder;
    if (stat(home, &folder) == 0 && (folder.st_mode & shared) == shared)
        readers_admit(folder.st_gid, path);
}

static void follow_database(const char *home, const char *name, const struct stat *database)
{
    OWNED_MEMORY char *path = path_join(home, name);
    struct stat file;
    if (!is_plain_file(path, &file))
        return;
    mode_t mode = database->st_mode & ACCESSPERMS;
    if (file.st_gid != database->st_gid && lchown(path, (uid_t)-1, database->st_gid) != 0)
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3; /* its group counts among the database's "others" */
    if ((file.st_mode & ACCESSPERMS) != mode)
        chmod(path, mode);
}

void permissions_follow_database(const char *home)
{
    struct stat database;
    if (!stat_in(home, DATABASE_FILE, &database))
        return;
    follow_database(home, DATABASE_FILE "-wal", &database);
    follow_database(home, DATABASE_FILE "-shm", &database);
}

bool permissions_allow_writing(const char *home, struct error *err)
{
    static const char *const names[] = {"", DATABASE_FILE, DATABASE_FILE "-wal", DATABASE_FILE "-shm"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        OWNED_MEMORY char *path = path_join(home, names[i]);
        if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0 && errno != ENOENT)
            return error_set(err,
                             "cannot write to %s: %s; check its owner and mode. Without write access only commands "
                             "that read work, such as ls, show, query and report",
                             path, strerror(errno));
    }
    return true;
}
