#include "batch/client/kept.h"

#include <string.h>

#include "batch/client/wait.h"
#include "batch/output/record.h"
#include "store/queue/sandboxes.h"

struct worker *kept_open(const struct caller *caller, const json_t *manifest, struct request files, int64_t idle_ms,
                         int64_t *id, struct receipt *out, struct error *err)
{
    const struct envelope *envelope = caller->envelope;
    files.step = STEP_PUT;
    files.default_name = "sandbox";
    OWNED(submission) struct submission *submission = request_prepare(envelope, manifest, files, err);
    if (!submission)
        return NULL;
    OWNED(job) struct job first = submission_job(submission, 0);
    OWNED(worker)
    struct worker *worker =
        worker_keep(envelope->config, caller->client->store, &first, envelope->scope, idle_ms, NULL, id, err);
    return worker && client_submit(caller, submission, *id, out, err) ? TAKE(worker) : NULL;
}

static bool find(const struct caller *caller, int64_t id, struct kept_sandbox *out, struct error *err)
{
    return store_sandbox_get(caller->client->store, id, out, err) &&
           (!caller->confined || same_text(out->scope, caller->envelope->scope) || no_such_sandbox(id, err));
}

json_t *kept_record(const struct caller *caller, int64_t id, struct error *err)
{
    OWNED(kept_sandbox) struct kept_sandbox kept = {0};
    if (!find(caller, id, &kept, err))
        return NULL;
    return json_pack("{sI ss ss ss ss ss so so so sI so}", "id", (json_int_t)kept.id, "name", kept.spec->name, "state",
                     kept_state_name(kept.state), "runtime", kept.spec->runtime, "image", kept.spec->image, "policy",
                     kept.spec->policy, "scope", json_lossy_text(kept.scope), "opened_at", record_time(kept.opened_ms),
                     "used_at", record_time(kept.used_ms), "idle_ms", (json_int_t)kept.idle_ms, "reason",
                     json_lossy_text(kept.reason));
}

json_t *kept_list(const struct caller *caller, const char *scope, bool closed_too, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    OWNED(json) json_t *list = json_array();
    if (!store_sandbox_list(caller->client->store, scope, closed_too, &ids, err))
        return NULL;
    for (size_t i = 0; i < ids.count; i++)
        if (json_array_append_new(list, kept_record(caller, ids.items[i], err)) != 0)
            return NULL;
    return TAKE(list);
}

bool kept_submit(const struct caller *caller, int64_t id, const json_t *changes, struct request step,
                 struct receipt *out, struct error *err)
{
    OWNED(kept_sandbox) struct kept_sandbox kept = {0};
    if (!find(caller, id, &kept, err))
        return false;
    step.session |= kept.spec->session && step.step == STEP_COMMAND;
    step.opened = kept.spec;
    step.default_name = kept.spec->name;
    OWNED(json) json_t *nothing = json_object();
    const struct envelope opened = {.config = caller->client->config,
                                    .policy = kept.spec->policy,
                                    .policy_text = kept.policy->text,
                                    .runtime = kept.spec->runtime,
                                    .image = kept.spec->image,
                                    .scope = kept.scope};
    struct caller within = *caller;
    within.envelope = &opened;
    OWNED(submission) struct submission *submission = request_prepare(&opened, changes ? changes : nothing, step, err);
    return submission && client_submit(&within, submission, id, out, err);
}

bool kept_close(const struct caller *caller, int64_t id, const char *why, struct error *err)
{
    OWNED(kept_sandbox) struct kept_sandbox kept = {0};
    return find(caller, id, &kept, err) && store_sandbox_request_close(caller->client->store, id, why, err) &&
           client_wait(caller, &(struct waiting){.sandbox = id}, err);
}
