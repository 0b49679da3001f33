#include "tests/unit/support/fake_backend.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "runtimes/sandbox/backend.h"
#include "tests/unit/support/unit.h"

struct fake_guest {
    struct channel channel;
    int wake_fd; /* readable after a fake_release */
    bool silent;
    pthread_t thread;
    struct fake_guest *next;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool in_use;
    int64_t numbers[FAKE_NUMBER_COUNT];
    struct fake_guest *guests;
    struct strings released;
    struct strings history;
    char *joined_history;
} fake = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void count(enum fake_number which, int64_t change)
{
    LOCKED(&fake.lock);
    fake.numbers[which] += change;
    fake.numbers[FAKE_MOST_ALIVE] = max64(fake.numbers[FAKE_MOST_ALIVE], fake.numbers[FAKE_ALIVE]);
    fake.numbers[FAKE_MOST_RUNNING] = max64(fake.numbers[FAKE_MOST_RUNNING], fake.numbers[FAKE_RUNNING]);
    pthread_cond_broadcast(&fake.changed);
}

static bool count_down(enum fake_number which)
{
    LOCKED(&fake.lock);
    return fake.numbers[which] > 0 && fake.numbers[which]--;
}

/* The guest. Its end of the channel blocks, so a write is whole. */

static void send_frame(struct fake_guest *guest, enum frame_type type, const void *payload, size_t size)
{
    channel_send(&guest->channel, type, 0, payload, size);
    while (guest->channel.outgoing.size && channel_write(&guest->channel))
        continue;
}

static bool is_released(const char *name)
{
    LOCKED(&fake.lock);
    return strings_contain(&fake.released, name);
}

/* False once the channel has closed, or `name` (which may be NULL) is released. */
static bool receive_frame(struct fake_guest *guest, const char *name, struct frame *frame)
{
    while (channel_next(&guest->channel, frame) != FRAME_FOUND) {
        if (guest->channel.closed || (name && is_released(name)))
            return false;
        struct pollfd watched[] = {{guest->channel.in_fd, POLLIN, 0}, {guest->wake_fd, POLLIN, 0}};
        poll(watched, COUNT_OF(watched), -1);
        if (watched[0].revents)
            channel_read(&guest->channel);
        if (watched[1].revents)
            eventfd_read(guest->wake_fd, &(eventfd_t){0});
    }
    return true;
}

static void remember(const char *word)
{
    LOCKED(&fake.lock);
    strings_add(&fake.history, word);
}

static void run_job(struct fake_guest *guest, const struct buffer *job)
{
    OWNED(strings) struct strings argv = {0};
    fields_list(job, "arg", &argv);
    const char *verb = argv.count ? argv.items[0] : "", *word = argv.count ? argv.items[argv.count - 1] : "";
    remember(word);
    send_frame(guest, FRAME_STARTED, NULL, 0);
    if (same_text(verb, "echo") || same_text(verb, "hold"))
        send_frame(guest, FRAME_STDOUT, word, strlen(word));
    count(FAKE_RUNNING, 1);
    bool stopped = false;
    for (struct frame frame; same_text(verb, "hold") && !stopped && receive_frame(guest, word, &frame);)
        stopped = frame.type == FRAME_STOP;
    count(FAKE_RUNNING, -1);
    if (same_text(verb, "die"))
        shutdown(guest->channel.in_fd, SHUT_RDWR);

    static const char empty_tar[1024];
    OWNED(buffer) struct buffer report = {0};
    if (!stopped)
        fields_add(&report, "code", "%s", same_text(verb, "exit") ? word : "0");
    send_frame(guest, FRAME_EXITED, report.data, report.size);
    send_frame(guest, FRAME_ARTIFACTS, empty_tar, sizeof(empty_tar));
    send_frame(guest, FRAME_ARTIFACTS, NULL, 0);
}

static void *serve(void *argument)
{
    struct fake_guest *guest = argument;
    OWNED(buffer) struct buffer ready = {0};
    OWNED(buffer) struct buffer fields = {0};
    fields_add(&ready, "version", "%d", CHANNEL_VERSION);
    for (struct frame frame; receive_frame(guest, NULL, &frame);) {
        bool question = frame.type == FRAME_BOOT || frame.type == FRAME_PING || frame.type == FRAME_RESET;
        bool job_is_whole = frame.type == FRAME_PACK && !frame.size;
        if (frame.type == FRAME_FIELDS)
            buffer_append(&fields, frame.payload, frame.size);
        if (question && !guest->silent)
            send_frame(guest, FRAME_READY, ready.data, ready.size);
        if (job_is_whole)
            run_job(guest, &fields);
        if (question || job_is_whole)
            buffer_resize(&fields, 0);
    }
    return NULL;
}

/* The back end. */

static bool start(struct sandbox *box, struct error *err)
{
    bool silent = fake_get(FAKE_SILENT), fails = count_down(FAKE_FAILING_STARTS);
    count(FAKE_STARTS, 1);
    if (fails)
        return error_set(err, "the fake runtime is broken");
    if (count_down(FAKE_TRANSIENT_STARTS))
        return error_transient(err, "the fake runtime is away");

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0 || !fd_set_nonblocking(pair[0]))
        abort();
    struct fake_guest *guest = box->state = xcalloc(1, sizeof(*guest));
    *guest = (struct fake_guest){
        .channel = {.in_fd = pair[1], .out_fd = pair[1]}, .wake_fd = eventfd(0, EFD_CLOEXEC), .silent = silent};
    box->channel_fd = pair[0];
    if (!thread_start(&guest->thread, serve, guest, err))
        abort();
    count(FAKE_ALIVE, 1);
    LOCKED(&fake.lock);
    guest->next = fake.guests;
    fake.guests = guest;
    return true;
}

static void observe(struct sandbox *box, bool suspect, struct evidence *evidence)
{
    (void)box, (void)suspect;
    evidence->oom_kills = 0;
    evidence->peak_memory_bytes = FAKE_WEIGHT_BYTES;
}

static void forget(const struct fake_guest *guest)
{
    LOCKED(&fake.lock);
    struct fake_guest **link = &fake.guests;
    while (*link != guest)
        link = &(*link)->next;
    *link = guest->next;
}

static bool sweep(const struct worker_context *worker, const char *name, const char *folder, struct error *err)
{
    (void)worker, (void)name, (void)folder;
    if (count_down(FAKE_FAILING_DESTROYS))
        return error_transient(err, "the fake runtime does not let go");
    count(FAKE_ALIVE, -1);
    count(FAKE_DESTROYED, 1);
    return true;
}

static bool destroy(struct sandbox *box, struct error *err)
{
    OWNED_MEMORY struct fake_guest *guest = TAKE(box->state);
    if (!guest)
        return true;
    pthread_join(guest->thread, NULL);
    forget(guest);
    fd_cleanup(&guest->channel.in_fd);
    fd_cleanup(&guest->wake_fd);
    channel_cleanup(&guest->channel);
    return sweep(box->worker, box->name, box->folder, err);
}

/* The linker's --wrap gives these two names. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(backend_find) __real_backend_find, __wrap_backend_find;

const struct backend *__wrap_backend_find(const char *name, struct error *err)
{
    static const struct backend backend = {
        .name = "fake", .start = start, .observe = observe, .destroy = destroy, .sweep = sweep};
    LOCKED(&fake.lock);
    return fake.in_use ? &backend : __real_backend_find(name, err);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* The test's side. */

void fake_begin(void)
{
    signal(SIGPIPE, SIG_IGN); /* as the program does */
    LOCKED(&fake.lock);
    memset(fake.numbers, 0, sizeof(fake.numbers));
    fake.in_use = true;
}

bool fake_end(void)
{
    LOCKED(&fake.lock);
    fake.in_use = false;
    strings_cleanup(&fake.released);
    strings_cleanup(&fake.history);
    free(TAKE(fake.joined_history));
    return !fake.numbers[FAKE_ALIVE];
}

int64_t fake_get(enum fake_number which)
{
    LOCKED(&fake.lock);
    return fake.numbers[which];
}

void fake_set(enum fake_number which, int64_t value)
{
    LOCKED(&fake.lock);
    fake.numbers[which] = value;
}

static int64_t wait_for(enum fake_number which, int64_t value)
{
    const int64_t deadline_ms = clock_steady_ms() + MINUTE_MS;
    LOCKED(&fake.lock);
    while (fake.numbers[which] != value && clock_steady_ms() < deadline_ms)
        thread_wait(&fake.changed, &fake.lock, deadline_ms);
    return fake.numbers[which];
}

void fake_await(enum fake_number which, int64_t value)
{
    assert_int_equal(wait_for(which, value), value); /* it jumps out, so no lock may be held */
}

void fake_release(const char *name)
{
    LOCKED(&fake.lock);
    strings_add(&fake.released, name);
    for (const struct fake_guest *guest = fake.guests; guest; guest = guest->next)
        eventfd_write(guest->wake_fd, 1);
}

void fake_kill_all(void)
{
    LOCKED(&fake.lock);
    for (const struct fake_guest *guest = fake.guests; guest; guest = guest->next)
        shutdown(guest->channel.in_fd, SHUT_RDWR);
}

const char *fake_history(void)
{
    LOCKED(&fake.lock);
    free(fake.joined_history);
    return fake.joined_history = strings_join(&fake.history, " ");
}
