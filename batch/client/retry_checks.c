#include "batch/client/retry_checks.h"

#include <inttypes.h>

#include "batch/output/notice.h"
#include "jobs/manifest/mounts.h"
#include "jobs/manifest/resolve.h"

/* A mount is the one part of a job that is not stored. Jobs of a matrix mostly share theirs, which are walked once. */
void retry_tell_of_changed_mounts(struct store *store, const struct ids *ids)
{
    OWNED(json) json_t *last = NULL;
    for (size_t i = 0; i < ids->count; i++) {
        OWNED(spec) struct spec *spec = NULL;
        OWNED(policy) struct policy *policy = NULL;
        if (!store_job_spec(store, ids->items[i], &spec, &policy, IGNORED_ERROR) || !spec || !spec->mounts ||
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
bool retry_check_envelope(const struct caller *caller, int64_t id, struct error *err)
{
    if (!caller->confined)
        return true;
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
    if (!runtime_check_permitted(envelope, then, spec->runtime, err))
        return false;
    return !envelope->image || same_text(envelope->image, spec->image) ||
           refuse_retry(id, "the image", spec->image, err);
}
