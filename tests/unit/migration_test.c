/* A store of each older format on its way to today's, interrupted at every step. */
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
EMBEDDED(003_tokens_and_counts_sql)

static struct error err;
static int stride = 1; /* odd, so that crashes and full disks still take turns */

static const char *const older[] = {embedded_001_initial_sql, embedded_002_state_and_delivery_sql,
                                    embedded_003_tokens_and_counts_sql};

/* Leaves a closed store of that format. No release wrote format 2, so that one is made from format 1. */
static void restore_fixture(struct queue *queue, size_t format)
{
    const char *fixture = format == 3 ? FIXTURES "/store-1.1.0.db.gz" : FIXTURES "/store-1.0.0.db.gz";
    store_close(TAKE(queue->store));
    assert_ok(folder_empty(queue->home, &err), &err);
    OWNED_MEMORY char *path = path_join(queue->home, DATABASE_FILE);
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct archive *gzip = archive_read_new();
    struct archive_entry *entry;
    archive_read_support_filter_gzip(gzip);
    archive_read_support_format_raw(gzip);
    assert_int_equal(archive_read_open_filename(gzip, fixture, 4096), ARCHIVE_OK);
    assert_int_equal(archive_read_next_header(gzip, &entry), ARCHIVE_OK);
    assert_int_equal(archive_read_data_into_fd(gzip, fd), ARCHIVE_OK);
    archive_read_free(gzip);
    fd_cleanup(&fd);
    if (format == 2)
        store_close(store_open_with(queue->home, older, format, &err));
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

static void interrupt_each_step(struct queue *queue, size_t format)
{
    restore_fixture(queue, format);
    OWNED_MEMORY char *old = everything(queue);
    assert_ok(queue->store = store_open(queue->home, &err), &err);
    OWNED_MEMORY char *new = everything(queue);
    assert_int_equal(*old, '0' + format);
    assert_int_equal(*new, '1' + COUNT_OF(older));

    int left_old = 0, left_new = 0;
    for (int round = 0, tried = 1, interrupted = true; interrupted; round += stride, tried++) {
        restore_fixture(queue, format);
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

static void a_crash_or_a_full_disk_at_any_step_leaves_the_old_store_or_the_new(void **state)
{
    for (size_t format = 1; format <= COUNT_OF(older); format++)
        interrupt_each_step(*state, format);
}

static void what_is_counted_and_indexed_starts_from_the_jobs_of_either_older_format(void **state)
{
    struct queue *queue = *state;
    for (size_t format = 1; format <= 2; format++) {
        restore_fixture(queue, format);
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

/* Leaves an empty store of format 3, closed. */
static void make_format_3(struct queue *queue)
{
    store_close(TAKE(queue->store));
    assert_ok(folder_empty(queue->home, &err), &err);
    store_close(store_open_with(queue->home, older, COUNT_OF(older), &err));
}

static void older_jobs_get_the_runs_and_reuse_groups_that_can_be_told(void **state)
{
    struct queue *queue = *state;
    make_format_3(queue);
    queue_sql(
        queue,
        "INSERT INTO job (name, scope, status, id, submitted_ms, token, isolation, group_id, parent_id, replay_of, "
        "schedule, scheduled_ms) SELECT 'job', '', 'failed', * FROM (VALUES"
        "(1, 100, '', 'fresh', NULL, NULL, NULL, NULL, NULL),"  /* a set-up */
        "(2, 100, '', 'shared', NULL, NULL, NULL, NULL, NULL)," /* a matrix of two */
        "(3, 100, '', 'shared', 2, NULL, NULL, NULL, NULL),"
        "(4, 100, 'ada', 'shared', -7, NULL, NULL, NULL, NULL)," /* a token's, at the same time */
        "(5, 200, '', 'shared', NULL, 3, NULL, NULL, NULL),"     /* a retry, and one of that */
        "(6, 300, '', 'shared', NULL, 5, NULL, NULL, NULL),"
        "(7, 400, '', 'fresh', NULL, 2, 2, NULL, NULL)," /* a replay, and its retry */
        "(8, 500, '', 'fresh', NULL, 7, 2, NULL, NULL),"
        "(9, 600, '', 'fresh', NULL, NULL, NULL, 'nightly', 10)," /* two firings that caught up */
        "(10, 600, '', 'fresh', NULL, NULL, NULL, 'nightly', 20),"
        "(12, 700, '', 'fresh', NULL, 11, NULL, NULL, NULL));" /* gc has removed its original */
        "INSERT INTO setup (job_id, key) VALUES (1, 'k');"
        "INSERT INTO need VALUES (2, '', 1), (9, 'first', 2)");
    assert_ok(queue->store = store_open(queue->home, &err), &err);
    assert_sql(queue, "SELECT run_id FROM job ORDER BY id", "NULL 1 1 2 1 1 3 3 4 5 6");
    assert_sql(queue, "SELECT token, submitted_ms, schedule, scheduled_ms FROM run ORDER BY id",
               "|100|NULL|NULL ada|100|NULL|NULL |400|NULL|NULL |600|nightly|10 |600|nightly|20 |700|NULL|NULL");
    assert_sql(queue, "SELECT id FROM results WHERE NOT latest ORDER BY id", "3 5 7");
    assert_sql(queue, "SELECT status, jobs, failed FROM runs WHERE id = 1", "failed|2|2");
    assert_sql(queue, "SELECT id, reuse_kind, reuse_key FROM job WHERE reuse_kind ORDER BY id",
               "2|1|job 2 3|1|job 2 4|2|token 7 5|1|job 2 6|1|job 2");
    assert_sql(queue, "SELECT job_id, kind FROM need; SELECT job_id, setup_id FROM job_setups", "2|setup 9|job 2|1");
    queue_submit(queue, "command: [true]\n");
    assert_sql(queue, "SELECT run_id FROM job WHERE id = 13", "7");
}

static void older_jobs_keep_their_place_in_the_queue(void **state)
{
    struct queue *queue = *state;
    make_format_3(queue);
    queue_sql(queue, "INSERT INTO job (name, scope, submitted_ms, status, reason_code, ready, due_ms, owner) "
                     "SELECT 'job', '', 1, * FROM (VALUES ('held', 'awaiting_approval', 0, NULL, NULL),"
                     "('queued', 'waiting_for_needs', 0, NULL, NULL), ('queued', 'waiting_for_overlap', 0, NULL, NULL),"
                     "('queued', 'waiting_to_retry', 0, 5, NULL), ('queued', 'waiting_for_worker', 1, NULL, NULL),"
                     "('queued', 'waiting_for_worker', 0, NULL, 'dead'), ('running', NULL, 0, NULL, 'dead'),"
                     "('failed', 'exit_code', 0, NULL, NULL))");
    assert_ok(queue->store = store_open(queue->home, &err), &err);
    assert_sql(queue, "SELECT queue_state FROM job ORDER BY id",
               "held needs overlap backoff ready gathering running ended");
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
        stride = 27;
    const struct CMUnitTest tests[] = {
        QUEUE_TEST(a_crash_or_a_full_disk_at_any_step_leaves_the_old_store_or_the_new),
        QUEUE_TEST(what_is_counted_and_indexed_starts_from_the_jobs_of_either_older_format),
        QUEUE_TEST(older_jobs_get_the_runs_and_reuse_groups_that_can_be_told),
        QUEUE_TEST(older_jobs_keep_their_place_in_the_queue),
        QUEUE_TEST(a_damaged_spec_or_policy_does_not_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
