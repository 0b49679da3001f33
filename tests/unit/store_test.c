/* The store as a file: its versions, its upkeep, and what a query may see of it. */
#include "tests/unit/support/queue.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/embedded.h"
#include "jobs/base/units.h"
#include "store/connection/migrate.h"
#include "store/connection/read_only.h"
#include "store/queue/outbox.h"
#include "store/results/query.h"
#include "store/results/results.h"
#include "store/upkeep/upkeep.h"

#define JOB "command: [true]\n"

MIGRATIONS(EMBEDDED)

static struct error err;

static struct digest file_digest(const struct queue *queue, const char *name)
{
    OWNED_MEMORY char *path = path_join(queue->home, name);
    OWNED(buffer) struct buffer content = {0};
    assert_ok(file_read(path, GIB, &content, &err), &err);
    return digest_of(content.data, content.size);
}

static int64_t file_size(const struct queue *queue, const char *name)
{
    OWNED_MEMORY char *path = path_join(queue->home, name);
    struct stat file;
    return stat(path, &file) == 0 ? file.st_size : 0;
}

static struct store *open_with_next(struct queue *queue, const char *one, const char *two)
{
#define X(name) embedded_##name,
    const char *migrations[] = {MIGRATIONS(X) one, two};
#undef X
    store_close(TAKE(queue->store));
    return store_open_with(queue->home, migrations, COUNT_OF(migrations), &err);
}

static void migrations_apply_once_and_all_together(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB);
    long version = strtol(queue_sql(queue, "PRAGMA user_version"), NULL, 10);
    const char *add = "ALTER TABLE job ADD COLUMN extra";
    assert_null(open_with_next(queue, add, "not SQL"));
    assert_int_equal(strtol(queue_sql(queue, "PRAGMA user_version"), NULL, 10), version);
    for (int round = 0; round < 2; round++)
        assert_ok(queue->store = open_with_next(queue, add, "UPDATE job SET extra = coalesce(extra, 0) + 1"), &err);
    assert_sql(queue, "SELECT id, extra FROM job", "1|1");
    assert_int_equal(strtol(queue_sql(queue, "PRAGMA user_version"), NULL, 10), version + 2);
}

static void a_newer_store_is_refused_untouched(void **state)
{
    struct queue *queue = *state;
    /* With its last commit still in the WAL, as after a crash. */
    struct store *newer = open_with_next(queue, "CREATE TABLE a (b)", "CREATE TABLE c (d)");
    sqlite3_db_config(newer->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    store_close(newer);
    struct digest database = file_digest(queue, "sandbatch.db"), wal = file_digest(queue, "sandbatch.db-wal");
    assert_null(store_open(queue->home, &err));
    assert_contains(err.message, "newer sandbatch");
    assert_string_equal(file_digest(queue, "sandbatch.db").hex, database.hex);
    assert_string_equal(file_digest(queue, "sandbatch.db-wal").hex, wal.hex);
}

static void another_programs_file_is_refused_untouched(void **state)
{
    struct queue *queue = *state;
    store_close(TAKE(queue->store));
    for (int is_database = 0; is_database < 2; is_database++) {
        const char *text = is_database ? "" : "These are somebody's notes, and not a database.\n";
        scratch_write(queue->home, "sandbatch.db", text, strlen(text));
        if (is_database)
            queue_sql(queue, "CREATE TABLE theirs (x)");
        struct digest before = file_digest(queue, "sandbatch.db");
        assert_null(store_open(queue->home, &err));
        assert_contains(err.message, is_database ? "another program's" : "damaged");
        assert_string_equal(file_digest(queue, "sandbatch.db").hex, before.hex);
    }
}

static void commits_are_durable_and_the_wal_stays_small(void **state)
{
    struct queue *queue = *state;
    OWNED(prepared) sqlite3_stmt *level = NULL;
    sqlite3_prepare_v2(queue->store->db, "PRAGMA synchronous", -1, &level, NULL);
    sqlite3_step(level);
    assert_int_equal(sqlite3_column_int(level, 0), 2);
    sqlite3_reset(level);
    assert_sql(queue, "PRAGMA journal_mode", "wal");
    for (int i = 0; i < 150; i++) {
        queue_submit(queue, JOB);
        queue_run(queue, STATUS_SUCCEEDED);
    }
    assert_in_range(file_size(queue, "sandbatch.db-wal"), 1, 5 * MIB);
}

static void run_with_artifact(struct queue *queue, char filler, size_t size)
{
    OWNED(claim) struct claim *claim = queue_claim(queue);
    OWNED(outcome) struct outcome outcome = outcome_with(STATUS_SUCCEEDED);
    outcome_add_artifact(&outcome, queue->home, "file", filler, size);
    assert_ok(store_finish(queue->store, claim, &outcome, &err), &err);
}

static struct gc_report collect(struct queue *queue, int64_t older_than_ms, int64_t keep)
{
    struct gc_report report;
    assert_ok(store_gc(queue->store, &(struct retention){older_than_ms, keep, false}, &report, &err), &err);
    return report;
}

static void gc_goes_by_age_and_count_and_never_reuses_an_id(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB "matrix: {n: [1, 2, 3, 4, 5]}\n");
    for (int i = 0; i < 5; i++)
        queue_run(queue, STATUS_SUCCEEDED);
    queue_sql(queue, "UPDATE job SET finished_ms = 1 WHERE id = 4");
    assert_int_equal(collect(queue, DAY_MS, -1).jobs, 1);
    assert_int_equal(collect(queue, -1, 2).jobs, 2);
    assert_sql(queue, "SELECT id FROM results", "3 5");
    collect(queue, -1, 0);
    assert_sql(queue, "SELECT count(*) FROM events UNION ALL SELECT count(*) FROM attempts", "0 0");
    assert_int_equal(queue_submit(queue, JOB), 6);
}

static void gc_gives_space_back_and_keeps_shared_content(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB "matrix: {n: [1, 2, 3, 4]}\n");
    run_with_artifact(queue, 'a', 6 * MIB);
    run_with_artifact(queue, 'b', 9 * MIB);
    run_with_artifact(queue, 'c', 9 * MIB);
    run_with_artifact(queue, 'c', 9 * MIB);
    assert_in_range(collect(queue, -1, 1).freed_bytes, 15 * MIB, 16 * MIB);
    assert_in_range(file_size(queue, "sandbatch.db") + file_size(queue, "sandbatch.db-wal"), 1, MIB);

    OWNED(stored_artifacts) struct stored_artifacts list = {0};
    OWNED(buffer) struct buffer content = {0};
    assert_ok(store_artifacts(queue->store, 4, 0, &list, &err), &err);
    assert_ok(store_stream_artifact(queue->store, &list.items[0], sink_to_buffer, &content, &err), &err);
    assert_int_equal(content.size, 9 * MIB);
}

static void gc_keeps_what_unfinished_work_relies_on(void **state)
{
    struct queue *queue = *state;
    const char *keyed = JOB "key: k\nmatrix: {n: [1, 2]}\n";
    queue_submit(queue, "name: a\n" JOB "---\n" JOB "needs: [a]\npriority: -1\n");
    queue_submit(queue, keyed);
    queue_run(queue, STATUS_SUCCEEDED);
    queue_run(queue, STATUS_SUCCEEDED);
    assert_int_equal(collect(queue, 0, 0).jobs, 0);

    store_outbox_enable(queue->store);
    queue_run(queue, STATUS_SUCCEEDED);
    collect(queue, 0, 0);
    assert_sql(queue, "SELECT id FROM results", "1 2 4");
    assert_int_equal(queue_submit(queue, keyed), 5);
}

static void damaged_content_is_noticed_and_a_submission_mends_it(void **state)
{
    struct queue *queue = *state;
    static const char *const damages[] = {
        "UPDATE blob SET content = zeroblob(size)",
        "UPDATE blob SET content = substr(content, 2)",
        "UPDATE blob SET content = NULL",
        "UPDATE blob SET size = size - 512",
        "UPDATE blob SET size = 1 << 30",
        "DELETE FROM blob",
        "DELETE FROM part",
        "INSERT INTO part SELECT job_id, 1, blob_id FROM part",
    };
    for (size_t i = 0; i < 2 * COUNT_OF(damages); i++) {
        queue_submit(queue, "script: print(1)\n");
        if (i % 2 == 0)
            queue_sql(queue, damages[i / 2]);
        OWNED(claim) struct claim *claim = queue_claim(queue);
        assert_int_equal(store_open_pack(queue->store, claim, &err), i % 2);
        assert_true(i % 2 || err.code == CODE_DAMAGED);
    }
}

static void a_database_that_was_cut_or_lost_is_refused(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB);
    run_with_artifact(queue, 'a', 9 * MIB);
    store_close(TAKE(queue->store));
    OWNED_MEMORY char *path = path_join(queue->home, "sandbatch.db");
    const int64_t whole = file_size(queue, "sandbatch.db"), sizes[] = {whole - 1, whole - 4096, 4096, 100, 1, 0, -1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_int_equal(sizes[i] < 0 ? unlink(path) : truncate(path, sizes[i]), 0);
        assert_null(store_open_to_read(queue->home, &err));
        assert_null(store_open(queue->home, &err));
        assert_int_equal(err.code, CODE_DAMAGED);
        assert_contains(err.message, "sandbatch backup");
        assert_int_equal(file_size(queue, "sandbatch.db"), max64(sizes[i], 0));
    }
    queue_sql(queue, "VACUUM"); /* a valid database with nothing in it */
    assert_null(store_open(queue->home, &err));
    assert_contains(err.message, "blobs/ holds its content");
}

static void a_reader_without_locks_notices_a_writer(void **state)
{
    struct queue *queue = *state;
    store_close(TAKE(queue->store));
    queue_sql(queue, "SELECT * FROM results"); /* like the stock shell, this removes -wal and -shm */
    OWNED_MEMORY char *path = path_join(queue->home, "sandbatch.db");
    OWNED_MEMORY char *uri = read_only_uri(path, &err);
    OWNED(connection) sqlite3 *reader = db_connect(uri, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, &err);
    OWNED(prepared) sqlite3_stmt *statement = NULL;
    assert_int_equal(sqlite3_prepare_v2(reader, "SELECT name FROM sqlite_schema", -1, &statement, NULL), SQLITE_OK);
    struct cursor rows = db_bind(statement, NULL, &err);
    assert_true(cursor_next(&rows));
    queue_sql(queue, "INSERT INTO policy (json) VALUES (zeroblob(10000))");
    assert_false(cursor_next(&rows));
    assert_contains(err.message, "changed while it was read");
}

static bool add_cells(void *answer, const struct row *row, struct error *unused)
{
    (void)unused;
    for (size_t i = 0; i < row->count; i++) {
        const struct datum *cell = &row->cells[i];
        buffer_add(answer, i ? "|" : ((struct buffer *)answer)->size ? " " : "");
        if (cell->type == DATUM_INTEGER || cell->type == DATUM_REAL)
            buffer_printf(answer, "%g", (double)cell->integer + cell->real);
        else
            buffer_add(answer, cell->data ? cell->data : "NULL");
    }
    return true;
}

static void stats_give_nearest_rank_percentiles(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "name: a\n" JOB "matrix: {x: [1, 2, 3, 4], y: [1, 2, 3, 4, 5]}\n---\nname: a\n" JOB
                        "---\nname: b\n" JOB);
    for (int i = 0; i < 20; i++)
        queue_run(queue, i < 5 ? STATUS_OOM : STATUS_SUCCEEDED);
    queue_sql(queue, "UPDATE attempt SET run_ms = 210 - job_id * 10");
    OWNED(buffer) struct buffer answer = {0};
    assert_ok(store_stats(queue->store, &(struct job_filter){0}, add_cells, &answer, &err), &err);
    assert_string_equal(answer.data, "a|21|15|5|0|1|0.25|100|190|0|NULL|NULL|NULL|NULL|NULL "
                                     "b|1|0|0|0|1|NULL|NULL|NULL|0|NULL|NULL|NULL|NULL|NULL");
}

/* The rows, then "..." if there were more; or the error. */
static const char *ask(struct queue *queue, struct query query)
{
    OWNED(query_result) struct query_result result = {0};
    buffer_cleanup(&queue->answer);
    queue->answer = (struct buffer){0};
    if (!store_query(queue->store, &query, add_cells, &queue->answer, &result, &err)) {
        assert_int_equal(err.kind, ERROR_INVALID);
        buffer_printf(&queue->answer, "refused: %s", err.message);
    }
    buffer_add(&queue->answer, result.truncated ? "..." : "");
    return buffer_text(&queue->answer);
}

static void a_scoped_query_sees_only_its_scope(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "name: theirs\n" JOB);
    assert_ok(
        queue_try_submit(queue, "name: mine\nlabels: {a: b}\n" JOB, &(struct submit_options){.scope = "s"}, NULL, &err),
        &err);
    run_with_artifact(queue, 'a', 1);
    run_with_artifact(queue, 'b', 1);
    static const char *const answers[][2] = {
        {"SELECT name FROM results", "mine"},
        {"SELECT content FROM artifacts", "b"},
        {"SELECT job_id FROM attempts UNION SELECT job_id FROM events UNION SELECT job_id FROM findings", "2"},
        {"SELECT value FROM results, json_each(labels)", "b"},
        {"SELECT 1 FROM results WHERE id = 1 AND json_extract('{}', name)", ""},
    };
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        assert_string_equal(ask(queue, (struct query){.sql = answers[i][0], .scope = "s"}), answers[i][1]);
    assert_string_equal(ask(queue, (struct query){.sql = answers[0][0], .scope = ""}), "theirs");

    static const char *const refused[] = {
        "SELECT name FROM job",
        "SELECT name FROM main.results",
        "WITH results AS (SELECT name FROM job) SELECT * FROM results",
        "SELECT count(*) FROM dbstat",
        "SELECT * FROM sqlite_master",
        "SELECT count(*) FROM sqlite_sequence",
        "SELECT * FROM pragma_page_count",
        "PRAGMA page_count",
        "DROP VIEW results",
        "SELECT 1; SELECT name FROM job",
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        if (!starts_with(ask(queue, (struct query){.sql = refused[i], .scope = "s"}), "refused"))
            fail_msg("%s gave %s", refused[i], queue->answer.data);
    }
}

static void a_query_is_bounded_in_rows_bytes_and_time(void **state)
{
    struct queue *queue = *state;
#define COUNTING "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
    assert_string_equal(ask(queue, (struct query){.sql = COUNTING "SELECT i FROM n", .max_rows = 2}), "1 2...");
    assert_string_equal(ask(queue, (struct query){.sql = COUNTING "SELECT i FROM n LIMIT 2", .max_rows = 2}), "1 2");
    assert_string_equal(ask(queue, (struct query){.sql = COUNTING "SELECT i FROM n", .max_bytes = 1}), "1...");
    assert_contains(ask(queue, (struct query){.sql = COUNTING "SELECT max(i) FROM n", .timeout_ms = 20}),
                    "more than 20ms");
    assert_contains(ask(queue, (struct query){.sql = "SELECT randomblob(500000000)", .max_bytes = KIB}), "too large");
    assert_true(
        ends_with(ask(queue, (struct query){.sql = COUNTING "SELECT printf('%1000d', i) FROM n LIMIT 9000"}), " 9000"));
    assert_int_equal(queue->answer.size, 9000 * 1001 - 1);
    assert_contains(ask(queue, (struct query){.sql = "SELECT randomblob(9000000)", .max_heap_bytes = 8 * MIB}),
                    "more than 8M of memory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        QUEUE_TEST(migrations_apply_once_and_all_together),
        QUEUE_TEST(a_newer_store_is_refused_untouched),
        QUEUE_TEST(another_programs_file_is_refused_untouched),
        QUEUE_TEST(commits_are_durable_and_the_wal_stays_small),
        QUEUE_TEST(gc_goes_by_age_and_count_and_never_reuses_an_id),
        QUEUE_TEST(gc_gives_space_back_and_keeps_shared_content),
        QUEUE_TEST(gc_keeps_what_unfinished_work_relies_on),
        QUEUE_TEST(damaged_content_is_noticed_and_a_submission_mends_it),
        QUEUE_TEST(a_database_that_was_cut_or_lost_is_refused),
        QUEUE_TEST(a_reader_without_locks_notices_a_writer),
        QUEUE_TEST(stats_give_nearest_rank_percentiles),
        QUEUE_TEST(a_scoped_query_sees_only_its_scope),
        QUEUE_TEST(a_query_is_bounded_in_rows_bytes_and_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
