#include "store/queue/enqueue.h"

#include <string.h>

#include "jobs/base/clock.h"

/* Waiting this long counts as much as one point of priority. Since all jobs age alike, their order never changes,
 * and an index can hold it. */
#define PRIORITY_POINT_MS (10 * MINUTE_MS)
#define PRIORITY_MAX INT64_C(1000000000)

struct limits spec_local_limits(const struct spec *spec)
{
    return spec->needs_gathering || runtime_named(spec->runtime)->remote ? (struct limits){0} : spec->limits;
}

static int64_t rank_of(const struct spec *spec, int64_t now_ms)
{
    return now_ms - max64(min64(spec->priority, PRIORITY_MAX), -PRIORITY_MAX) * PRIORITY_POINT_MS;
}

static const char *run_when_of(const struct spec *spec)
{
    if (!spec->when || same_text(spec->when, "succeeded"))
        return NULL;
    /* The retry of a job that has its inputs already does not ask again whether something failed. */
    return spec->needs_gathering ? spec->when : "finished";
}

bool run_create(struct store *store, const struct submit_options *options, const char *manifest, int64_t *id,
                struct error *err)
{
    OWNED_MEMORY char *labels = options->labels ? json_compact(options->labels) : xstrdup("{}");
    if (!db_run(store, SQL_run_insert,
                ARGS(TEXT(scope, options->scope ? options->scope : ""),
                     TEXT(token, options->token ? options->token->name : ""), INT(now_ms, store->now_ms),
                     TEXT(schedule, options->schedule),
                     INT_IF(options->schedule, scheduled_ms, options->scheduled_for_ms), TEXT(manifest, manifest),
                     INT(sandbox_id, options->sandbox), TEXT(labels, labels), TEXT(deliver, options->deliver),
                     TEXT(on_finish, options->on_finish)),
                err))
        return false;
    *id = sqlite3_last_insert_rowid(store->db);
    return true;
}

static bool insert_row(struct store *store, const struct new_job *job, const struct submit_options *options,
                       enum queue_state state, struct error *err)
{
    const struct status_change wait = queue_state_status(state);
    const struct spec *spec = job->spec;
    const struct pack *pack = job->pack ? job->pack : &(struct pack){0};
    struct limits local = spec_local_limits(spec);
    OWNED_MEMORY char *command = strings_json(&spec->command);
    OWNED_MEMORY char *labels = spec->labels ? json_compact(spec->labels) : xstrdup("{}");
    OWNED_MEMORY char *params = spec->params ? json_compact(spec->params) : NULL;
    struct digest spec_sha256 = digest_of(job->spec_json, strlen(job->spec_json));
    const char *isolation = options->sandbox ? "kept" : spec->shared ? "shared" : "fresh";
    return db_run(
        store, SQL_job_insert,
        ARGS(TEXT(name, spec->name), TEXT(scope, options->scope ? options->scope : ""),
             TEXT(queue_state, queue_state_name(state)), TEXT(status, status_name(wait.status)),
             TEXT(reason_code, wait.reason_code), TEXT(reason, wait.reason), INT(now_ms, store->now_ms),
             INT(rank, options->sandbox ? 0 : rank_of(spec, store->now_ms)), INT(ungathered, spec->needs_gathering),
             INT(unapproved, spec->needs_approval), TEXT(run_when, run_when_of(spec)),
             INT(memory_bytes, local.memory_bytes), INT(cpu_millis, local.cpu_millis),
             INT(retries_max, spec->retries.max), INT(retries_on, spec->retries.on),
             INT(backoff_ms, spec->retries.backoff_ms), INT(uses_gateway, spec_uses_gateway(spec)),
             INT(sandbox_id, options->sandbox), INT(reuse_kind, job->reuse.kind),
             TEXT(reuse_key, job->reuse.kind ? job->reuse.key : NULL), INT_IF(job->run_id, run_id, job->run_id),
             INT_IF(job->parent_id, parent_id, job->parent_id), INT_IF(spec->replay_of, replay_of, spec->replay_of),
             TEXT(schedule, options->schedule), INT_IF(options->schedule, scheduled_ms, options->scheduled_for_ms),
             TEXT(key, job->key_digest ? spec->key : NULL), INT_IF(job->key_digest, key_index, job->key_index),
             TEXT(key_digest, job->key_digest), INT(priority, spec->priority), TEXT(runtime, spec->runtime),
             TEXT(image, spec->image), TEXT(policy, spec->policy), INT(policy_id, job->policy_id),
             TEXT(isolation, isolation), TEXT(pack_sha256, job->pack ? pack->sha256.hex : NULL),
             INT(pack_footprint_bytes, pack->footprint_bytes), INT(pack_file_count, pack->file_count),
             TEXT(labels, labels), TEXT(params, params), TEXT(command, command), TEXT(state, spec->state),
             TEXT(token, options->token ? options->token->name : ""), TEXT(spec, job->spec_json),
             TEXT(spec_sha256, spec_sha256.hex)),
        err);
}

bool job_create(struct store *store, const struct new_job *job, const struct submit_options *options, int64_t *id,
                struct error *err)
{
    OWNED(job_row)
    struct job_row row = {
        .state = QUEUE_NEW,
        .unmet = job->has_needs,
        .ungathered = job->spec->needs_gathering,
        .unapproved = job->spec->needs_approval,
        .scope = xstrdup(options->scope ? options->scope : ""),
        .schedule = xstrdup(options->schedule),
        .scheduled_ms = options->scheduled_for_ms,
    };
    enum queue_state state;
    if (!job_next_state(store, &row, &state, err) || !move_check(&row, state, err) ||
        !insert_row(store, job, options, state, err))
        return false;
    *id = sqlite3_last_insert_rowid(store->db);
    if (state == QUEUE_READY)
        txn_wake(store, WAKE_WORK);
    return !job->pack || job_note(store, *id, 0, status_name(queue_state_status(state).status), NULL, err);
}

bool enqueue_ended(struct store *store, const char *name, const struct submit_options *options,
                   struct status_change change, int64_t *id, struct error *err)
{
    int64_t run_id;
    if (!run_create(store, options, options->manifest, &run_id, err) ||
        !db_run(store, SQL_empty_firing_insert,
                ARGS(TEXT(name, name), TEXT(scope, options->scope ? options->scope : ""), INT(now_ms, store->now_ms),
                     INT(run_id, run_id), TEXT(schedule, options->schedule),
                     INT_IF(options->schedule, scheduled_ms, options->scheduled_for_ms)),
                err))
        return false;
    *id = sqlite3_last_insert_rowid(store->db);
    return job_end(store, *id, change, err);
}
