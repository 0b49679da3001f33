/* Each kind of write, with the Nth write or sync to the disk failing, for every N. */
#include "tests/unit/support/queue.h"

#include <sqlite3.h>

#include "jobs/base/units.h"
#include "store/queue/outbox.h"
#include "store/upkeep/upkeep.h"

static struct error err;

static struct {
    sqlite3_vfs vfs, *real;
    /* The database and the WAL have different methods. Each set is copied, with two of them replaced. */
    struct methods {
        sqlite3_io_methods failing;
        const sqlite3_io_methods *real;
    } methods[4];
    int countdown; /* the call that brings this to 0 fails */
    int code;
    bool fired;
} shim;

static bool fails_now(void)
{
    bool now = shim.countdown > 0 && --shim.countdown == 0;
    shim.fired |= now;
    return now;
}

static int failing_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    return fails_now() ? shim.code : ((const struct methods *)file->pMethods)->real->xWrite(file, data, size, offset);
}

/* No power is cut here, so a sync that does not fail need not be done. */
static int failing_sync(sqlite3_file *file, int flags)
{
    (void)file, (void)flags;
    return fails_now() ? SQLITE_IOERR_FSYNC : SQLITE_OK;
}

static int shim_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *out_flags)
{
    (void)vfs;
    int code = shim.real->xOpen(shim.real, name, file, flags, out_flags);
    if (code != SQLITE_OK)
        return code;
    struct methods *methods = shim.methods;
    while (methods->real && methods->real != file->pMethods)
        methods++;
    *methods = (struct methods){*file->pMethods, file->pMethods};
    methods->failing.xWrite = failing_write;
    methods->failing.xSync = failing_sync;
    file->pMethods = &methods->failing;
    return SQLITE_OK;
}

/* Every row of every table, without the times. */
static char *contents(struct queue *queue)
{
    assert_sql(queue, "PRAGMA integrity_check", "ok");
    return xstrdup(queue_sql(
        queue,
        "SELECT id, status, reason_code, attempts, owner, queue_state, run_id, unmet, unapproved, retried, rerun, "
        "cancel_code, key_index, pack_sha256 FROM job;"
        "SELECT job_id, attempt, status, stdout FROM attempts; SELECT job_id, path, sha256 FROM artifacts;"
        "SELECT job_id, kind FROM events; SELECT * FROM finding; SELECT * FROM part; SELECT * FROM need;"
        "SELECT sha256, length(content) FROM blob; SELECT job_id FROM outbox"));
}

struct scene {
    struct queue *queue;
    struct claim *claim;
    struct outcome outcome;
};

typedef bool action_fn(struct scene *scene);

/* Job 1 is finished, 2 is running, 3 needs it, 4 is held and 5 is queued. */
static void scene_open(struct scene *scene)
{
    *scene = (struct scene){.outcome = outcome_with(STATUS_SUCCEEDED)};
    assert_int_equal(queue_setup((void **)&scene->queue), 0);
    store_outbox_enable(scene->queue->store);
    queue_submit(scene->queue, "script: a\n---\nname: b\nscript: b\n---\nscript: c\nneeds: [b]\n---\nscript: "
                               "d\npolicy: reviewed\n---\nscript: e\n");
    queue_run(scene->queue, STATUS_FAILED);
    scene->claim = queue_claim(scene->queue);
    buffer_add(&scene->outcome.out.kept, "output");
    outcome_add_artifact(&scene->outcome, scene->queue->home, "streamed", 's', 65 * KIB);
    findings_add(&scene->outcome.findings, "stdout", "secret", "flagged", "a token");
}

static void scene_cleanup(struct scene *scene)
{
    claim_free(scene->claim);
    outcome_cleanup(&scene->outcome);
    queue_teardown((void **)&scene->queue);
}

/* The action is tried until it gets through. Each failure must leave no trace, and the end must be what it is
 * without failures. */
static void fail_every_write(action_fn *action)
{
    OWNED(scene) struct scene calm;
    scene_open(&calm);
    assert_ok(action(&calm), &err);
    OWNED_MEMORY char *expected = contents(calm.queue);

    static const int codes[] = {SQLITE_FULL, SQLITE_IOERR_WRITE};
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        OWNED(scene) struct scene scene;
        scene_open(&scene);
        OWNED_MEMORY char *before = contents(scene.queue);
        assert_string_not_equal(before, expected);
        int failures = 0;
        for (bool done = false; !done; failures += !done) {
            shim.code = codes[i];
            shim.countdown = failures + 1;
            shim.fired = false;
            done = action(&scene);
            shim.countdown = 0;
            assert_int_equal(done, !shim.fired);
            assert_true(done || err.kind == ERROR_TRANSIENT);
            OWNED_MEMORY char *after = contents(scene.queue);
            assert_string_equal(after, done ? expected : before);
        }
        assert_true(failures > 4);
    }
}

static bool submit(struct scene *scene)
{
    return queue_try_submit(
        scene->queue,
        "name: m\nscript: new\nkey: k\nmatrix: {n: [1, 2]}\n---\nscript: n\nneeds: [m, 1]\nstdin: \"\\e[0m\"\n", NULL,
        NULL, &err);
}

static bool claim(struct scene *scene)
{
    OWNED(claim) struct claim *taken = NULL;
    return store_claim(scene->queue->store, &(struct claim_request){.owner = "other", .idle = true}, &taken, &err);
}

static bool finish(struct scene *scene)
{
    return store_finish(scene->queue->store, scene->claim, &scene->outcome, &err);
}

static bool release(struct scene *scene)
{
    return store_release_owner(scene->queue->store, "worker", NULL, &err);
}

static bool cancel(struct scene *scene)
{
    OWNED(ids) struct ids ids = ids_range(1, 5);
    return store_cancel(scene->queue->store, &ids, NULL, &err);
}

static bool approve(struct scene *scene)
{
    OWNED(ids) struct ids ids = ids_range(4, 4);
    return store_review(scene->queue->store, &ids, true, "me", NULL, &err);
}

static bool retry(struct scene *scene)
{
    OWNED(ids) struct ids ids = ids_range(1, 1);
    OWNED(ids) struct ids copies = {0};
    return store_retry(scene->queue->store, &ids, DERIVE_RETRY, NULL, &copies, &err);
}

static void a_write_happens_whole_or_not_at_all(void **state)
{
    fail_every_write(**(action_fn ***)state);
}

static void a_store_that_could_not_be_made_is_made_next_time(void **state)
{
    struct queue *queue = *state;
    shim.code = SQLITE_FULL;
    shim.fired = true;
    for (int n = 1; shim.fired; n++) {
        OWNED_MEMORY char *home = xasprintf("%s/%d", queue->home, n);
        shim.countdown = n;
        shim.fired = false;
        store_close(store_open(home, &err));
        shim.countdown = 0;
        OWNED(store) struct store *store = store_open(home, &err);
        assert_ok(store, &err);
        assert_int_equal(strlen(store_id(store)), 12);
    }
}

static void a_failed_gc_leaves_each_job_whole_or_gone(void **state)
{
    (void)state;
    shim.code = SQLITE_FULL;
    shim.fired = true;
    for (int n = 1; shim.fired; n++) {
        OWNED(scene) struct scene scene;
        scene_open(&scene);
        assert_ok(finish(&scene) &&
                      store_outbox_done(scene.queue->store, &(struct outbox_entry){1, OUTBOX_HOOK, ""}, &err),
                  &err);
        shim.countdown = n;
        shim.fired = false;
        struct gc_report report;
        bool done = store_gc(scene.queue->store, &(struct retention){0, -1, false}, &report, &err);
        shim.countdown = 0;
        const char *rows = queue_sql(
            scene.queue, "SELECT count(*) FROM job WHERE id = 1; SELECT count(*) FROM attempt WHERE job_id = 1;"
                         "SELECT count(*) FROM part JOIN blob ON blob.id = blob_id WHERE job_id = 1; SELECT count(*) "
                         "FROM job WHERE id > 1;"
                         "PRAGMA integrity_check");
        if (done || !same_text(rows, "1 1 1 4 ok"))
            assert_string_equal(rows, "0 0 0 4 ok");
    }
}

#define EVERY_WRITE_OF(action)                                                                                    \
    ((struct CMUnitTest){#action "_happens_whole_or_not_at_all", a_write_happens_whole_or_not_at_all, NULL, NULL, \
                         &(action_fn *){action}})

int main(void)
{
    shim.real = sqlite3_vfs_find(NULL);
    shim.vfs = *shim.real;
    shim.vfs.zName = "failing";
    shim.vfs.xOpen = shim_open;
    sqlite3_vfs_register(&shim.vfs, 1);

    const struct CMUnitTest tests[] = {
        EVERY_WRITE_OF(submit),
        EVERY_WRITE_OF(claim),
        EVERY_WRITE_OF(finish),
        EVERY_WRITE_OF(release),
        EVERY_WRITE_OF(cancel),
        EVERY_WRITE_OF(approve),
        EVERY_WRITE_OF(retry),
        QUEUE_TEST(a_store_that_could_not_be_made_is_made_next_time),
        cmocka_unit_test(a_failed_gc_leaves_each_job_whole_or_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
