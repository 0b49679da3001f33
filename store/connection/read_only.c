#include "store/connection/read_only.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/blob.h"
#include "jobs/base/thread.h"

enum { HEADER_FORMAT_AT = 18, HEADER_FORMAT_WAL = 2 };

static bool check_readable(const char *path, struct error *err)
{
    if (faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) == 0)
        return true;
    return error_set(err, "cannot read %s: %s%s", path, strerror(errno),
                     errno == EACCES ? "; its owner can let your group in, as docs/store.md says under Readers" : "");
}

static bool is_in_wal_mode(const char *path)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    char format = 0;
    return fd >= 0 && pread(fd, &format, 1, HEADER_FORMAT_AT) == 1 && format == HEADER_FORMAT_WAL;
}

char *read_only_uri(const char *path, struct error *err)
{
    OWNED_MEMORY char *wal = xasprintf("%s-wal", path);
    OWNED_MEMORY char *shm = xasprintf("%s-shm", path);
    struct digest stamp = db_file_stamp(path);
    struct stat log;
    bool has_wal = stat(wal, &log) == 0, shared = has_wal && (log.st_size || file_exists(shm));
    if (!check_readable(path, err) || (shared && !(check_readable(wal, err) && check_readable(shm, err))))
        return NULL;

    struct buffer uri = {0};
    buffer_add(&uri, "file:");
    for (const char *at = path; *at; at++)
        buffer_printf(&uri, strchr("%?#", *at) ? "%%%02X" : "%c", *at);
    /* With no WAL there is no writer, but no way to lock one out either. db.c fails a read once the stamp differs. */
    if (shared)
        buffer_add(&uri, "?readonly_shm=1");
    else if (is_in_wal_mode(path))
        buffer_printf(&uri, "?immutable=1&stamp=%s", stamp.hex);
    return buffer_take(&uri);
}

sqlite3 *read_only_copy(sqlite3 *source, struct error *err)
{
    OWNED(connection) sqlite3 *copy = db_connect("", SQLITE_OPEN_READWRITE, err);
    if (!copy || !db_exec_named(copy, SQL_copy_settings, err) || !db_copy(source, copy, err))
        return NULL;
    return TAKE(copy);
}

sqlite3 *read_only_connect(struct store *store, struct error *err)
{
    if (!store->is_copy)
        return db_connect(store->uri ? store->uri : store->path, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, err);
    LOCKED(&store->mutex);
    return read_only_copy(store->db, err);
}
