/* Gathers a job's `url` and `from` inputs, once, before its approval and its first attempt. */

#include <stdlib.h>
#include <string.h>

#include "batch/worker/recording.h"
#include "jobs/manifest/gathering.h"

struct collected {
    struct spool *fetched;
    struct needed_jobs needed;
    struct strings paths;
    struct gathered_file *files;
    size_t count;
    struct gathering gathering;
};

static void collected_cleanup(struct collected *inputs)
{
    gathering_cleanup(&inputs->gathering);
    free(inputs->files);
    strings_cleanup(&inputs->paths);
    needed_jobs_cleanup(&inputs->needed);
    spool_free(inputs->fetched);
}

static bool take_artifacts(struct slot *slot, size_t input, const char *name, struct collected *inputs,
                           struct error *err)
{
    size_t first = inputs->needed.count;
    bool flat = json_is_true(json_object_get(json_array_get(slot->claim->spec->inputs, input), "flat"));
    if (!store_needed_jobs(slot->worker->store, slot->claim, name, &inputs->needed, err))
        return false;
    for (const struct needed_job *job = inputs->needed.items + first; job < inputs->needed.items + inputs->needed.count;
         job++) {
        for (size_t i = 0; i < job->artifact_count; i++) {
            if ((job->params && !flat) || inputs->needed.count - first > 1) /* or they would overwrite each other */
                strings_addf(&inputs->paths, "%lld/%s", (long long)job->id, job->artifacts[i].path);
            else
                strings_add(&inputs->paths, job->artifacts[i].path);
            *APPEND(inputs->files, inputs->count) =
                (struct gathered_file){input, inputs->paths.items[inputs->paths.count - 1], job->artifacts[i].blob,
                                       job->artifacts[i].executable, .unfinished = !job->succeeded};
        }
    }
    return true;
}

static bool fetch(const struct config *config, const struct attempt *attempt, size_t input, struct collected *inputs,
                  struct error *err)
{
    const json_t *source = json_array_get(attempt->spec->inputs, input);
    const struct download download = {.url = json_text_at(source, "url"), .sha256 = json_text_at(source, "sha256")};
    if (!gateway_fetch(config, attempt->policy, &download, attempt->stop_fd, spool_write, inputs->fetched,
                       attempt->events, err))
        return error_wrap(err, "fetching %.200s", json_text_at(source, "path"));
    *APPEND(inputs->files, inputs->count) = (struct gathered_file){.input = input, .blob = spool_cut(inputs->fetched)};
    return true;
}

struct repository_fetch {
    struct slot *slot;
    const struct attempt *attempt;
    bool failed;
};

static bool call_git_server(void *context, const char *url, const char *body, sink_fn *sink, void *sink_context,
                            struct buffer *final_url, struct error *err)
{
    const struct repository_fetch *fetch = context;
    const struct download download = {.url = url, .is_git = true, .body = body, .final_url = final_url};
    return gateway_fetch(fetch->slot->worker->config, fetch->attempt->policy, &download, fetch->attempt->stop_fd, sink,
                         sink_context, fetch->attempt->events, err);
}

/* The jobs of one submission share a fetch, and so a commit. Those under different policies do not, since one of those
 * may have no login. */
static bool fetch_repository(void *context, const char *url, const char *ref, struct mirror *out, struct error *err)
{
    struct repository_fetch *fetch = context;
    const struct worker *worker = fetch->slot->worker;
    int64_t submitted_ms = 0;
    if (!store_submitted_ms(worker->store, fetch->slot->claim, &submitted_ms, err))
        return false;
    OWNED_MEMORY char *run = xasprintf("%lld %s", (long long)submitted_ms, fetch->attempt->policy->name);
    const struct mirror_request request = {
        worker->config->home, worker->config->tmp_folder, url, ref, run, call_git_server, fetch};
    fetch->failed = !mirror_fetch(&request, out, err);
    return !fetch->failed;
}

static bool list_needs(struct slot *slot, struct collected *inputs, struct error *err)
{
    OWNED_MEMORY char *text = store_describe_needs(slot->worker->store, slot->claim, err);
    if (!text || !spool_write(inputs->fetched, text, strlen(text), err))
        return false;
    *APPEND(inputs->files, inputs->count) =
        (struct gathered_file){.blob = spool_cut(inputs->fetched), .lists_needs = true};
    return true;
}

static bool give_up(struct outcome *outcome, enum reason code, const struct error *err)
{
    outcome_set(outcome, STATUS_ERROR, err->code == CODE_DISK_FULL ? REASON_DISK_FULL : code, "%s", err->message);
    outcome->transient = err->kind == ERROR_TRANSIENT && code != REASON_FETCH_FAILED; /* a fetch has had its retries */
    return false;
}

struct gathered_write {
    struct event_log *events;
    const struct gathering *gathering;
    struct outcome *outcome;
    bool stored;
};

static bool write_gathered(struct slot *slot, void *context, bool may_shed, struct error *err)
{
    struct gathered_write *write = context;
    const struct gathering *gathering = write->gathering;
    write->stored =
        event_log_flush(write->events, err) &&
        store_gathered(slot->worker->store, slot->claim, gathering->spec, &gathering->pack, &gathering->findings, err);
    if (write->stored || !may_shed || err->code != CODE_DISK_FULL)
        return write->stored;
    outcome_set(write->outcome, STATUS_ERROR, REASON_DISK_FULL, "its url and from inputs could not be stored: %s",
                err->message);
    return true;
}

bool gather_inputs(struct slot *slot, const struct attempt *attempt, struct event_log *events, struct outcome *outcome)
{
    const char *tmp_folder = slot->worker->config->tmp_folder;
    OWNED(collected) struct collected inputs = {.fetched = spool_new(tmp_folder)};
    struct error err;
    for (size_t i = 0; i < json_array_size(attempt->spec->inputs); i++) {
        const json_t *source = json_array_get(attempt->spec->inputs, i);
        if (json_text_at(source, "from") && !take_artifacts(slot, i, json_text_at(source, "from"), &inputs, &err))
            return give_up(outcome, REASON_INTERNAL, &err);
        if (json_text_at(source, "url") && !fetch(slot->worker->config, attempt, i, &inputs, &err))
            return give_up(outcome, REASON_FETCH_FAILED, &err);
    }
    if (attempt->spec->when && !list_needs(slot, &inputs, &err))
        return give_up(outcome, REASON_INTERNAL, &err);
    struct repository_fetch fetching = {slot, attempt, false};
    const struct gathered_repos repos = {slot->worker->config->home, fetch_repository, &fetching};
    if (!gathering_run(tmp_folder, attempt->spec, attempt->policy, attempt->pack, inputs.files, inputs.count, &repos,
                       &inputs.gathering, &err)) {
        const enum reason code = err.kind == ERROR_INVALID ? REASON_INVALID_INPUT : REASON_INTERNAL;
        return give_up(outcome, fetching.failed ? REASON_FETCH_FAILED : code, &err);
    }
    if (inputs.gathering.rejection) {
        findings_extend(&outcome->findings, &inputs.gathering.findings);
        outcome_set(outcome, STATUS_REJECTED, REASON_GUARDRAIL, "%s", inputs.gathering.rejection);
        return false;
    }
    struct gathered_write write = {events, &inputs.gathering, outcome, false};
    return !record_patiently(slot, write_gathered, &write) || write.stored;
}
