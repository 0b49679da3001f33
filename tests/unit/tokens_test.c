/* Tokens: what each may see and do, its quotas, and its turn in the queue. */
#include "tests/unit/support/queue.h"

#include <stdlib.h>

#include "batch/client/bearer.h"

#define JOB "command: [true]\n"
#define JOBS(count) JOB "matrix: {n: {range: [1, " #count "]}}\n"
#define ONE(id) (&(struct ids){(int64_t[]){id}, 1})

struct rig {
    struct queue *queue;
    struct client client;
    struct bearer *bearers[4];
    size_t bearer_count;
    struct receipt receipt;
};

static struct error err;

#define assert_refused(call, expected)                   \
    do {                                                 \
        assert_false(call);                              \
        assert_string_equal(error_name(&err), expected); \
    } while (0)

static int setup(void **state)
{
    if (queue_setup(state) != 0)
        return -1;
    struct rig *rig = xcalloc(1, sizeof(*rig));
    rig->queue = *state;
    rig->client.config = rig->queue->config;
    *state = rig;
    return client_open(&rig->client, &err) ? 0 : -1;
}

static int teardown(void **state)
{
    OWNED_MEMORY struct rig *rig = *state;
    for (size_t i = 0; i < rig->bearer_count; i++)
        bearer_free(rig->bearers[i]);
    client_cleanup(&rig->client);
    receipt_cleanup(&rig->receipt);
    *state = rig->queue;
    return queue_teardown(state);
}

static const struct caller *add(struct rig *rig, struct token token)
{
    if (token.role == ROLE_SUBMIT) {
        token.scope = token.scope ? token.scope : token.name;
        token.policy = token.policy ? token.policy : "strict";
    }
    OWNED_MEMORY char *secret = store_token_add(rig->client.store, &token, &err);
    assert_ok(secret, &err);
    struct bearer *bearer = rig->bearers[rig->bearer_count++] = bearer_identify(&rig->client, secret, &err);
    assert_ok(bearer, &err);
    return &bearer->caller;
}

static bool try_submit(struct rig *rig, const struct caller *caller, const char *manifest)
{
    OWNED(submission) struct submission *submission = submission_new(caller->envelope);
    OWNED_MEMORY char *folder = queue_folder(rig->queue);
    return submission_add_text(submission, "job.yaml", folder, manifest, strlen(manifest), &err) &&
           submission_finish(submission, &err) && client_submit(caller, submission, 0, &rig->receipt, &err);
}

#define submit(rig, caller, manifest) assert_ok(try_submit(rig, caller, manifest), &err)

static void finish(struct rig *rig, struct claim *claim)
{
    OWNED(outcome) struct outcome outcome = outcome_with(STATUS_SUCCEEDED);
    assert_ok(store_finish(rig->queue->store, claim, &outcome, &err), &err);
    claim_free(claim);
}

static void only_the_secret_opens_and_only_until_it_is_removed(void **state)
{
    struct rig *rig = *state;
    const struct token ada = {.name = "ada", .scope = "lab", .policy = "strict"};
    OWNED_MEMORY char *secret = store_token_add(rig->queue->store, &ada, &err);
    assert_refused(store_token_add(rig->queue->store, &ada, &err), "invalid");
    assert_null(strstr(queue_sql(rig->queue, "SELECT * FROM token"), secret + strlen("sbt_")));
    OWNED_MEMORY char *stored = xstrdup(queue_sql(rig->queue, "SELECT sha256 FROM token"));
    const char *const wrong[] = {NULL, "", "ada", stored, secret + 1};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_refused(bearer_identify(&rig->client, wrong[i], &err), "unauthenticated");

    OWNED(bearer) struct bearer *bearer = bearer_identify(&rig->client, secret, &err);
    submit(rig, &bearer->caller, JOB "policy: open\n");
    assert_sql(rig->queue, "SELECT token, scope, policy FROM results", "ada|lab|strict");

    int64_t unfinished;
    assert_ok(store_token_remove(rig->queue->store, "ada", &unfinished, &err), &err);
    assert_int_equal(unfinished, 1);
    assert_refused(store_token_remove(rig->queue->store, "ada", &unfinished, &err), "not_found");
    add(rig, ada);
    assert_refused(bearer_identify(&rig->client, secret, &err), "unauthenticated");
    assert_refused(try_submit(rig, &bearer->caller, JOB), "unauthenticated"); /* a request that was under way */
    assert_int_equal(queue_run(rig->queue, STATUS_SUCCEEDED), 1);
}

static void each_role_has_its_rights(void **state)
{
    struct rig *rig = *state;
    const struct caller *ada = add(rig, (struct token){.name = "ada", .policy = "reviewed"});
    const struct caller *reader = add(rig, (struct token){.name = "reader", .role = ROLE_READ});
    const struct caller *admin = add(rig, (struct token){.name = "root", .role = ROLE_ADMIN});
    submit(rig, ada, JOB);
    assert_refused(client_review(ada, ONE(1), true, NULL, &err), "not_permitted");
    assert_refused(caller_check_right(ada, RIGHT_SEE_ALL, &err), "not_permitted");

    assert_ok(client_check_ids(reader, ONE(1), &err) && caller_check_right(reader, RIGHT_SEE_ALL, &err), &err);
    assert_refused(try_submit(rig, reader, JOB), "not_permitted");
    assert_refused(client_cancel(reader, ONE(1), NULL, &err), "not_permitted");
    assert_refused(client_retry(reader, ONE(1), false, &rig->receipt, &err), "not_permitted");
    assert_refused(client_review(reader, ONE(1), false, NULL, &err), "not_permitted");
    assert_sql(rig->queue, "SELECT status FROM results", "held");

    assert_refused(try_submit(rig, admin, JOB "schedule: '@daily'\n"), "invalid");
    assert_ok(client_review(admin, ONE(1), false, "no", &err), &err);
    assert_ok(client_retry(admin, ONE(1), false, &rig->receipt, &err), &err);
    assert_sql(rig->queue, "SELECT token, scope, status FROM results", "ada|ada|rejected root|ada|held");
    assert_sql(rig->queue, "SELECT reason FROM results WHERE id = 1", "rejected by the token root: no");
}

/* Every way to name job 1, and the errors that they give. */
static char *ask_about_first_job(struct rig *rig, const struct caller *caller)
{
    struct buffer said = {0};
    for (int way = 0; way < 6; way++) {
        assert_false(way == 0   ? client_check_ids(caller, ONE(1), &err)
                     : way == 1 ? client_cancel(caller, ONE(1), NULL, &err)
                     : way <= 3 ? client_retry(caller, ONE(1), way == 3, &rig->receipt, &err)
                                : try_submit(rig, caller, way == 4 ? JOB "needs: 1\n" : JOB "inputs: [{from: 1}]\n"));
        buffer_printf(&said, "%s %s\n", error_name(&err), err.message);
    }
    return buffer_take(&said);
}

static void another_scope_is_as_if_it_were_not_there(void **state)
{
    struct rig *rig = *state;
    const struct caller *ada = add(rig, (struct token){.name = "ada"}), *bob = add(rig, (struct token){.name = "bob"});
    OWNED_MEMORY char *before = ask_about_first_job(rig, bob);
    submit(rig, ada, JOB "key: k\nstate: notes\n");
    OWNED_MEMORY char *after = ask_about_first_job(rig, bob);
    assert_string_equal(before, after);

    submit(rig, bob, "command: [other]\nkey: k\nstate: notes\n");
    OWNED(ids) struct ids seen = {0};
    assert_ok(client_find(bob, (struct job_filter){.scope = "ada"}, 0, &seen, &err), &err);
    assert_false(ids_contain(&seen, 1));
    OWNED(claim) struct claim *first = queue_claim(rig->queue);
    OWNED(claim) struct claim *second = queue_claim(rig->queue); /* no turn to wait for: the states are two */
    assert_non_null(second);

    submit(rig, ada, JOB "setup: {run: 'true'}\n");
    submit(rig, bob, JOB "setup: {run: 'true'}\n");
    submit(rig, bob, JOB "setup: {run: 'true'}\n");
    assert_sql(rig->queue, "SELECT setups.scope, token, jobs FROM setups JOIN results USING (id) ORDER BY id",
               "ada|ada|1 bob|bob|2");
}

static void a_quota_refuses_the_whole_submission(void **state)
{
    struct rig *rig = *state;
    const struct caller *ada = add(rig, (struct token){.name = "ada", .max_queued = 3});
    assert_refused(try_submit(rig, ada, JOBS(4)), "too_large");
    submit(rig, ada, JOBS(2) "key: k\n");
    assert_refused(try_submit(rig, ada, JOBS(2)), "quota_exceeded");
    assert_sql(rig->queue, "SELECT count(*) FROM results", "2");
    submit(rig, ada, JOB);
    submit(rig, ada, JOBS(2) "key: k\n"); /* adds nothing */
    queue_submit(rig->queue, JOB);

    assert_ok(client_cancel(ada, ONE(3), NULL, &err), &err);
    assert_ok(client_retry(ada, ONE(3), false, &rig->receipt, &err), &err);
    assert_refused(client_retry(ada, ONE(3), false, &rig->receipt, &err), "quota_exceeded");
}

static void tokens_take_turns_whatever_they_have_queued(void **state)
{
    struct rig *rig = *state;
    submit(rig, add(rig, (struct token){.name = "ada"}), JOBS(200) "priority: 1000000\n");
    assert_int_equal(queue_run(rig->queue, STATUS_SUCCEEDED), 1);
    submit(rig, add(rig, (struct token){.name = "bob", .max_running = 1}), JOBS(5));
    queue_submit(rig->queue, JOB);
    const int64_t with_one_slot[] = {206, 201, 2, 202, 3};
    for (size_t i = 0; i < COUNT_OF(with_one_slot); i++)
        assert_int_equal(queue_run(rig->queue, STATUS_SUCCEEDED), with_one_slot[i]);

    const int64_t with_many[] = {203, 4, 5, 6}; /* bob is at his quota */
    struct claim *claims[COUNT_OF(with_many)];
    for (size_t i = 0; i < COUNT_OF(with_many); i++)
        assert_int_equal((claims[i] = queue_claim(rig->queue))->job_id, with_many[i]);
    finish(rig, claims[0]);
    assert_int_equal(queue_run(rig->queue, STATUS_SUCCEEDED), 204); /* he has fewer running, so it is his turn twice */
    assert_int_equal(queue_run(rig->queue, STATUS_SUCCEEDED), 205);
    for (size_t i = 1; i < COUNT_OF(claims); i++)
        finish(rig, claims[i]);
}

static void a_shared_token_reuses_its_own_sandboxes_and_no_others(void **state)
{
    struct rig *rig = *state;
    const struct token sharing = {.name = "ada", .scope = "lab", .shared = true};
    const struct caller *ada = add(rig, sharing);
    const struct caller *plain = add(rig, (struct token){.name = "cy", .scope = "lab"});
    submit(rig, ada, JOB);
    submit(rig, ada, JOB);
    submit(rig, ada, JOB "isolation: fresh\n");
    submit(rig, add(rig, (struct token){.name = "bob", .scope = "lab", .shared = true}), JOB);
    submit(rig, plain, JOB "isolation: shared\n");
    submit(rig, plain, JOB "isolation: shared\n");
    int64_t unfinished;
    struct reuse_group groups[8];
    assert_ok(store_token_remove(rig->queue->store, "ada", &unfinished, &err), &err);
    submit(rig, add(rig, sharing), JOB);
    assert_sql(rig->queue, "SELECT isolation FROM results", "shared shared fresh shared shared shared shared");
    for (int i = 0; i < 7; i++) {
        OWNED(claim) struct claim *claim = queue_claim(rig->queue);
        groups[claim->job_id] = claim->reuse;
    }
    for (int a = 1; a <= 7; a++)
        for (int b = a + 1; b <= 7; b++)
            assert_int_equal(same_text(groups[a].key, groups[b].key), a == 1 && b == 2);
}

int main(void)
{
#define TOKEN_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
    const struct CMUnitTest tests[] = {
        TOKEN_TEST(only_the_secret_opens_and_only_until_it_is_removed),
        TOKEN_TEST(each_role_has_its_rights),
        TOKEN_TEST(another_scope_is_as_if_it_were_not_there),
        TOKEN_TEST(a_quota_refuses_the_whole_submission),
        TOKEN_TEST(tokens_take_turns_whatever_they_have_queued),
        TOKEN_TEST(a_shared_token_reuses_its_own_sandboxes_and_no_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
