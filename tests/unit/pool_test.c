/* The pool of waiting sandboxes, on the fake back end. */

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "jobs/base/thread.h"
#include "jobs/base/units.h"
#include "runtimes/sandbox/owner.h"
#include "runtimes/sandbox/pool.h"
#include "runtimes/sandbox/profile.h"
#include "tests/unit/support/desk.h"
#include "tests/unit/support/fake_backend.h"

struct rig {
    struct desk *desk;
    struct owner *owner;
    struct pool *pool;
    struct profile profile;
    atomic_int complaints;
    atomic_int served;
};

static void hear(void *context, const char *line)
{
    struct rig *rig = context;
    rig->complaints += strstr(line, "cannot keep a sandbox warm") != NULL;
}

static int setup(void **state)
{
    if (desk_setup(state) != 0)
        return -1;
    struct rig *rig = xcalloc(1, sizeof(*rig));
    struct desk *desk = rig->desk = *state;
    *state = rig;
    fake_begin();
    const struct job *job = desk_accept(desk, "command: [echo, hello]");
    assert_ok(profile_for_job(backend_find(job->spec->runtime, &desk->err), job->spec, job->policy, &job->pack,
                              &rig->profile, &desk->err),
              &desk->err);
    rig->owner = owner_register(desk->config, "test", (struct progress){.say = hear, .context = rig}, &desk->err);
    return rig->owner ? 0 : -1;
}

static int teardown(void **state)
{
    OWNED_MEMORY struct rig *rig = *state;
    pool_cleanup(&rig->pool);
    bool nothing_left = fake_get(FAKE_ALIVE) == 0;
    owner_cleanup(&rig->owner);
    *state = rig->desk;
    return fake_end() && desk_teardown(state) == 0 && nothing_left ? 0 : -1;
}

static struct rig *open_pool(void **state, struct pool_settings settings)
{
    struct rig *rig = *state;
    settings.budget_bytes = settings.budget_bytes ? settings.budget_bytes : GIB;
    settings.idle_ms = settings.idle_ms ? settings.idle_ms : HOUR_MS;
    assert_ok(rig->pool = pool_new(&rig->owner->context, settings, &rig->desk->err), &rig->desk->err);
    return rig;
}

/* Takes a sandbox and gives it back. Says how it started, or -1 if it did not. */
static int use(struct rig *rig, const struct profile *profile)
{
    OWNED(outcome) struct outcome failure = outcome_blank();
    struct sandbox *box = pool_take(rig->pool, profile, false, -1, (struct event_sink){0}, &failure);
    if (!box)
        return -1;
    int mode = box->mode;
    pool_return(rig->pool, box);
    return mode;
}

/* As an operator would count them. */
static int count_waiting(const struct rig *rig)
{
    OWNED(strings) struct strings names = {0};
    assert_ok(folder_list(rig->owner->folder, &names, &rig->desk->err), &rig->desk->err);
    int waiting = 0;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *mark = xasprintf("%s/%s/waiting", rig->owner->folder, names.items[i]);
        waiting += file_exists(mark);
    }
    return waiting;
}

/* Until there have been so many starts, and all that is left of them is so many waiting sandboxes. */
static void settle(const struct rig *rig, int64_t starts, int waiting)
{
    fake_await(FAKE_STARTS, starts);
    assert_eventually(fake_get(FAKE_ALIVE) == waiting && count_waiting(rig) == waiting);
}

static void without_warmth_each_job_gets_a_new_sandbox_that_is_destroyed(void **state)
{
    struct rig *rig = open_pool(state, (struct pool_settings){0});
    assert_int_equal(use(rig, &rig->profile), START_COLD);
    assert_int_equal(use(rig, &rig->profile), START_COLD);
    settle(rig, 2, 0);
}

static void a_used_profile_is_kept_warm_for_jobs_that_fit_it_only(void **state)
{
    struct rig *rig = open_pool(state, (struct pool_settings){.warm = 2});
    assert_int_equal(use(rig, &rig->profile), START_COLD);
    settle(rig, 3, 2);

    struct profile other = rig->profile;
    other.lifetime_ms *= 2;
    assert_int_equal(use(rig, &other), START_WARM);
    settle(rig, 4, 2);
    other.memory_bytes /= 2;
    assert_int_equal(use(rig, &other), START_COLD);
    settle(rig, 7, 4);
}

static void sandboxes_that_died_while_waiting_are_passed_over_and_replaced(void **state)
{
    struct rig *rig = open_pool(state, (struct pool_settings){.warm = 2});
    use(rig, &rig->profile);
    settle(rig, 3, 2);
    fake_kill_all();
    OWNED(outcome) struct outcome failure = outcome_blank();
    struct sandbox *box = pool_take(rig->pool, &rig->profile, false, -1, (struct event_sink){0}, &failure);
    assert_true(box && sandbox_answers(box));
    pool_return(rig->pool, box);
    settle(rig, 6, 2);
}

static void the_budget_goes_to_the_profile_that_was_used_last(void **state)
{
    struct rig *rig = open_pool(state, (struct pool_settings){.warm = 5, .budget_bytes = 2 * FAKE_WEIGHT_BYTES + MIB});
    use(rig, &rig->profile);
    settle(rig, 3, 2);
    assert_int_equal(rig->complaints, 0);

    struct profile other = rig->profile;
    other.pids++;
    use(rig, &other);
    settle(rig, 6, 2);
    assert_int_equal(rig->complaints, 1);
    assert_int_equal(use(rig, &other), START_WARM);
}

static void a_profile_that_nobody_uses_is_retired(void **state)
{
    struct rig *rig = open_pool(state, (struct pool_settings){.warm = 1, .idle_ms = 2 * SECOND_MS});
    use(rig, &rig->profile);
    fake_await(FAKE_DESTROYED, 2);
    settle(rig, 2, 0);
}

static void a_broken_runtime_is_reported_and_not_asked_again_at_once(void **state)
{
    struct rig *rig = open_pool(state, (struct pool_settings){.warm = 1});
    fake_set(FAKE_FAILING_STARTS, 1000);
    assert_int_equal(use(rig, &rig->profile), -1);
    assert_eventually(rig->complaints == 1);
    fake_set(FAKE_FAILING_STARTS, 0);
    assert_int_equal(use(rig, &rig->profile), START_COLD);
    pool_free(TAKE(rig->pool));
    assert_int_equal(fake_get(FAKE_STARTS), 3);
}

static void only_the_jobs_of_one_group_reuse_a_sandbox(void **state)
{
    struct rig *rig = open_pool(state, (struct pool_settings){0});
    struct profile ours = rig->profile, theirs = rig->profile;
    ours.group = 1;
    theirs.group = 2;
    ours.group_is_brief = theirs.group_is_brief = true;
    assert_int_equal(use(rig, &ours), START_COLD);
    assert_int_equal(use(rig, &ours), START_REUSED);
    assert_int_equal(use(rig, &theirs), START_COLD);
    assert_int_equal(use(rig, &rig->profile), START_COLD);
}

static void neither_a_stop_nor_closing_waits_for_a_guest_that_never_answers(void **state)
{
    struct rig *rig = open_pool(state, (struct pool_settings){.warm = 1});
    fake_set(FAKE_SILENT, 1);
    OWNED_FD int stop_fd = eventfd(1, EFD_CLOEXEC);
    OWNED(outcome) struct outcome failure = outcome_blank();
    assert_null(pool_take(rig->pool, &rig->profile, false, stop_fd, (struct event_sink){0}, &failure));
    assert_contains(failure.reason, "no longer wanted");
    fake_await(FAKE_STARTS, 2);
    const int64_t began_ms = clock_steady_ms();
    pool_free(TAKE(rig->pool));
    assert_true(clock_steady_ms() - began_ms < MINUTE_MS); /* a start is given up only after two */
    assert_int_equal(rig->complaints, 0);
}

enum { THREADS = 6, USES = 20 };

static void *use_many(void *argument)
{
    struct rig *rig = argument;
    for (int i = 0; i < USES; i++) {
        struct profile profile = rig->profile;
        profile.pids += i % 2;
        profile.group = i % 3 == 0;
        profile.group_is_brief = profile.group;
        rig->served += use(rig, &profile) >= 0;
    }
    return NULL;
}

static void many_threads_are_all_served_while_profiles_come_and_go(void **state)
{
    struct rig *rig = open_pool(state, (struct pool_settings){.warm = 2, .idle_ms = 20});
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_ok(thread_start(&threads[i], use_many, rig, &rig->desk->err), &rig->desk->err);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(rig->served, THREADS * USES);
}

#define POOL_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(without_warmth_each_job_gets_a_new_sandbox_that_is_destroyed),
        POOL_TEST(a_used_profile_is_kept_warm_for_jobs_that_fit_it_only),
        POOL_TEST(sandboxes_that_died_while_waiting_are_passed_over_and_replaced),
        POOL_TEST(the_budget_goes_to_the_profile_that_was_used_last),
        POOL_TEST(a_profile_that_nobody_uses_is_retired),
        POOL_TEST(a_broken_runtime_is_reported_and_not_asked_again_at_once),
        POOL_TEST(only_the_jobs_of_one_group_reuse_a_sandbox),
        POOL_TEST(neither_a_stop_nor_closing_waits_for_a_guest_that_never_answers),
        POOL_TEST(many_threads_are_all_served_while_profiles_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
