#include "batch/mcp/engine.h"

#include <poll.h>
#include <stdlib.h>

#include "batch/client/request.h"
#include "batch/worker/presence.h"
#include "jobs/base/thread.h"
#include "store/queue/queue.h"
#include "store/results/results.h"

struct engine engine_blank(const struct mcp_settings *settings)
{
    return (struct engine){.settings = settings, .name = server_name_make(), .lock = PTHREAD_MUTEX_INITIALIZER};
}

bool engine_open(struct engine *engine, struct error *err)
{
    const char *home = engine->settings->envelope.config->home;
    return (engine->store || (engine->store = store_open(home, err))) &&
           (engine->bell || (engine->bell = bell_listen(home, BELL_RESULT, err)));
}

bool worker_has_ended(const struct worker *worker)
{
    return poll(&(struct pollfd){worker_ended_fd(worker), POLLIN, 0}, 1, 0) > 0;
}

/* Also replaces a worker that gave up, as on a full disk. The lock must be held. */
static bool keep_working(struct engine *engine, struct worker **worker, struct store *store,
                         struct worker_options options, struct error *err)
{
    if (*worker && !worker_has_ended(*worker))
        return true;
    if (*worker) {
        if (!worker_wait(*worker, err))
            notice("%s", err->message);
        worker_free(TAKE(*worker));
    }
    options.role = WORKER_FOCUSED;
    OWNED(worker) struct worker *fresh = worker_new(engine->settings->envelope.config, store, &options, err);
    if (!fresh || !worker_start(fresh, err))
        return false;
    *worker = TAKE(fresh);
    return true;
}

bool engine_adopt(struct engine *engine, json_t *manifest, struct error *err)
{
    json_object_set_new(manifest, "labels", json_pack("{ss}", CALL_LABEL, engine->name.text));
    return sweeper_start(&engine->sweeper, &engine->settings->envelope, engine->name.text, err);
}

static bool prepare_for_call(struct engine *engine, json_t *manifest, struct error *err)
{
    const struct worker_options options = {.slots = engine->settings->slots, .pool.warm = engine->settings->warm};
    LOCKED(&engine->lock);
    return engine_adopt(engine, manifest, err) && keep_working(engine, &engine->for_calls, engine->store, options, err);
}

bool engine_run(struct engine *engine, json_t *manifest, struct request request, int64_t *id, struct error *err)
{
    const struct envelope *envelope = &engine->settings->envelope;
    if (!prepare_for_call(engine, manifest, err))
        return false;
    request.folder = engine->settings->folder;
    OWNED(submission) struct submission *submission = request_prepare(envelope, manifest, request, err);
    OWNED(ids) struct ids ids = {0};
    if (!submission ||
        !store_submit(engine->store, submission, &(struct submit_options){.scope = envelope->scope}, &ids, err) ||
        !store_focus(engine->store, &ids, err))
        return false;
    *id = ids.items[0];
    LOCKED(&engine->lock);
    if (engine->for_calls)
        worker_wake(engine->for_calls);
    return true;
}

/* Those that no call made, and that are not in the focus yet. */
static bool find_unattended(struct engine *engine, struct ids *out, struct error *err)
{
    OWNED(ids) struct ids unfinished = {0};
    OWNED(ids) struct ids calls = {0};
    OWNED(strings) struct strings labels = {0};
    strings_add(&labels, CALL_LABEL);
    struct job_filter filter = {.statuses = UNFINISHED_STATUSES, .scope = engine->settings->envelope.scope};
    if (!store_find_jobs(engine->store, &filter, 0, &unfinished, err))
        return false;
    filter = (struct job_filter){.labels = &labels, .ids = &unfinished};
    if (unfinished.count && !store_find_jobs(engine->store, &filter, 0, &calls, err))
        return false;
    ids_sort(&calls);
    for (size_t i = 0; i < unfinished.count; i++)
        if (!ids_contain(&calls, unfinished.items[i]) && !ids_contain(&engine->attended, unfinished.items[i]))
            ids_add(out, unfinished.items[i]);
    return true;
}

bool engine_attend_queue(struct engine *engine, struct error *err)
{
    const struct envelope *envelope = &engine->settings->envelope;
    if (presence_found(envelope->config->home))
        return true;
    LOCKED(&engine->lock);
    OWNED(ids) struct ids ids = {0};
    if (!find_unattended(engine, &ids, err))
        return false;
    if (!ids.count && !engine->attended.count)
        return true;
    if (!sweeper_start(&engine->sweeper, envelope, engine->name.text, err) ||
        !(engine->queue_store || (engine->queue_store = store_open(envelope->config->home, err))) ||
        !keep_working(engine, &engine->for_queue, engine->queue_store, (struct worker_options){0}, err) ||
        (ids.count && !store_focus(engine->queue_store, &ids, err)))
        return false;
    for (size_t i = 0; i < ids.count; i++)
        ids_add(&engine->attended, ids.items[i]);
    ids_sort(&engine->attended);
    worker_wake(engine->for_queue);
    return true;
}

void engine_cleanup(struct engine *engine)
{
    struct error err;
    if (engine->sweeper.process.pid &&
        !calls_cancel(engine->store, engine->settings->envelope.scope, engine->name.text, &err))
        notice("cannot cancel the calls' jobs: %s", err.message);

    struct worker *workers[2 + KEPT_SANDBOXES_MAX] = {engine->for_calls, engine->for_queue};
    for (size_t i = 0; i < KEPT_SANDBOXES_MAX; i++) {
        workers[2 + i] = engine->kept[i].worker;
        free(engine->kept[i].name);
    }
    for (size_t i = 0; i < COUNT_OF(workers); i++) /* all at once: a client waits only a few seconds */
        if (workers[i])
            worker_ask(workers[i], WORKER_INTERRUPT);
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        worker_cleanup(&workers[i]);

    sweeper_cleanup(&engine->sweeper);
    ids_cleanup(&engine->attended);
    bell_cleanup(&engine->bell);
    store_cleanup(&engine->queue_store);
    store_cleanup(&engine->store);
}
