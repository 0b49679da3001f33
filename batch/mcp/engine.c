#include "batch/mcp/engine.h"

#include <stdlib.h>

#include "batch/output/notice.h"

void engine_init(struct engine *engine, const struct mcp_settings *settings)
{
    const struct config *config = settings->envelope.config;
    *engine = (struct engine){
        .settings = settings,
        .name = server_name_make(),
        .for_calls = {.config = config, .options = {.slots = settings->slots, .pool.warm = settings->warm}},
        .for_queue = {.config = config},
        .caller = {&engine->for_calls, &settings->envelope, "an MCP client", .confined = true},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .lost = json_object(),
    };
    if (settings->host) {
        engine->caller = *settings->host;
        engine->caller.envelope = &settings->envelope;
    }
}

bool engine_adopt(struct engine *engine, json_t *manifest, struct error *err)
{
    json_object_set_new(manifest, "labels", json_pack("{ss}", CALL_LABEL, engine->name.text));
    engine->has_adopted = true;
    return engine->settings->host ||
           sweeper_start(&engine->sweeper, &engine->settings->envelope, engine->name.text, err);
}

bool engine_run(struct engine *engine, json_t *manifest, struct request request, int64_t *id, struct error *err)
{
    request.folder = engine->settings->folder;
    if (!engine_adopt(engine, manifest, err))
        return false;
    OWNED(submission) struct submission *submission = request_prepare(engine->caller.envelope, manifest, request, err);
    OWNED(receipt) struct receipt one = {0};
    if (!submission || !client_submit(&engine->caller, submission, 0, &one, err))
        return false;
    *id = one.ids.items[0];
    return engine->settings->host || client_work(&engine->for_calls, &one.ids, err);
}

bool engine_attend_queue(struct engine *engine, struct error *err)
{
    const struct envelope *envelope = engine->caller.envelope;
    OWNED(ids) struct ids unfinished = {0}, calls = {0}, submitted = {0};
    const struct job_filter labelled = {.labels = &(struct strings){(char *[]){(char *)CALL_LABEL}, 1},
                                        .ids = &unfinished};
    if (engine->settings->host || client_has_worker(&engine->caller))
        return true;
    if (!client_find(&engine->caller, (struct job_filter){.statuses = UNFINISHED_STATUSES}, 0, &unfinished, err) ||
        (unfinished.count && !client_find(&engine->caller, labelled, 0, &calls, err)))
        return false;
    ids_sort(&calls);
    for (size_t i = 0; i < unfinished.count; i++)
        if (!ids_contain(&calls, unfinished.items[i]))
            ids_add(&submitted, unfinished.items[i]);
    return !submitted.count ||
           (sweeper_start(&engine->sweeper, envelope, engine->name.text, err) && client_open(&engine->for_queue, err) &&
            client_work(&engine->for_queue, &submitted, err));
}

void engine_cleanup(struct engine *engine)
{
    struct error err;
    if (engine->has_adopted && !calls_cancel(&engine->caller, engine->name.text, &err))
        notice("cannot cancel the calls' jobs: %s", err.message);

    struct worker *workers[2 + KEPT_SANDBOXES_MAX] = {TAKE(engine->for_calls.worker), TAKE(engine->for_queue.worker)};
    for (size_t i = 0; i < KEPT_SANDBOXES_MAX; i++) {
        workers[2 + i] = engine->kept[i].worker;
        free(engine->kept[i].name);
    }
    for (size_t i = 0; i < COUNT_OF(workers); i++) /* all at once: a client waits only a few seconds */
        if (workers[i])
            worker_ask(workers[i], WORKER_INTERRUPT);
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        worker_cleanup(&workers[i]);
    for (size_t i = 0; i < engine->ending_count; i++)
        worker_free(engine->ending[i]);
    free(engine->ending);

    json_decref(TAKE(engine->lost));
    sweeper_cleanup(&engine->sweeper);
    client_cleanup(&engine->for_queue);
    client_cleanup(&engine->for_calls);
}
