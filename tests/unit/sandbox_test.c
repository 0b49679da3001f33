/* What a sandbox is made of, when the host changes under a worker. */

#include "tests/unit/support/desk.h"

#include <semaphore.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "runtimes/attempt/attempt.h"
#include "runtimes/cgroup/parent.h"
#include "runtimes/images/import.h"
#include "runtimes/sandbox/pool.h"
#include "runtimes/sandbox/profile.h"

static void a_failure_to_find_a_cgroup_is_not_remembered(void **state)
{
    (void)state;
    struct rlimit usual;
    struct error starved, later;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
    bool found = cgroup_parent(&starved);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_false(found);
    if (geteuid() == 0)
        assert_ok(cgroup_parent(&later), &later);
    else if (!cgroup_parent(&later))
        assert_string_not_equal(later.message, starved.message);
}

static struct {
    pthread_mutex_t lock;
    sem_t may_start, started;
    struct strings digests;
} starts = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Its guest is a READY frame that is already in the channel. */
static bool start_when_let(struct sandbox *box, struct error *err)
{
    if (box->profile->waits)
        sem_wait(&starts.may_start);
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) < 0)
        return error_errno(err, "no channel");
    box->channel_fd = pair[0];
    box->log_fd = pair[1]; /* so that it is closed with the sandbox */
    OWNED(channel) struct channel guest = {.out_fd = pair[1]};
    OWNED(buffer) struct buffer ready = {0};
    fields_add(&ready, "version", "%d", CHANNEL_VERSION);
    channel_send(&guest, FRAME_READY, 0, ready.data, ready.size);
    LOCKED(&starts.lock);
    strings_add(&starts.digests, box->image->digest);
    sem_post(&starts.started);
    return channel_flush(&guest);
}

static void observe_nothing(struct sandbox *box, bool suspect, struct evidence *evidence)
{
    (void)box, (void)suspect, (void)evidence;
}

static bool destroy_nothing(struct sandbox *box, struct error *err)
{
    (void)box, (void)err;
    return true;
}

static void import_image(struct desk *desk, const char *content)
{
    desk_write(desk, "root/bin/sh", content);
    desk_write(desk, "root/etc/passwd", "");
    OWNED_MEMORY char *root = path_join(desk->work, "root");
    const struct import_plan plan = {.name = "mine", .path = root};
    assert_ok(image_import(desk->config, &plan, &(struct progress){0}, &desk->err), &desk->err);
}

static void a_pool_refills_with_the_image_that_its_key_names(void **state)
{
    struct desk *desk = *state;
    static const struct backend backend = {.name = "test",
                                           .local_images = true,
                                           .start = start_when_let,
                                           .observe = observe_nothing,
                                           .destroy = destroy_nothing};
    sem_init(&starts.may_start, 0, 0);
    sem_init(&starts.started, 0, 0);
    import_image(desk, "first");
    const struct job *job = desk_accept(desk, "{command: x, image: mine}");
    struct profile profile;
    assert_ok(profile_for_job(backend_find(job->spec->runtime, &desk->err), job->spec, job->policy, &job->pack,
                              &profile, &desk->err),
              &desk->err);
    profile.backend = &backend;
    const struct worker_context worker = {.config = desk->config, .store_id = "s", .folder = desk->work};
    OWNED(pool) struct pool *pool = pool_new(&worker, (struct pool_settings){2, GIB, HOUR_MS}, &desk->err);
    OWNED(outcome) struct outcome failure = outcome_blank();
    struct sandbox *box = pool_take(pool, &profile, false, -1, (struct event_sink){0}, &failure);
    assert_non_null(box);
    pool_return(pool, box);

    import_image(desk, "second"); /* the pool starts its second sandbox only after its first */
    for (int i = 0; i < 3; i++) {
        sem_post(&starts.may_start);
        sem_wait(&starts.started);
    }
    LOCKED(&starts.lock);
    assert_int_equal(starts.digests.count, 3);
    assert_string_equal(starts.digests.items[2], starts.digests.items[0]);
}

static void observe_thrashing(struct sandbox *box, bool suspect, struct evidence *evidence)
{
    static int64_t faults;
    (void)box, (void)suspect;
    evidence->oom_kills = 0;
    evidence->faults_at_limit = faults += 300;
}

static void a_job_that_only_thrashes_at_its_memory_limit_is_oom(void **state)
{
    struct desk *desk = *state;
    const struct job *job = desk_accept(desk, "{command: x, limits: {timeout: 1m}}");
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    OWNED(channel) struct channel guest = {.out_fd = pair[1]};
    channel_send(&guest, FRAME_STARTED, 0, NULL, 0);
    assert_true(channel_flush(&guest));

    struct profile profile = {.backend = &(const struct backend){.observe = observe_thrashing}};
    const struct worker_context worker = {.config = desk->config};
    struct sandbox box = {.worker = &worker, .profile = &profile, .channel = {.in_fd = pair[0], .out_fd = pair[0]}};
    OWNED(outcome) struct outcome out = outcome_blank();
    attempt_run(&(struct attempt){.spec = job->spec, .policy = job->policy, .pack = &job->pack, .stop_fd = -1}, &box,
                &out);
    assert_int_equal(out.status, STATUS_OOM);
    assert_false(box.idle);
    channel_cleanup(&box.channel);
    close(pair[0]);
    close(pair[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_to_find_a_cgroup_is_not_remembered),
        DESK_TEST(a_job_that_only_thrashes_at_its_memory_limit_is_oom),
        DESK_TEST(a_pool_refills_with_the_image_that_its_key_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
