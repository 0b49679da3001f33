/* What rules out SQLite's WAL-reset bug: no other connection can write while one of ours checkpoints. */
#include "tests/unit/support/queue.h"

#include <sys/stat.h>

#include "jobs/base/clock.h"
#include "store/connection/checkpoint.h"
#include "store/upkeep/upkeep.h"

static struct error err;

/* In WAL mode only a checkpoint writes to the database file. At each such write, a rival tries for the write lock. */
static struct {
    ssize_t (*write)(int, const void *, size_t, off_t);
    ino_t database;
    sqlite3 *rival;
    _Atomic int excluded, admitted;
} watch;

static ssize_t watched_write(int fd, const void *data, size_t size, off_t offset)
{
    struct stat file;
    if (fstat(fd, &file) == 0 && file.st_ino == watch.database) {
        bool admitted = sqlite3_exec(watch.rival, "BEGIN IMMEDIATE; ROLLBACK", NULL, NULL, NULL) != SQLITE_BUSY;
        watch.admitted += admitted;
        watch.excluded += !admitted;
    }
    return watch.write(fd, data, size, offset);
}

static void start_watching(struct store *store)
{
    struct stat file;
    assert_int_equal(stat(store->path, &file), 0);
    watch.database = file.st_ino;
    watch.excluded = watch.admitted = 0;
    assert_int_equal(sqlite3_open(store->path, &watch.rival), SQLITE_OK);
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    const char *call = vfs->xGetSystemCall(vfs, "pwrite64") ? "pwrite64" : "pwrite";
    watch.write = (__typeof__(watch.write))vfs->xGetSystemCall(vfs, call);
    vfs->xSetSystemCall(vfs, call, (sqlite3_syscall_ptr)watched_write);
}

static void stop_watching(void)
{
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    vfs->xSetSystemCall(vfs, NULL, NULL);
    sqlite3_close(watch.rival);
}

static void an_automatic_checkpoint_excludes_writers(void **state)
{
    struct queue *queue = *state;
    start_watching(queue->store);
    bool written = db_exec(queue->store->db, "CREATE TABLE filler AS SELECT zeroblob(5000000)", &err);
    stop_watching();
    assert_ok(written, &err);
    assert_true(watch.excluded > 1000);
    assert_int_equal(watch.admitted, 0);
}

static void the_checkpoint_of_gc_excludes_writers(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "command: [true]\n");
    queue_run(queue, STATUS_SUCCEEDED);
    start_watching(queue->store);
    bool collected = store_gc(queue->store, &(struct retention){.older_than_ms = -1}, &(struct gc_report){0}, &err);
    stop_watching();
    assert_ok(collected, &err);
    assert_true(watch.excluded > 0);
    assert_int_equal(watch.admitted, 0);
}

static void *shrink(void *store)
{
    checkpoint_and_shrink(store);
    return NULL;
}

/* SQLite's TRUNCATE mode, with a time limit of 300 ms, would checkpoint beside this writer. */
static void the_checkpoint_of_gc_outwaits_a_slow_writer(void **state)
{
    struct queue *queue = *state;
    OWNED(connection) sqlite3 *writer = db_connect(queue->store->path, SQLITE_OPEN_READWRITE, &err);
    assert_ok(db_exec(writer, "BEGIN IMMEDIATE", &err), &err);
    start_watching(queue->store);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, shrink, queue->store), 0);
    clock_sleep_ms(600);
    const int while_it_wrote = watch.excluded + watch.admitted;
    assert_ok(db_exec(writer, "ROLLBACK", &err), &err);
    pthread_join(thread, NULL);
    stop_watching();
    assert_int_equal(while_it_wrote, 0);
    assert_true(watch.excluded > 0);
}

static void a_connection_that_closes_beside_another_makes_no_checkpoint(void **state)
{
    struct queue *queue = *state;
    struct store *second = store_open(queue->home, &err);
    assert_ok(second, &err);
    queue_submit(queue, "command: [true]\n");
    start_watching(queue->store);
    store_close(second);
    stop_watching();
    assert_int_equal(watch.excluded + watch.admitted, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        QUEUE_TEST(an_automatic_checkpoint_excludes_writers),
        QUEUE_TEST(the_checkpoint_of_gc_excludes_writers),
        QUEUE_TEST(the_checkpoint_of_gc_outwaits_a_slow_writer),
        QUEUE_TEST(a_connection_that_closes_beside_another_makes_no_checkpoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
