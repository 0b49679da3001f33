#include "batch/client/wait.h"

#include <poll.h>
#include <string.h>

#include "batch/client/lookout.h"
#include "batch/client/signals.h"
#include "batch/worker/presence.h"
#include "batch/worker/recovery.h"
#include "jobs/base/clock.h"
#include "jobs/base/process.h"
#include "store/connection/bell.h"
#include "store/queue/queue.h"
#include "store/queue/sandboxes.h"

/* A result rings a bell, but a worker's death has to be looked for. */
#define CHECK_EVERY_MS SECOND_MS
#define AFTER_FAILURE_MS (15 * SECOND_MS)

/* What a look has found. */
struct sight {
    bool done;
    int64_t id; /* the first unfinished job, or 0 */
    enum status status;
};

/* Moves past the jobs that have ended. Looking no further keeps each wake-up cheap however many jobs there are. */
static bool look(struct store *store, struct waiting *waiting, struct sight *sight, struct error *err)
{
    *sight = (struct sight){0};
    waiting->look_at_ms = clock_steady_ms() + CHECK_EVERY_MS;
    for (; waiting->ids && waiting->ended < waiting->ids->count; waiting->ended++) {
        OWNED(job_state) struct job_state job = {0};
        if (!store_job_state(store, waiting->ids->items[waiting->ended], &job, err) ||
            (waiting->watch && !waiting->watch(waiting, &job, err)))
            return false;
        if (!status_is_final(job.status)) {
            *sight = (struct sight){.id = job.id, .status = job.status};
            return true;
        }
        waiting
            ->by_status[same_text(job.reason_code, reason_name(REASON_NOT_NEEDED)) ? STATUS_SUCCEEDED : job.status]++;
        if (waiting->ids->count == 1) /* as a server's are, whose focus would only grow */
            store_unfocus(store, job.id);
    }
    OWNED(kept_sandbox) struct kept_sandbox kept = {.state = KEPT_CLOSED};
    if (waiting->sandbox && !store_sandbox_get(store, waiting->sandbox, &kept, err))
        return false;
    sight->done = kept.state == KEPT_CLOSED;
    return true;
}

/* Makes sure that somebody runs the jobs, or at least that a dead worker does not keep them. */
static bool provide(struct client *client, struct waiting *waiting, bool *taken_on, int64_t *check_at_ms,
                    struct error *err)
{
    bool working, others;
    if (!client_check_worker(client, &working, err))
        return false;
    if (waiting->execute && !(working && *taken_on) && !presence_found(client->config->home))
        return *taken_on = client_work(client, waiting->ids, err);
    if (working || clock_steady_ms() < *check_at_ms)
        return true;
    bool recovered = recover(client->config, client->store, NULL, &others, err);
    *check_at_ms = clock_steady_ms() + (recovered ? CHECK_EVERY_MS : AFTER_FAILURE_MS);
    return recovered || !waiting->sandbox; /* for jobs, the next worker reports it */
}

static void sleep_on(int fd, struct waiting *waiting, int64_t until_ms)
{
    struct pollfd watched[] = {{fd, POLLIN, 0}, {waiting->stop_fd ? waiting->stop_fd : -1, POLLIN, 0}};
    poll(watched, COUNT_OF(watched), clock_poll_timeout(until_ms));
    waiting->stopped = watched[1].revents != 0;
}

bool client_wait(const struct caller *caller, struct waiting *waiting, struct error *err)
{
    struct client *client = caller->client;
    OWNED(bell) struct bell *bell = NULL;
    OWNED(alarm) struct alarm alarm = {0};
    int64_t check_at_ms = clock_steady_ms() + CHECK_EVERY_MS;
    waiting->stopped = false;
    for (bool taken_on = false; !waiting->stopped;) {
        struct sight sight;
        if (!look(client->store, waiting, &sight, err))
            return false;
        const int64_t deadline_ms = waiting->deadline_ms ? waiting->deadline_ms : NEVER_MS;
        if (sight.done || clock_steady_ms() >= deadline_ms)
            break;
        /* Whoever begins to listen looks again, for what has happened in between. */
        const bool by_alarm = client->lookout && sight.id;
        if (by_alarm && (alarm.id != sight.id || alarm.status != sight.status)) {
            if (!alarm_set(&alarm, client->lookout, sight.id, sight.status, err))
                return false;
        } else if (by_alarm) {
            sleep_on(alarm.fd, waiting, min64(waiting->watch ? waiting->look_at_ms : NEVER_MS, deadline_ms));
            alarm_clear(&alarm);
        } else if (!bell) {
            if (!(bell = bell_listen(client->config->home, BELL_RESULT, err)))
                return false;
        } else {
            if (!provide(client, waiting, &taken_on, &check_at_ms, err))
                return false;
            sleep_on(bell_fd(bell), waiting, min64(waiting->look_at_ms, deadline_ms));
            bell_clear(bell);
        }
    }
    return true;
}

bool client_see_through(const struct caller *caller, const struct receipt *receipt, struct waiting *waiting,
                        struct error *err)
{
    waiting->ids = &receipt->ids;
    if (!client_wait(caller, waiting, err))
        return false;
    if (!waiting->stopped)
        return client_stop(caller->client, WORKER_FINISH, err);

    waiting->signal = signals_take(waiting->stop_fd);
    OWNED_MEMORY char *reason = xasprintf("the command that submitted it got %s", signal_name(waiting->signal));
    waiting->ids = &receipt->created;
    waiting->ended = 0;
    memset(waiting->by_status, 0, sizeof(waiting->by_status));
    if (!client_withdraw(caller, receipt, reason, err) || !client_wait(caller, waiting, err))
        return false;
    if (waiting->stopped)
        return error_set(err,
                         "stopped before the jobs had ended; they are cancelled, and their worker will record that");
    /* Somebody else's job that runs here goes back to the queue. */
    return client_stop(caller->client, receipt->created.count < receipt->ids.count ? WORKER_INTERRUPT : WORKER_FINISH,
                       err);
}
