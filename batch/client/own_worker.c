/* The worker that a client runs in its own process, when no `work` or `serve` is there to run its jobs. */
#include <poll.h>

#include "batch/client/client.h"
#include "batch/output/notice.h"
#include "batch/worker/recovery.h"
#include "jobs/base/thread.h"
#include "store/connection/wakeup.h"
#include "store/queue/queue.h"

bool worker_has_ended(const struct worker *worker)
{
    return fd_ready(worker_ended_fd(worker), POLLIN, 0);
}

struct worker *client_new_worker(struct client *client, const struct worker_options *options, struct error *err)
{
    return worker_new(client->config, client->store, options, err);
}

bool client_stop(struct client *client, enum worker_stop stop, struct error *err)
{
    OWNED(worker) struct worker *worker = TAKE(client->worker);
    if (worker)
        worker_ask(worker, stop);
    return !worker || worker_wait(worker, err);
}

bool client_check_worker(struct client *client, bool *working, struct error *err)
{
    LOCKED(&client->lock);
    *working = client->worker && !worker_has_ended(client->worker);
    return *working || client_stop(client, WORKER_FINISH, err);
}

bool client_work(struct client *client, const struct ids *ids, struct error *err)
{
    bool working;
    if (!client_check_worker(client, &working, err))
        notice("%s", err->message);
    LOCKED(&client->lock);
    if (!store_focus(client->store, ids, err))
        return false;
    if (client->worker) {
        worker_wake(client->worker);
        return true;
    }
    client->options.role = WORKER_FOCUSED;
    OWNED(worker) struct worker *worker = worker_new(client->config, client->store, &client->options, err);
    if (!worker || !worker_start(worker, err))
        return false;
    client->worker = TAKE(worker);
    return true;
}

bool client_recover(struct client *client, bool remove_fifos, struct error *err)
{
    bool others;
    const bool recovered = recover(client->config, client->store, NULL, &others, err);
    if (remove_fifos) { /* a FIFO that turns out to have no reader is removed */
        wakeup_send(client->config->home, WAKE_WORK);
        wakeup_send(client->config->home, WAKE_RESULT);
    }
    return recovered;
}
