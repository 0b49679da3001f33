/* Gathers a job's `url` and `from` inputs, once, before its approval and its first attempt. */

#include <stdlib.h>

#include "batch/worker/internal.h"
#include "jobs/manifest/gathering.h"

struct haul {
    struct spool *fetched;
    struct needed_jobs needed;
    struct strings paths;
    struct gathered_file *files;
    size_t count;
    struct gathering gathering;
};

static void haul_cleanup(struct haul *haul)
{
    gathering_cleanup(&haul->gathering);
    free(haul->files);
    strings_cleanup(&haul->paths);
    needed_jobs_cleanup(&haul->needed);
    spool_free(haul->fetched);
}

static bool take_artifacts(struct slot *slot, size_t input, const char *name, struct haul *haul, struct error *err)
{
    size_t first = haul->needed.count;
    if (!store_needed_jobs(slot->worker->store, slot->claim, name, &haul->needed, err))
        return false;
    for (const struct needed_job *job = haul->needed.items + first; job < haul->needed.items + haul->needed.count;
         job++) {
        for (size_t i = 0; i < job->artifact_count; i++) {
            if (job->params || haul->needed.count - first > 1) /* or they would overwrite each other */
                strings_addf(&haul->paths, "%lld/%s", (long long)job->id, job->artifacts[i].path);
            else
                strings_add(&haul->paths, job->artifacts[i].path);
            *APPEND(haul->files, haul->count) =
                (struct gathered_file){input, haul->paths.items[haul->paths.count - 1], job->artifacts[i].blob};
        }
    }
    return true;
}

static bool fetch(const struct attempt *attempt, size_t input, struct haul *haul, struct error *err)
{
    const json_t *source = json_array_get(attempt->spec->inputs, input);
    if (!gateway_fetch(attempt->policy, json_text_at(source, "url"), json_text_at(source, "sha256"), attempt->stop_fd,
                       spool_write, haul->fetched, attempt->events, err))
        return error_wrap(err, "fetching %.200s", json_text_at(source, "path"));
    *APPEND(haul->files, haul->count) = (struct gathered_file){input, NULL, spool_cut(haul->fetched)};
    return true;
}

static bool record_gathered(struct slot *slot, void *context, struct error *err)
{
    const struct gathering *gathering = context;
    return store_gathered(slot->worker->store, slot->claim, gathering->spec, &gathering->pack, &gathering->findings,
                          err);
}

static bool give_up(struct outcome *outcome, enum reason code, const struct error *err)
{
    outcome_set(outcome, STATUS_ERROR, code, "%s", err->message);
    outcome->transient = err->kind == ERROR_TRANSIENT && code != REASON_FETCH_FAILED; /* a fetch has had its retries */
    return false;
}

bool gather_inputs(struct slot *slot, const struct attempt *attempt, struct outcome *outcome)
{
    const char *tmp_folder = slot->worker->config->tmp_folder;
    OWNED(haul) struct haul haul = {.fetched = spool_new(tmp_folder)};
    struct error err;
    for (size_t i = 0; i < json_array_size(attempt->spec->inputs); i++) {
        const json_t *source = json_array_get(attempt->spec->inputs, i);
        if (json_text_at(source, "from") && !take_artifacts(slot, i, json_text_at(source, "from"), &haul, &err))
            return give_up(outcome, REASON_INTERNAL, &err);
        if (json_text_at(source, "url") && !fetch(attempt, i, &haul, &err))
            return give_up(outcome, REASON_FETCH_FAILED, &err);
    }
    if (!gathering_run(tmp_folder, attempt->spec, attempt->policy, attempt->pack, haul.files, haul.count,
                       &haul.gathering, &err))
        return give_up(outcome, err.kind == ERROR_INVALID ? REASON_INVALID_INPUT : REASON_INTERNAL, &err);
    if (haul.gathering.rejection) {
        findings_extend(&outcome->findings, &haul.gathering.findings);
        outcome_set(outcome, STATUS_REJECTED, REASON_GUARDRAIL, "%s", haul.gathering.rejection);
        return false;
    }
    slot_insists(slot, record_gathered, &haul.gathering);
    return true;
}
