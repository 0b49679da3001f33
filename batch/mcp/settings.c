#include "batch/mcp/settings.h"

#include "batch/mcp/installers.h"

/* A manifest may choose its policy, runtime and image unless they are pinned, but no call may. So this pins what a job
 * gets that asks for nothing. That job also shows a bad flag now, and not in every call. */
bool mcp_settings_complete(struct mcp_settings *settings, struct error *err)
{
    struct envelope *envelope = &settings->envelope;
    OWNED(json)
    json_t *manifest = json_pack("{ss so}", "command", "true", "preload", json_from_strings(&settings->preload));
    if (!(settings->sample = request_prepare(envelope, manifest, (struct request){0}, err)))
        return false;
    settings->sample_job = submission_job(settings->sample, 0);
    settings->policy = settings->sample_job.policy;
    envelope->policy = settings->sample_job.spec->policy;
    envelope->runtime = settings->sample_job.spec->runtime;
    envelope->image = settings->sample_job.spec->image;
    settings->installers = installers_allowed(settings->policy, envelope->package_indexes, err);
    return settings->installers != NULL;
}

void mcp_settings_cleanup(struct mcp_settings *settings)
{
    json_decref(settings->installers);
    job_cleanup(&settings->sample_job);
    submission_cleanup(&settings->sample);
}
