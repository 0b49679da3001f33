#include "batch/client/operator.h"

#include "batch/worker/delivery.h"
#include "batch/worker/setups.h"
#include "jobs/git/mirror.h"
#include "runtimes/images/catalog.h"
#include "runtimes/sandbox/snapshot.h"
#include "store/connection/reserve.h"
#include "store/queue/setups.h"

static bool collect_runtimes(const struct config *config, int64_t *freed_bytes, struct error *err)
{
    snapshot_prune(config);
    mirrors_prune(config->home);
    if (!image_gc(config, freed_bytes, err))
        return false;
    for (const struct backend *const *backend = backends; *backend; backend++)
        if ((*backend)->collect_garbage)
            (*backend)->collect_garbage(config);
    return true;
}

bool client_gc(struct client *client, const struct retention *retention, struct gc_report *report, struct error *err)
{
    const struct config *config = client->config;
    bool collected = client_open(client, err) && store_gc(client->store, retention, report, err);
    if (!collected && err->kind == ERROR_TRANSIENT && !retention->dry_run) { /* the disk is full */
        const int64_t jobs = report->jobs;
        store_reserve_spend(config->home);
        collected = client_open(client, err) && store_gc(client->store, retention, report, err);
        report->jobs += jobs;
    }
    if (client->store)
        store_reserve_make(config->home);
    if (!collected || retention->dry_run)
        return collected;
    return setups_prune(config, client->store, err) && collect_runtimes(config, &report->freed_bytes, err);
}

char *client_prepare_delivery(struct client *client, const char *path, struct error *err)
{
    if (!client_open(client, err))
        return NULL;
    return delivery_prepare(client->store, path, err);
}

bool client_read_job(struct client *client, int64_t id, struct stored_job *out, struct error *err)
{
    return store_read_job(client->store, id, out, err);
}

char *client_token_add(struct client *client, const struct token *token, struct error *err)
{
    if (!client_open(client, err))
        return NULL;
    return store_token_add(client->store, token, err);
}

bool client_tokens(struct client *client, row_fn *take, void *context, struct error *err)
{
    return client_open(client, err) && store_tokens(client->store, take, context, err);
}

bool client_token_remove(struct client *client, const char *name, int64_t *unfinished, struct error *err)
{
    return client_open(client, err) && store_token_remove(client->store, name, unfinished, err);
}

bool client_setups(struct client *client, const char *scope, row_fn *take, void *context, struct error *err)
{
    return client_open(client, err) && store_setups(client->store, scope, take, context, err);
}

bool client_setups_remove(struct client *client, const struct ids *ids, struct error *err)
{
    return store_setups_remove(client->store, ids, err) && setups_prune(client->config, client->store, err);
}

bool client_setups_refresh(const struct caller *caller, const struct ids *ids, struct receipt *out, struct error *err)
{
    return store_check_setups(caller->client->store, ids, err) && client_retry(caller, ids, false, out, err);
}

bool client_keep_image(struct client *client, int64_t job_id, const char *name, const char *source, struct error *err)
{
    OWNED(image) struct image *image = setups_open_image(client->config, client->store, job_id, err);
    return image && image_keep_as(client->config, image, name, source, err);
}
