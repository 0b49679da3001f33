/* needs, from, key, approval and retry, as the store keeps them. */
#include "tests/unit/support/queue.h"

#include "jobs/base/units.h"

#define JOB "command: [true]\n"
#define CHAIN "name: c\n" JOB "needs: [b]\n---\nname: b\n" JOB "needs: [a]\n---\nname: a\n" JOB
#define STATUSES "SELECT status FROM results ORDER BY id"

static struct error err;

static void a_job_waits_for_every_job_of_a_matrix_that_it_needs(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "name: sum\n" JOB "needs: [part]\n---\nname: part\n" JOB "matrix: {n: [1, 2]}\n");
    assert_sql(queue, "SELECT reason FROM results WHERE id = 1", "waiting for the jobs that it needs: part");
    OWNED(claim) struct claim *first = queue_claim(queue);
    OWNED(claim) struct claim *second = queue_claim(queue);
    OWNED(outcome) struct outcome outcome = outcome_with(STATUS_SUCCEEDED);
    assert_ok(store_finish(queue->store, first, &outcome, &err), &err);
    assert_null(queue_claim(queue));
    assert_ok(store_finish(queue->store, second, &outcome, &err), &err);
    OWNED(claim) struct claim *sum = queue_claim(queue);
    assert_int_equal(sum->job_id, 1);
}

static void a_failure_skips_everything_that_depends_on_it(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, CHAIN);
    assert_int_equal(queue_run(queue, STATUS_TIMEOUT), 3);
    queue_submit(queue, JOB "needs: [1]\n");
    assert_sql(queue, "SELECT status, reason_code FROM results WHERE id <> 3",
               "skipped|need_failed skipped|need_failed skipped|need_failed");
    assert_sql(queue, "SELECT reason FROM results WHERE id = 2",
               "it needs job 3 (a), which ended with the status timeout");
}

static void a_long_chain_is_skipped_whole(void **state)
{
    struct queue *queue = *state;
    OWNED(buffer) struct buffer manifest = {0};
    buffer_add(&manifest, "name: j0\n" JOB);
    for (int i = 1; i < 2000; i++)
        buffer_printf(&manifest, "---\nname: j%d\n" JOB "needs: [j%d]\n", i, i - 1);
    queue_submit(queue, manifest.data);
    queue_run(queue, STATUS_FAILED);
    assert_sql(queue, "SELECT count(*) FROM results WHERE status = 'skipped'", "1999");
}

static void needs_reach_only_earlier_jobs_of_the_same_scope(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB);
    queue_run(queue, STATUS_SUCCEEDED);
    assert_false(queue_try_submit(queue, JOB "---\n" JOB "needs: [1]\n", &(struct submit_options){.scope = "other"},
                                  NULL, &err));
    assert_int_equal(err.kind, ERROR_INVALID);
    assert_false(queue_try_submit(queue, JOB "needs: [2]\n", NULL, NULL, &err));
    assert_sql(queue, "SELECT count(*) FROM results", "1");
    queue_submit(queue, JOB "needs: [1]\n");
    assert_int_equal(queue_run(queue, STATUS_SUCCEEDED), 2);
}

static void the_same_key_gives_the_same_jobs(void **state)
{
    struct queue *queue = *state;
#define KEYED JOB "key: k\nmatrix: {n: [1, 2]}\n"
    assert_int_equal(queue_submit(queue, KEYED), 1);
    queue_run(queue, STATUS_FAILED);
    OWNED(ids) struct ids ids = {0};
    assert_ok(queue_try_submit(queue, KEYED "---\n" KEYED, NULL, &ids, &err), &err);
    assert_int_equal(ids.count, 4);
    assert_memory_equal(ids.items, ((int64_t[]){1, 2, 1, 2}), sizeof(int64_t[4]));
    assert_ok(queue_try_submit(queue, KEYED, &(struct submit_options){.scope = "other"}, NULL, &err), &err);
    assert_sql(queue, "SELECT scope FROM results", "NULL NULL other other");
}

static void the_same_key_with_other_content_is_refused_with_what_differs(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, KEYED);
#define FILES JOB "key: files\ninputs: [{as: same.txt, text: a}, {as: other.txt, text: "
    queue_submit(queue, FILES "b}]\n");
    static const char *const others[][2] = {
        {KEYED "env: {A: b}\nlimits: {timeout: 7s}\n", "job 1 differs in limits.timeout, env.A;"},
        {KEYED "stdin: text\n", "job 1 differs in stdin;"},
        {JOB "key: k\nmatrix: {n: [1, 3]}\n", "job 2 differs in matrix.n;"},
        {JOB "key: k\nmatrix: {n: [1]}\n", "its number of jobs was 2, and is now 1;"},
        {JOB "key: k\nmatrix: {n: [1, 2, 3, 4]}\n", "its number of jobs was 2, and is now 4;"},
        {FILES "c}]\n", "job 3 differs in the file in/other.txt;"},
        {KEYED "labels: {a: x, b: x, c: x, d: x, e: x, f: x, g: x, h: x, i: x, j: x}\n", "labels.h and 2 more;"},
        {JOB "key: new\n---\ncommand: [other]\nkey: new\n", "an earlier job of this submission differs in command;"},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_false(queue_try_submit(queue, others[i][0], NULL, NULL, &err));
        assert_contains(err.message, "different content");
        assert_contains(err.message, others[i][1]);
    }
    assert_sql(queue, "SELECT count(*) FROM results", "3");
}

static void a_matrix_shares_its_content(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "script: print(1)\nmatrix: {n: [1, 2, 3]}\n");
    assert_sql(queue, "SELECT (SELECT count(*) FROM blob), (SELECT count(*) FROM policy), count(*) FROM part", "1|1|3");
}

static void gathering_comes_after_needs_and_before_approval(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "name: a\n" JOB "---\n" JOB "policy: reviewed\ninputs: [{from: a}]\n");
    OWNED(claim) struct claim *source = queue_claim(queue);
    OWNED(outcome) struct outcome outcome = outcome_with(STATUS_SUCCEEDED);
    outcome_add_artifact(&outcome, queue->home, "large", 'l', 8 * MIB + 1);
    outcome_add_artifact(&outcome, queue->home, "medium", 'm', 8 * MIB);
    assert_ok(store_finish(queue->store, source, &outcome, &err), &err);
    assert_sql(queue, "SELECT path, length(content) FROM artifacts ORDER BY path", "large|NULL medium|8388608");

    OWNED(claim) struct claim *claim = queue_claim(queue);
    assert_int_equal(claim->kind, CLAIM_GATHER);
    assert_null(queue_claim(queue));
    assert_sql(queue, STATUSES, "succeeded queued");
    OWNED(needed_jobs) struct needed_jobs needed = {0};
    assert_ok(store_needed_jobs(queue->store, claim, "a", &needed, &err), &err);
    assert_int_equal(needed.items[0].artifact_count, 2);
    for (size_t i = 0; i < 2; i++) {
        OWNED(buffer) struct buffer content = {0};
        assert_ok(blob_stream(&needed.items[0].artifacts[i].blob, sink_to_buffer, &content, &err), &err);
        assert_string_equal(digest_of(content.data, content.size).hex, outcome.artifacts[i].blob.sha256.hex);
    }

    struct pack pack = {.parts = {outcome.artifacts[1].blob}, .part_count = 1};
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    assert_ok(pack_stream(&pack, sink_to_sha256, &sha256, &err), &err);
    pack.sha256 = digest_finish(&sha256);
    assert_ok(store_gathered(queue->store, claim, claim->spec, &pack, NULL, &err), &err);
    OWNED_MEMORY char *expected = xasprintf("held|%s|0", pack.sha256.hex);
    assert_sql(queue, "SELECT status, pack_sha256, attempts FROM results WHERE id = 2", expected);
    OWNED(ids) struct ids held = ids_range(2, 2);
    assert_ok(store_review(queue->store, &held, true, "me", NULL, &err), &err);
    OWNED(claim) struct claim *run = queue_claim(queue);
    assert_int_equal(run->attempt, 1);
    assert_ok(store_open_pack(queue->store, run, &err), &err);
    assert_int_equal(run->pack.parts[0].size_bytes, 8 * MIB);
}

static void failed_gathering_ends_the_job_without_an_attempt(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB "policy: online\ninputs: [{url: 'https://example.org/a.json'}]\n");
    queue_run(queue, STATUS_ERROR);
    assert_sql(queue, "SELECT status, attempts, (SELECT count(*) FROM attempts) FROM results", "error|0|0");
}

static void a_review_is_recorded_and_a_retry_asks_again(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB "policy: reviewed\nmatrix: {n: [1, 2]}\n");
    assert_null(queue_claim(queue));
    OWNED(ids) struct ids first = ids_range(1, 1);
    OWNED(ids) struct ids second = ids_range(2, 2);
    OWNED(ids) struct ids both = ids_range(1, 2);
    assert_ok(store_review(queue->store, &first, true, "ann", "looks fine", &err), &err);
    assert_false(store_review(queue->store, &both, true, "ann", NULL, &err));
    assert_ok(store_review(queue->store, &second, false, "bob", "no", &err), &err);
    assert_sql(queue, "SELECT detail FROM events WHERE kind IN ('approved', 'rejected')",
               "approved by ann: looks fine rejected by bob: no");
    queue_run(queue, STATUS_SUCCEEDED);

    OWNED(ids) struct ids copies = {0};
    assert_ok(store_retry(queue->store, &both, DERIVE_RETRY, NULL, &copies, &err), &err);
    assert_sql(queue, "SELECT status, parent_id FROM results", "succeeded|NULL rejected|NULL held|1 held|2");
}

static void a_retried_pipeline_waits_for_the_retries(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, CHAIN);
    OWNED(ids) struct ids ids = ids_range(3, 3);
    OWNED(ids) struct ids copies = {0};
    assert_false(store_retry(queue->store, &ids, DERIVE_RETRY, NULL, &copies, &err));
    assert_contains(err.message, "still queued");
    queue_run(queue, STATUS_FAILED);
    assert_ok(store_retry(queue->store, &ids, DERIVE_RETRY, NULL, &copies, &err), &err);
    ids.items[0] = queue_run(queue, STATUS_FAILED);

    assert_ok(store_add_skipped(queue->store, &ids, &err), &err);
    ids_sort(&ids);
    assert_ok(store_retry(queue->store, &ids, DERIVE_RETRY, NULL, &copies, &err), &err);
    for (int64_t id = 7; id >= 5; id--)
        assert_int_equal(queue_run(queue, STATUS_SUCCEEDED), id);
    assert_sql(queue, "SELECT name, parent_id FROM results WHERE id > 3", "a|3 c|1 b|2 a|4");
}

static void a_firing_waits_for_the_earlier_one_whatever_its_outcome(void **state)
{
    struct queue *queue = *state;
    for (int64_t at_ms = 1000; at_ms <= 3000; at_ms += 1000)
        assert_ok(queue_try_submit(queue, JOB, &(struct submit_options){.schedule = "s", .scheduled_for_ms = at_ms},
                                   NULL, &err),
                  &err);
    queue_run(queue, STATUS_FAILED);
    assert_sql(queue, "SELECT reason_code FROM results", "exit_code waiting_for_worker waiting_for_overlap");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        QUEUE_TEST(a_job_waits_for_every_job_of_a_matrix_that_it_needs),
        QUEUE_TEST(a_failure_skips_everything_that_depends_on_it),
        QUEUE_TEST(a_long_chain_is_skipped_whole),
        QUEUE_TEST(needs_reach_only_earlier_jobs_of_the_same_scope),
        QUEUE_TEST(the_same_key_gives_the_same_jobs),
        QUEUE_TEST(the_same_key_with_other_content_is_refused_with_what_differs),
        QUEUE_TEST(a_matrix_shares_its_content),
        QUEUE_TEST(gathering_comes_after_needs_and_before_approval),
        QUEUE_TEST(failed_gathering_ends_the_job_without_an_attempt),
        QUEUE_TEST(a_review_is_recorded_and_a_retry_asks_again),
        QUEUE_TEST(a_retried_pipeline_waits_for_the_retries),
        QUEUE_TEST(a_firing_waits_for_the_earlier_one_whatever_its_outcome),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
