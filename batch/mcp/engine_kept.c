/* The engine's kept sandboxes, which calls know by name. */
#include <stdlib.h>

#include "batch/client/kept.h"
#include "batch/mcp/engine.h"
#include "jobs/base/clock.h"
#include "jobs/base/thread.h"

enum { KEPT_IN_SCOPE_MAX = 16 };
#define IDLE_MS HOUR_MS
#define PACKAGES_DISK_BYTES GIB

/* With a NULL name, a free place. */
static struct named_sandbox *find(struct engine *engine, const char *name)
{
    for (size_t i = 0; i < KEPT_SANDBOXES_MAX; i++)
        if (same_text(engine->kept[i].name, name))
            return &engine->kept[i];
    return NULL;
}

/* Does not wait for the sandbox's worker, which may be in the middle of a slow hook. */
static void forget(struct engine *engine, struct named_sandbox *sandbox)
{
    size_t left = 0;
    for (size_t i = 0; i < engine->ending_count; i++) {
        if (worker_has_ended(engine->ending[i]))
            worker_free(engine->ending[i]);
        else
            engine->ending[left++] = engine->ending[i];
    }
    engine->ending_count = left;
    worker_ask(sandbox->worker, WORKER_FINISH);
    *APPEND(engine->ending, engine->ending_count) = sandbox->worker; // NOLINT(bugprone-sizeof-expression)
    free(sandbox->name);
    *sandbox = (struct named_sandbox){0};
}

/* NULL, for the policy's defaults, unless packages can be installed and there can be more room for them. */
static json_t *opening_limits(const struct mcp_settings *settings)
{
    const struct limits *usual = &settings->policy->defaults, *max = &settings->policy->max;
    int64_t more_bytes =
        min64(min64(PACKAGES_DISK_BYTES, max->disk_bytes) - usual->disk_bytes, max->memory_bytes - usual->memory_bytes);
    if (!json_object_size(settings->installers) || more_bytes <= 0)
        return NULL;
    return json_pack("{sI sI}", "disk", (json_int_t)usual->disk_bytes + more_bytes, "memory",
                     (json_int_t)usual->memory_bytes + more_bytes);
}

/* A sandbox gets IP sockets when it starts, or never. Where only a job with network has them, the opening step, which
 * runs nothing, asks for some host that the policy allows. */
static json_t *opening_network(const struct policy *policy)
{
    if (policy->ip_sockets || (!policy->network_full && !policy->network_allow.count))
        return NULL;
    if (policy->network_full)
        return json_string("full");
    const char *pattern = policy->network_allow.items[0];
    bool every_host = same_text(pattern, "*") || starts_with(pattern, "*:"); /* which a job may not ask for */
    return json_pack("{s[s+]}", "allow", every_host ? "host.invalid" : "", pattern + every_host);
}

static bool forget_if_lost(struct engine *engine, struct named_sandbox *sandbox, struct error *err)
{
    if (!sandbox || !sandbox->name)
        return true;
    OWNED(json) json_t *stored = kept_record(&engine->caller, sandbox->id, err);
    const char *reason = json_text_at(stored, "reason");
    if (!stored && err->kind != ERROR_INVALID)
        return false;
    if (same_text(json_text_at(stored, "state"), "open") && !worker_has_ended(sandbox->worker))
        return true;
    json_object_set_new(engine->lost, sandbox->name, json_lossy_text(reason ? reason : "it was closed"));
    forget(engine, sandbox);
    return true;
}

static struct named_sandbox *free_place(struct engine *engine, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    for (size_t i = 0; i < KEPT_SANDBOXES_MAX && !find(engine, NULL); i++) {
        strings_add(&names, engine->kept[i].name);
        if (!forget_if_lost(engine, &engine->kept[i], err))
            return NULL;
    }
    OWNED_MEMORY char *list = strings_join(&names, ", ");
    if (!find(engine, NULL))
        error_invalid(err, "at most %d sandboxes are kept at once; use one of these, or close_sandbox it: %s",
                      KEPT_SANDBOXES_MAX, list);
    return find(engine, NULL);
}

/* A host's clients can start as many servers as they like, and no worker counts what a kept sandbox takes. */
static bool check_room_in_scope(struct engine *engine, struct error *err)
{
    if (!engine->settings->host)
        return true;
    OWNED(json) json_t *open = kept_list(&engine->caller, engine->caller.envelope->scope, false, err);
    if (!open)
        return false;
    return json_array_size(open) < KEPT_IN_SCOPE_MAX ||
           error_as(err, CODE_NOT_PERMITTED,
                    "%d sandboxes are kept in this scope, which is the limit; close_sandbox one, or use a fresh one",
                    KEPT_IN_SCOPE_MAX);
}

static struct named_sandbox *open_named(struct engine *engine, const char *name, struct error *err)
{
    OWNED(json)
    json_t *manifest =
        json_pack("{ss* so* so*}", "user", engine->settings->user, "limits", opening_limits(engine->settings),
                  "network", opening_network(engine->settings->policy));
    struct named_sandbox *sandbox = free_place(engine, err);
    OWNED(receipt) struct receipt first_step = {0};
    if (!sandbox || !check_room_in_scope(engine, err) || !engine_adopt(engine, manifest, err) ||
        !(sandbox->worker = kept_open(&engine->caller, manifest,
                                      (struct request){.keeps_processes = engine->settings->keeps_processes}, IDLE_MS,
                                      &sandbox->id, &first_step, err)))
        return NULL;
    sandbox->name = xstrdup(name);
    return sandbox;
}

static bool submit_step(struct engine *engine, const struct named_sandbox *sandbox, const json_t *changes,
                        struct request step, int64_t *id, struct error *err)
{
    OWNED(receipt) struct receipt one = {0};
    if (!kept_submit(&engine->caller, sandbox->id, changes, step, &one, err))
        return false;
    *id = one.ids.items[0];
    return true;
}

bool engine_step(struct engine *engine, const char *name, json_t *changes, struct request step, int64_t *id,
                 struct buffer *lost, struct error *err)
{
    LOCKED(&engine->lock);
    if (engine->settings->keeps_no_sandboxes)
        return error_as(err, CODE_NOT_PERMITTED, "this server has no worker, so it keeps no sandbox; leave that out");
    if (!json_object_get(changes, "network"))
        json_object_set_new(changes, "network", json_string("none"));
    /* It may be lost while the step is packed, so only a refusal tells. */
    struct named_sandbox *sandbox = find(engine, name);
    if (!sandbox || worker_has_ended(sandbox->worker) || !submit_step(engine, sandbox, changes, step, id, err)) {
        if (!forget_if_lost(engine, sandbox, err) || find(engine, name) /* refused for another reason */ ||
            !(sandbox = open_named(engine, name, err)) || !submit_step(engine, sandbox, changes, step, id, err))
            return false;
    }
    if (json_object_get(engine->lost, name))
        buffer_add(lost, json_text_at(engine->lost, name));
    json_object_del(engine->lost, name);
    return true;
}

bool engine_has_packages(struct engine *engine, const char *name, bool installing)
{
    LOCKED(&engine->lock);
    struct named_sandbox *sandbox = find(engine, name);
    if (sandbox && installing)
        sandbox->has_packages = true;
    return sandbox && sandbox->has_packages;
}

bool engine_close_sandbox(struct engine *engine, const char *name, bool *was_open, struct error *err)
{
    LOCKED(&engine->lock);
    if (!forget_if_lost(engine, find(engine, name), err))
        return false;
    json_object_del(engine->lost, name);
    struct named_sandbox *sandbox = find(engine, name);
    *was_open = sandbox != NULL;
    if (sandbox && !kept_close(&engine->caller, sandbox->id, "close_sandbox was called", err))
        return false;
    if (sandbox)
        forget(engine, sandbox);
    return true;
}
