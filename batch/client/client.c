#include "batch/client/client.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "batch/client/remote.h"
#include "batch/client/results.h"
#include "batch/client/retry_checks.h"
#include "batch/client/runs.h"
#include "batch/client/schedules.h"
#include "batch/client/states.h"
#include "batch/client/wait.h"
#include "batch/worker/delivery.h"
#include "batch/worker/presence.h"
#include "jobs/base/environment.h"
#include "jobs/base/thread.h"
#include "runtimes/images/setup_root.h"
#include "store/connection/wakeup.h"
#include "store/queue/derive.h"
#include "store/queue/outbox.h"
#include "store/queue/queue.h"
#include "store/queue/setups.h"
#include "store/queue/submit.h"

struct submission *request_prepare(const struct envelope *envelope, const json_t *manifest, struct request request,
                                   struct error *err)
{
    OWNED_MEMORY char *text = json_compact(manifest);
    request.manifest = text;
    OWNED(submission) struct submission *submission = submission_new(envelope);
    return submission_add_request(submission, &request, err) && submission_finish(submission, err) ? TAKE(submission)
                                                                                                   : NULL;
}

void receipt_cleanup(struct receipt *receipt)
{
    ids_cleanup(&receipt->ids);
    ids_cleanup(&receipt->created);
    findings_cleanup(&receipt->findings);
    strings_cleanup(&receipt->advice);
}

static bool local_submit(const struct caller *caller, const struct submission *submission, int64_t sandbox,
                         struct receipt *out, struct error *err)
{
    if (!caller_check_right(caller, RIGHT_RUN, err))
        return false;
    if ((caller->confined || caller->token) && !caller->is_command_line && submission_timetable(submission, NULL))
        return error_invalid(err, "%s; remove the key \"schedule\"",
                             caller->token ? "a schedule is added with POST /v1/schedules or `sandbatch schedule add`"
                                           : "only the operator can add a schedule");
    const struct submit_options options = {.scope = caller->envelope->scope,
                                           .token = caller->token,
                                           .sandbox = sandbox,
                                           .deliver = caller->deliver,
                                           .on_finish = caller->on_finish,
                                           .labels = caller->envelope->labels,
                                           .no_cache = caller->envelope->no_cache,
                                           .created = &out->created,
                                           .images = {setup_image_id, caller->client->config}};
    submission_findings(submission, &out->findings);
    return store_submit(caller->client->store, submission, &options, &out->ids, err);
}

static bool local_retry(const struct caller *caller, const struct ids *ids, bool replay, struct receipt *out,
                        struct error *err)
{
    size_t first = out->ids.count;
    struct store *store = caller->client->store;
    if (!caller_check_right(caller, RIGHT_RUN, err) || !client_check_ids(caller, ids, err))
        return false;
    for (size_t i = 0; i < ids->count; i++)
        if (!retry_check_envelope(caller, ids->items[i], err))
            return false;
    const enum derivation how = replay ? DERIVE_REPLAY : caller->pins_state ? DERIVE_PINNED_RETRY : DERIVE_RETRY;
    if (!store_retry(store, ids, how, caller->token, &out->ids, err))
        return false;
    retry_tell_of_changed_mounts(store, ids);
    for (size_t i = first; i < out->ids.count; i++)
        ids_add(&out->created, out->ids.items[i]);
    return how != DERIVE_RETRY || store_retry_advice(store, &out->created, &out->advice, err) ||
           error_wrap(err, "the jobs are queued");
}

static bool local_find(const struct caller *caller, struct job_filter filter, int64_t limit, struct ids *out,
                       struct error *err)
{
    filter.scope = caller_scope(caller, filter.scope);
    return store_find_jobs(caller->client->store, &filter, limit, out, err);
}

static bool local_check_ids(const struct caller *caller, const struct ids *ids, struct error *err)
{
    OWNED(ids) struct ids seen = {0};
    if (ids->count && !client_find(caller, (struct job_filter){.ids = ids}, 0, &seen, err))
        return false;
    ids_sort(&seen);
    for (const int64_t *id = ids->items; id < ids->items + ids->count; id++) {
        if (ids_contain(&seen, *id))
            continue;
        if (caller->confined)
            return error_as(err, CODE_NOT_FOUND, "there is no job %" PRId64 " in this scope", *id);
        if (!store_check_id(caller->client->store, *id, err))
            return false;
    }
    return true;
}

static char *name_of(const struct caller *caller)
{
    if (caller->who)
        return xstrdup(caller->who);
    char room[4096];
    struct passwd entry, *found = NULL;
    if (getpwuid_r(getuid(), &entry, room, sizeof(room), &found) != 0 || !found)
        return xasprintf("uid %u", (unsigned)getuid());
    const char *sudo_user = getenv_nonempty("SUDO_USER");
    if (sudo_user && !same_text(sudo_user, found->pw_name))
        return xasprintf("%s (sudo from %s)", found->pw_name, sudo_user);
    return xstrdup(found->pw_name);
}

static bool local_cancel(const struct caller *caller, const struct ids *ids, const char *why, struct error *err)
{
    OWNED_MEMORY char *who = name_of(caller);
    OWNED_MEMORY char *reason = xasprintf("cancelled by %s%s%s", who, why ? ": " : "", why ? why : "");
    return caller_check_right(caller, RIGHT_RUN, err) && client_check_ids(caller, ids, err) &&
           store_cancel(caller->client->store, ids, reason, err);
}

static bool local_review(const struct caller *caller, const struct ids *ids, bool approved, const char *why,
                         struct error *err)
{
    OWNED_MEMORY char *who = name_of(caller);
    return caller_check_right(caller, RIGHT_REVIEW, err) && client_check_ids(caller, ids, err) &&
           store_review(caller->client->store, ids, approved, who, why, err);
}

static bool local_withdraw(const struct caller *caller, const struct receipt *receipt, const char *reason,
                           struct error *err)
{
    return !receipt->created.count || store_cancel(caller->client->store, &receipt->created, reason, err);
}

static bool local_find_failed(const struct caller *caller, struct job_filter filter, struct ids *out,
                              struct strings *left_out, struct error *err)
{
    struct store *store = caller->client->store;
    filter.retryable = true;
    if (!filter.statuses)
        filter.statuses = 1U << STATUS_FAILED | 1U << STATUS_TIMEOUT | 1U << STATUS_OOM | 1U << STATUS_ERROR;
    if (!local_find(caller, filter, 0, out, err) || !store_add_skipped(store, out, err))
        return false;
    return store_keep_retryable(store, out, left_out, err) && store_drop_replaced_setups(store, out, err);
}

static bool local_deliver(const struct caller *caller, const struct ids *ids, struct error *err)
{
    return delivery_complete(caller->client->store, ids, caller->deliver, err);
}

static bool local_has_worker(const struct caller *caller)
{
    return presence_found(caller->client->config->home);
}

static const struct queue_operations local_queue = {local_submit,    local_retry,   local_find,      local_find_failed,
                                                    local_check_ids, local_cancel,  local_review,    local_withdraw,
                                                    local_wait,      local_deliver, local_has_worker};

bool client_open(struct client *client, struct error *err)
{
    LOCKED(&client->lock);
    if (client->server.url)
        return remote_open(client, err);
    if (client->store)
        return true;
    client->queue = &local_queue;
    client->results = &local_results;
    client->runs = &local_runs;
    client->states = &local_states;
    client->schedules = &local_schedules;
    client->store = (client->config->only_reads ? store_open_to_read : store_open)(client->config->home, err);
    if (client->store && client->config->on_finish.count)
        store_outbox_enable(client->store);
    return client->store != NULL;
}

void client_cleanup(struct client *client)
{
    worker_cleanup(&client->worker);
    wakeup_cleanup(&client->waiters.fifo);
    store_cleanup(&client->store);
    remote_disconnect(TAKE(client->remote));
    json_decref(TAKE(client->last_ended));
}
