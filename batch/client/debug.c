#include "batch/client/debug.h"

#include <inttypes.h>
#include <stdlib.h>

#include "jobs/base/clock.h"
#include "jobs/base/environment.h"
#include "store/queue/derive.h"
#include "store/queue/replay.h"

/* Of the job's spec it keeps what a command can see, and nothing that happens before or after one. */
static struct spec *step_spec(const struct debug_request *request)
{
    const struct stored_job *job = request->job;
    struct spec *spec = spec_copy(job->spec);
    spec->step = STEP_COMMAND;
    spec->retries = (struct retries){0};
    spec->shared = false;
    if (request->replay && !spec->replay_of)
        spec->replay_of = job->id;
    strings_cleanup(&spec->needs);
    strings_cleanup(&spec->compile);
    strings_cleanup(&spec->command);
    strings_extend(&spec->command, (const char *const *)request->command->items);

    /* So that no filter or statistic takes it for one of the job's kind. */
    free(spec->name);
    spec->name = xstrdup("debug");
    json_decref(TAKE(spec->params));
    json_decref(spec->labels);
    spec->labels = json_pack("{so}", "debug", json_sprintf("%" PRId64, job->id));

    OWNED(strings) struct strings env = {0};
    strings_addf(&env, "SANDBATCH_JOB_ID=%" PRId64, job->id);
    if (request->terminal) {
        strings_addf(&env, "TERM=%s", request->term);
        spec->limits.timeout_ms = job->policy->max.timeout_ms;
    }
    environment_merge(&spec->env, &env);
    return spec;
}

struct worker *debug_open(const struct caller *caller, const struct debug_request *request, struct receipt *out,
                          struct error *err)
{
    const struct client *client = caller->client;
    const struct stored_job *job = request->job;
    OWNED(spec) struct spec *spec = step_spec(request);
    if (spec->replay_of && !store_check_replayable(client->store, spec->replay_of, err)) {
        error_prefix(err, "cannot replay job %" PRId64, job->id);
        return NULL;
    }
    int64_t sandbox, id;
    OWNED(worker)
    struct worker *worker =
        worker_keep(client->config, client->store, &(struct job){.spec = spec, .policy = job->policy}, job->scope,
                    HOUR_MS, request->terminal, &sandbox, err);
    if (!worker || !store_debug(client->store, job->id, spec, sandbox, &id, err))
        return NULL;
    ids_add(&out->ids, id);
    ids_add(&out->created, id);
    return TAKE(worker);
}
