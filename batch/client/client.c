#include "batch/client/client.h"

#include <inttypes.h>
#include <poll.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "batch/output/notice.h"
#include "jobs/base/thread.h"
#include "jobs/manifest/mounts.h"
#include "runtimes/images/setup_root.h"
#include "store/connection/bell.h"
#include "store/queue/outbox.h"
#include "store/queue/queue.h"
#include "store/queue/state.h"
#include "store/queue/submit.h"

bool worker_has_ended(const struct worker *worker)
{
    return poll(&(struct pollfd){worker_ended_fd(worker), POLLIN, 0}, 1, 0) > 0;
}

bool client_open(struct client *client, struct error *err)
{
    LOCKED(&client->lock);
    if (client->store)
        return true;
    client->store = (client->config->only_reads ? store_open_to_read : store_open)(client->config->home, err);
    if (client->store && client->config->on_finish.count)
        store_outbox_enable(client->store);
    return client->store != NULL;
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
    return worker && worker_start(worker, err) && (client->worker = TAKE(worker));
}

void client_cleanup(struct client *client)
{
    worker_cleanup(&client->worker);
    bell_cleanup(&client->waiters.fifo);
    store_cleanup(&client->store);
}

bool caller_check_right(const struct caller *caller, enum right right, struct error *err)
{
    static const struct {
        unsigned roles;
        const char *needs;
    } rights[] = {
        [RIGHT_RUN] = {1U << ROLE_SUBMIT | 1U << ROLE_ADMIN, "changes nothing; this needs a submit or admin token"},
        [RIGHT_SEE_ALL] = {1U << ROLE_READ | 1U << ROLE_ADMIN, "sees only its scope; this needs a read or admin token"},
        [RIGHT_REVIEW] = {1U << ROLE_ADMIN, "cannot approve or reject; this needs an admin token"},
    };
    const struct token *token = caller->token;
    return !token || (rights[right].roles & 1U << token->role) ||
           error_as(err, CODE_NOT_PERMITTED, "a %s token %s", role_names[token->role], rights[right].needs);
}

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
}

bool client_submit(const struct caller *caller, const struct submission *submission, int64_t sandbox,
                   struct receipt *out, struct error *err)
{
    if (!caller_check_right(caller, RIGHT_RUN, err))
        return false;
    if ((caller->confined || caller->token) && submission_timetable(submission, NULL))
        return error_invalid(err, "only the operator can add a schedule; remove the key \"schedule\"");
    const struct submit_options options = {.scope = caller->envelope->scope,
                                           .token = caller->token,
                                           .sandbox = sandbox,
                                           .deliver = caller->deliver,
                                           .created = &out->created,
                                           .images = {setup_image_id, caller->client->config}};
    return store_submit(caller->client->store, submission, &options, &out->ids, err);
}

/* A mount is the one part of a job that is not stored. Jobs of a matrix mostly share theirs, which are walked once. */
static void tell_of_changed_mounts(struct store *store, const struct ids *ids)
{
    OWNED(json) json_t *last = NULL;
    for (size_t i = 0; i < ids->count; i++) {
        OWNED(spec) struct spec *spec = NULL;
        OWNED(policy) struct policy *policy = NULL;
        struct error unused;
        if (!store_job_spec(store, ids->items[i], &spec, &policy, &unused) || !spec || !spec->mounts ||
            json_equal(spec->mounts, last))
            continue;
        json_decref(last);
        last = json_incref(spec->mounts);
        OWNED(strings) struct strings changed = {0};
        mounts_list_changed(spec, &changed);
        for (size_t j = 0; j < changed.count; j++)
            notice("job %lld: the mounted %s has changed since it was first submitted", (long long)ids->items[i],
                   changed.items[j]);
    }
}

static bool refuse_retry(int64_t id, const char *what, const char *name, struct error *err)
{
    return error_as(err, CODE_NOT_PERMITTED,
                    "a retry of job %" PRId64 " would keep %s \"%.200s\", which is not what this token's jobs get now; "
                    "submit its manifest again",
                    id, what, name);
}

/* A retry keeps all that its job had, and the operator may have put that job in this scope, or tightened a pin since.
 */
static bool check_within_envelope(const struct caller *caller, int64_t id, struct error *err)
{
    const struct envelope *envelope = caller->envelope;
    OWNED(spec) struct spec *spec = NULL;
    OWNED(policy) struct policy *then = NULL;
    OWNED(policy) struct policy *now = NULL;
    if (!store_job_spec(caller->client->store, id, &spec, &then, err) ||
        (envelope->policy && !(now = policy_load(envelope->config->home, envelope->policy, err))))
        return false;
    if (!spec) /* the store says why it cannot be retried */
        return true;
    if (envelope->remote && json_array_size(spec->mounts))
        return error_as(err, CODE_NOT_PERMITTED,
                        "job %" PRId64 " mounts a path of the server, so only an admin token can retry it", id);
    if (now && !json_equal(then->json, now->json))
        return refuse_retry(id, "its own copy of the policy", spec->policy, err);
    if (envelope->runtime && !same_text(envelope->runtime, spec->runtime))
        return refuse_retry(id, "the runtime", spec->runtime, err);
    return !envelope->image || same_text(envelope->image, spec->image) ||
           refuse_retry(id, "the image", spec->image, err);
}

bool client_retry(const struct caller *caller, const struct ids *ids, bool replay, struct receipt *out,
                  struct error *err)
{
    size_t first = out->ids.count;
    struct store *store = caller->client->store;
    if (!caller_check_right(caller, RIGHT_RUN, err) || !client_check_ids(caller, ids, err))
        return false;
    for (size_t i = 0; caller->confined && i < ids->count; i++)
        if (!check_within_envelope(caller, ids->items[i], err))
            return false;
    if (!(caller->pins_state && !replay ? store_retry_pinned(store, ids, &out->ids, err)
                                        : store_retry_for(store, caller->token, ids, replay, &out->ids, err)))
        return false;
    tell_of_changed_mounts(store, ids);
    for (size_t i = first; i < out->ids.count; i++)
        ids_add(&out->created, out->ids.items[i]);
    return true;
}

bool client_find(const struct caller *caller, struct job_filter filter, int64_t limit, struct ids *out,
                 struct error *err)
{
    if (caller->confined)
        filter.scope = caller->envelope->scope ? caller->envelope->scope : "";
    return store_find_jobs(caller->client->store, &filter, limit, out, err);
}

bool client_check_ids(const struct caller *caller, const struct ids *ids, struct error *err)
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
    const char *sudo_user = getenv("SUDO_USER");
    if (sudo_user && *sudo_user && !same_text(sudo_user, found->pw_name))
        return xasprintf("%s (sudo from %s)", found->pw_name, sudo_user);
    return xstrdup(found->pw_name);
}

bool client_cancel(const struct caller *caller, const struct ids *ids, const char *why, struct error *err)
{
    OWNED_MEMORY char *who = name_of(caller);
    OWNED_MEMORY char *reason = xasprintf("cancelled by %s%s%s", who, why ? ": " : "", why ? why : "");
    return caller_check_right(caller, RIGHT_RUN, err) && client_check_ids(caller, ids, err) &&
           store_cancel(caller->client->store, ids, reason, err);
}

bool client_review(const struct caller *caller, const struct ids *ids, bool approved, const char *why,
                   struct error *err)
{
    OWNED_MEMORY char *who = name_of(caller);
    return caller_check_right(caller, RIGHT_REVIEW, err) && client_check_ids(caller, ids, err) &&
           store_review(caller->client->store, ids, approved, who, why, err);
}

bool client_withdraw(const struct caller *caller, const struct receipt *receipt, const char *reason, struct error *err)
{
    return !receipt->created.count || store_cancel(caller->client->store, &receipt->created, reason, err);
}
