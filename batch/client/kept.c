#include "batch/client/kept.h"

#include <string.h>

#include "store/queue/sandboxes.h"

static bool submit_step(struct store *store, const struct submission *submission, const char *scope, int64_t id,
                        int64_t *job_id, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    if (!store_submit(store, submission, &(struct submit_options){.scope = scope, .sandbox = id}, &ids, err))
        return false;
    *job_id = ids.items[0];
    return true;
}

struct worker *kept_open(const struct envelope *envelope, struct store *store, const json_t *manifest,
                         struct request files, int64_t idle_ms, int64_t *id, int64_t *job_id, struct error *err)
{
    files.step = STEP_PUT;
    files.default_name = "sandbox";
    OWNED(submission) struct submission *submission = request_prepare(envelope, manifest, files, err);
    if (!submission)
        return NULL;
    OWNED(job) struct job first = submission_job(submission, 0);
    OWNED(worker)
    struct worker *worker = worker_keep(envelope->config, store, &first, envelope->scope, idle_ms, id, err);
    return worker && submit_step(store, submission, envelope->scope, *id, job_id, err) ? TAKE(worker) : NULL;
}

static json_t *network_of(const struct spec *spec)
{
    if (spec->network != NETWORK_ALLOW)
        return json_string(spec->network == NETWORK_FULL ? "full" : "none");
    return json_pack("{so so*}", "allow", json_from_strings(&spec->network_allow), "forward",
                     json_deep_copy(spec->network_forward));
}

/* The manifest that would give this spec again, less its command and files. */
static json_t *manifest_of(const struct spec *spec)
{
    json_t *env = json_object();
    for (size_t i = 0; i < spec->env.count; i++) {
        const char *assignment = spec->env.items[i], *equals = strchr(assignment, '=');
        if (equals)
            json_put_at(env, assignment, (size_t)(equals - assignment), json_string(equals + 1));
    }
    json_t *limits = limits_to_settings(&spec->limits);
    const char *name;
    json_t *value;
    json_object_foreach (limits, name, value) { /* from a setting's units to the words of a manifest */
        const char *unit = same_text(name, "timeout") ? "ms" : same_text(name, "cpus") ? "m" : "";
        json_object_set_new(limits, name, json_sprintf("%lld%s", json_integer_value(value), unit));
    }
    return json_pack("{ss so so so so so}", "name", spec->name, "env", env, "labels", json_deep_copy(spec->labels),
                     "limits", limits, "network", network_of(spec), "services", json_from_strings(&spec->services));
}

bool kept_submit(const struct config *config, struct store *store, int64_t id, const json_t *changes,
                 struct request step, int64_t *job_id, struct error *err)
{
    OWNED(kept_sandbox) struct kept_sandbox kept = {0};
    if (!store_sandbox_get(store, id, &kept, err))
        return false;
    OWNED(json) json_t *manifest = manifest_of(kept.spec);
    OWNED(json) json_t *own = json_deep_copy(changes);
    if (own)
        json_object_update_recursive(manifest, own);
    const struct envelope envelope = {config, kept.spec->policy, kept.spec->runtime, kept.spec->image, kept.scope, {0}};
    OWNED(submission) struct submission *submission = request_prepare(&envelope, manifest, step, err);
    return submission && submit_step(store, submission, kept.scope, id, job_id, err);
}

const char *kept_relative_path(const char *path)
{
    if (path && starts_with(path, "/workspace/"))
        path += strlen("/workspace/");
    while (path && starts_with(path, "./"))
        path += strlen("./");
    return path;
}
