/* The store of release 1.0.0 on its way to today's format, interrupted at every step. */
#include "tests/unit/support/queue.h"

#include <archive.h>
#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jobs/base/embedded.h"
#include "store/connection/migrate.h"

EMBEDDED(001_initial_sql)
EMBEDDED(002_state_and_delivery_sql)

static struct error err;
static int stride = 1; /* odd, so that crashes and full disks still take turns */

static void restore_fixture(struct queue *queue)
{
    store_close(TAKE(queue->store));
    assert_ok(folder_empty(queue->home, &err), &err);
    OWNED_MEMORY char *path = path_join(queue->home, DATABASE_FILE);
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct archive *gzip = archive_read_new();
    struct archive_entry *entry;
    archive_read_support_filter_gzip(gzip);
    archive_read_support_format_raw(gzip);
    assert_int_equal(archive_read_open_filename(gzip, FIXTURES "/store-1.0.0.db.gz", 4096), ARCHIVE_OK);
    assert_int_equal(archive_read_next_header(gzip, &entry), ARCHIVE_OK);
    assert_int_equal(archive_read_data_into_fd(gzip, fd), ARCHIVE_OK);
    archive_read_free(gzip);
}

/* The version, the schema, and the rows of every table. */
static char *everything(struct queue *queue)
{
    OWNED_MEMORY char *each_table = xstrdup(queue_sql(
        queue, "SELECT 'SELECT * FROM ' || name || ';' FROM sqlite_schema WHERE type = 'table' ORDER BY name"));
    OWNED_MEMORY char *sql =
        xasprintf("PRAGMA user_version; SELECT sql FROM sqlite_schema ORDER BY name; %s", each_table);
    assert_sql(queue, "PRAGMA integrity_check", "ok");
    return xstrdup(queue_sql(queue, sql));
}

/* A step is a write of SQLite's, to the database, its WAL or its index. The fatal one is torn. */
static struct {
    ssize_t (*write)(int, const void *, size_t, off_t);
    int countdown;
    bool dies;
} fault;

static ssize_t interrupted_write(int fd, const void *data, size_t size, off_t offset)
{
    if (--fault.countdown > 0)
        return fault.write(fd, data, size, offset);
    if (fault.dies) {
        fault.write(fd, data, size / 2, offset);
        _exit(1);
    }
    errno = ENOSPC;
    return -1;
}

/* False if the migration had fewer steps than that. */
static bool migrate_until(const char *home, int step, bool dies)
{
    pid_t child = fork();
    if (child == 0) {
        sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
        const char *call = vfs->xGetSystemCall(vfs, "pwrite64") ? "pwrite64" : "pwrite";
        fault.write = (__typeof__(fault.write))vfs->xGetSystemCall(vfs, call);
        fault.countdown = step;
        fault.dies = dies;
        vfs->xSetSystemCall(vfs, call, (sqlite3_syscall_ptr)interrupted_write);
        store_close(store_open(home, &err));
        _exit(fault.countdown <= 0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) <= 1);
    return WEXITSTATUS(status);
}

static void a_crash_or_a_full_disk_at_any_step_leaves_the_old_store_or_the_new(void **state)
{
    struct queue *queue = *state;
    restore_fixture(queue);
    OWNED_MEMORY char *old = everything(queue);
    assert_ok(queue->store = store_open(queue->home, &err), &err);
    OWNED_MEMORY char *new = everything(queue);
    assert_true(starts_with(old, "1 ") && !starts_with(new, "1 "));

    int left_old = 0, left_new = 0;
    for (int round = 0, tried = 1, interrupted = true; interrupted; round += stride, tried++) {
        restore_fixture(queue);
        interrupted = migrate_until(queue->home, round / 2 + 1, round % 2);
        OWNED_MEMORY char *left = everything(queue);
        left_old += same_text(left, old);
        left_new += same_text(left, new);
        assert_int_equal(left_old + left_new, tried);
        assert_ok(queue->store = store_open(queue->home, &err), &err);
        OWNED_MEMORY char *after = everything(queue);
        assert_string_equal(after, new);
    }
    assert_true(left_old > 10 / stride && left_new > 10 / stride);
}

static void what_is_counted_and_indexed_starts_from_the_jobs_of_either_older_format(void **state)
{
    struct queue *queue = *state;
    const char *const older[] = {embedded_001_initial_sql, embedded_002_state_and_delivery_sql};
    for (size_t format = 1; format <= COUNT_OF(older); format++) {
        restore_fixture(queue);
        store_close(store_open_with(queue->home, older, format, &err));
        assert_int_equal(*queue_sql(queue, "PRAGMA user_version"), '0' + format);
        queue_sql(queue, "UPDATE job SET labels = iif(id = 2, '{\"k\":\"v=w\"}', '{}')");
        OWNED_MEMORY char *rows = xasprintf("%s|NULL", queue_sql(queue, "SELECT * FROM results WHERE id = 1"));
        assert_ok(queue->store = store_open(queue->home, &err), &err);
        assert_true(starts_with(queue_sql(queue, "SELECT * FROM results WHERE id = 1"), rows));
        assert_sql(queue, "SELECT * FROM label", "k|2 k=v=w|2");

        queue_run(queue, STATUS_SUCCEEDED);
        OWNED_MEMORY char *jobs = xstrdup(queue_sql(queue, "SELECT status, count(*) FROM job GROUP BY 1"));
        assert_sql(queue, "SELECT status, stored FROM job_count WHERE stored ORDER BY 1", jobs);
        OWNED_MEMORY char *times = xstrdup(queue_sql(queue, "SELECT count(queue_ms), sum(queue_ms) FROM attempt; "
                                                            "SELECT count(run_ms), sum(run_ms) FROM attempt; "
                                                            "SELECT count(startup_ms), sum(startup_ms) FROM attempt"));
        assert_sql(queue, "SELECT sum(attempts), sum(total_ms) FROM latency GROUP BY phase", times);
    }
}

static void a_damaged_spec_or_policy_does_not_run(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "command: [echo, right]\nmatrix: {n: [1, 2]}\n");
    queue_sql(queue, "UPDATE job SET spec = replace(spec, 'right', 'wrong') WHERE id = 1; UPDATE policy SET json = "
                     "json || ' '");
    assert_null(queue_claim(queue));
    assert_sql(queue, "SELECT status, reason LIKE '%spec is damaged%', reason LIKE '%policy is damaged%' FROM results",
               "error|1|0 error|0|1");
}

int main(int argc, char **argv)
{
    if (argc == 2 && same_text(argv[1], "--sample"))
        stride = 9;
    const struct CMUnitTest tests[] = {
        QUEUE_TEST(a_crash_or_a_full_disk_at_any_step_leaves_the_old_store_or_the_new),
        QUEUE_TEST(what_is_counted_and_indexed_starts_from_the_jobs_of_either_older_format),
        QUEUE_TEST(a_damaged_spec_or_policy_does_not_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
