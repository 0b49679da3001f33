#include "store/connection/loss.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "store/connection/db.h"
#include "store/connection/reserve.h"

enum { PAGE_BYTES = 4096 };

/* -1 for a file that is not there. */
static int64_t size_of(const char *home, const char *name)
{
    OWNED_MEMORY char *path = path_join(home, name);
    struct stat file;
    return stat(path, &file) == 0 ? file.st_size : -1;
}

static bool refuse(const char *home, const char *what, struct error *err)
{
    return error_as(err, CODE_DAMAGED,
                    "the store in %s is damaged: " DATABASE_FILE " %s. Nothing was changed; restore a copy that "
                    "`sandbatch backup` made, or move the whole folder away to start afresh",
                    home, what);
}

bool loss_check_blobs(const char *home, struct error *err)
{
    OWNED_MEMORY char *folder = path_join(home, BLOB_FOLDER);
    OWNED(strings) struct strings names = {0};
    return folder_list(folder, &names, err) &&
           (!names.count || refuse(home, "is missing or empty, though " BLOB_FOLDER "/ holds its content", err));
}

static bool check_start(const char *home, struct error *err)
{
    int64_t size = size_of(home, DATABASE_FILE), wal_size = size_of(home, DATABASE_FILE "-wal");
    if (size >= PAGE_BYTES)
        return true;
    /* With none of these, it is what `sqlite3` leaves in a new home, or a start that met a full disk. */
    if (size >= 0 && (wal_size >= 0 || size_of(home, RESERVE_FILE) >= 0))
        return refuse(home, size ? "is cut short" : "is empty", err);
    if (wal_size > 0)
        return refuse(home, "is missing, though its -wal is there", err);
    if (!loss_check_blobs(home, err))
        return false;
    OWNED_MEMORY char *old_wal = path_join(home, DATABASE_FILE "-wal");
    unlink(old_wal);
    store_reserve_spend(home);
    return true;
}

bool loss_check(const char *home, int *lock_fd, struct error *err)
{
    /* SQLite notices whole pages that are missing, but reads the rest of a cut one as zeros. A checkpoint that met a
     * full disk also leaves a cut page, but then the WAL still has the whole page. */
    bool wal_was_empty = size_of(home, DATABASE_FILE "-wal") <= 0;
    int64_t size = size_of(home, DATABASE_FILE);
    if (size >= PAGE_BYTES)
        return size % PAGE_BYTES == 0 || !wal_was_empty || size_of(home, DATABASE_FILE "-wal") > 0 ||
               refuse(home, "is cut short", err);

    *lock_fd = folder_lock(home, LOCK_EX);
    if (*lock_fd < 0)
        return error_errno(err, "cannot lock %s", home);
    return check_start(home, err);
}
