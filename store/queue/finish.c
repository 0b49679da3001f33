/* Ends a claim: with an outcome, with gathered inputs, or because its owner died. */
#include <inttypes.h>
#include <string.h>

#include "jobs/base/clock.h"
#include "jobs/base/text.h"
#include "store/blobs/blobs.h"
#include "store/queue/enqueue.h"
#include "store/queue/next_attempt.h"
#include "store/queue/output_digest.h"
#include "store/queue/queue.h"
#include "store/queue/sandboxes.h"
#include "store/queue/state.h"
#include "store/queue/trace_rows.h"

#define MEASURE(name, value) INT_IF((value) != UNMEASURED, name, value)

/* NULL when the bytes are valid text as they are. */
static char *repaired_text(const struct output *output)
{
    if (text_is_valid(buffer_text(&output->kept), output->kept.size))
        return NULL;
    struct buffer text = {0};
    text_append_valid(&text, output->kept.data, output->kept.size);
    return buffer_take(&text);
}

static bool was_seen(const struct output *output)
{
    return output->total_bytes != UNMEASURED || output->kept.size;
}

static bool put_attempt(struct store *store, const struct job_row *job, const struct outcome *outcome,
                        struct status_change change, struct error *err)
{
    const struct output *out = &outcome->out, *errors = &outcome->err;
    OWNED_MEMORY char *stdout_text = repaired_text(out);
    OWNED_MEMORY char *stderr_text = repaired_text(errors);
    const struct digest sha256 = output_digest(&out->kept, &errors->kept);
    OWNED_MEMORY char *enforced = outcome->enforced ? json_compact(outcome->enforced) : NULL;
    OWNED_MEMORY char *changed_files = outcome->changed_files ? json_compact(outcome->changed_files) : NULL;
    return db_run(
        store, SQL_attempt_end,
        ARGS(INT(id, job->id), INT(attempt, job->attempts), TEXT(status, status_name(change.status)),
             TEXT(reason_code, change.reason_code), TEXT(reason, change.reason), MEASURE(exit_code, outcome->exit_code),
             INT_IF(outcome->signal, signal, outcome->signal), INT(now_ms, store->now_ms),
             MEASURE(startup_ms, outcome->startup_ms), MEASURE(run_ms, outcome->run_ms),
             MEASURE(compile_ms, outcome->compile_ms), TEXT(cause, outcome->cause), MEASURE(cpu_ms, outcome->cpu_ms),
             MEASURE(peak_memory_bytes, outcome->peak_memory_bytes),
             TEXT(start_mode, start_mode_name(outcome->start_mode)), TEXT(image_digest, outcome->image_digest),
             MEASURE(stdout_bytes, out->total_bytes), MEASURE(stderr_bytes, errors->total_bytes),
             INT_IF(was_seen(out), stdout_truncated, out->truncated),
             INT_IF(was_seen(errors), stderr_truncated, errors->truncated), TEXT(enforced, enforced),
             TEXT(result, outcome->result), TEXT(stdout_text, stdout_text), TEXT(stderr_text, stderr_text),
             TEXT(output_sha256, sha256.hex), TEXT(image_stamps, outcome->image_stamps),
             TEXT(changed_files, changed_files),
             BYTES(stdout_raw, was_seen(out) ? buffer_text(&out->kept) : NULL, out->kept.size),
             BYTES(stderr_raw, was_seen(errors) ? buffer_text(&errors->kept) : NULL, errors->kept.size)),
        err);
}

static bool put_artifacts(struct store *store, const struct job_row *job, const struct outcome *outcome,
                          struct error *err)
{
    for (size_t i = 0; i < outcome->artifact_count; i++) {
        int64_t blob_id;
        if (!blob_put(store, &outcome->artifacts[i].blob, &blob_id, err) ||
            !db_run(store, SQL_artifact_insert,
                    ARGS(INT(id, job->id), INT(attempt, job->attempts), TEXT(path, outcome->artifacts[i].path),
                         INT(blob_id, blob_id), INT(executable, outcome->artifacts[i].executable)),
                    err))
            return false;
    }
    return true;
}

static bool put_cases(struct store *store, const struct job_row *job, const struct outcome *outcome, struct error *err)
{
    for (size_t i = 0; i < outcome->case_count; i++) {
        const struct case_result *each = &outcome->cases[i];
        if (!db_run(store, SQL_case_insert,
                    ARGS(INT(id, job->id), INT(attempt, job->attempts), INT(position, (int64_t)i),
                         TEXT(name, each->name), TEXT(verdict, each->verdict), MEASURE(run_ms, each->run_ms),
                         TEXT(reason, each->reason), TEXT(stdout_text, each->stdout_text),
                         TEXT(stderr_text, each->stderr_text)),
                    err))
            return false;
    }
    return true;
}

static bool queue_again(struct store *store, const struct job_row *job, struct status_change ended,
                        struct next_attempt next, struct error *err)
{
    if (!db_run(store, SQL_job_charge, ARGS(INT(id, job->id), INT(charged, next.charged)), err) ||
        !job_note(store, job->id, job->attempts, status_name(ended.status), ended.reason, err))
        return false;
    if (!next.delay_ms)
        return job_advance(store, job->id, err);

    int64_t due_ms = store->now_ms + next.delay_ms;
    OWNED_MEMORY char *reason = xasprintf("trying again at %s, after: %s", time_iso(due_ms).text, ended.reason);
    return job_move(store, job, (struct move){.to = QUEUE_BACKOFF, .reason = reason, .due_ms = due_ms}, err) &&
           job_note(store, job->id, 0, status_name(STATUS_QUEUED), reason, err);
}

static bool decide(struct store *store, const struct job_row *job, const struct outcome *outcome,
                   struct status_change ended, struct error *err)
{
    struct next_attempt next = next_attempt_decide(job, outcome);
    if (job->cancel_code && (next.again || ended.status == STATUS_INTERRUPTED))
        return job_end_cancelled(store, job, err);
    if (next.again)
        return queue_again(store, job, ended, next, err);

    OWNED_MEMORY char *reason = next.why_not ? xasprintf("%s; %s", ended.reason, next.why_not) : xstrdup(ended.reason);
    enum status status = status_is_final(ended.status) ? ended.status : STATUS_ERROR;
    return job_end(store, job->id, (struct status_change){status, ended.reason_code, reason}, err);
}

static bool keeps_state(const struct outcome *outcome)
{
    const enum status status = outcome->status;
    const bool distrusted = status == STATUS_ERROR || status == STATUS_INTERRUPTED || status == STATUS_REJECTED;
    return outcome->has_state && (status == STATUS_SUCCEEDED || (outcome->state_always && !distrusted));
}

/* In the step's own transaction, so that whoever sees the step end does not send the next to the same sandbox. */
static bool close_lost_sandbox(struct store *store, int64_t job_id, const struct outcome *outcome, struct error *err)
{
    OWNED_MEMORY char *why = xasprintf("it ended in job %" PRId64 ": %s", job_id, outcome->reason);
    return store_sandbox_request_close(store, outcome->lost_sandbox, why, err);
}

static bool record(struct store *store, const struct job_row *job, const struct outcome *outcome, struct error *err)
{
    struct status_change ended = {outcome->status, reason_name(outcome->reason_code), outcome->reason};
    if (ended.status == STATUS_CANCELLED && job->cancel_code)
        ended = (struct status_change){STATUS_CANCELLED, job->cancel_code, job->cancel_reason};
    if (!ended.reason && ended.status != STATUS_SUCCEEDED)
        ended.reason = status_name(ended.status);

    if (job->state == QUEUE_RUNNING &&
        !(put_attempt(store, job, outcome, ended, err) && put_artifacts(store, job, outcome, err)))
        return false;
    if (!trace_put(store, job->id, job->attempts, &outcome->trace, err))
        return false;
    if (!put_cases(store, job, outcome, err))
        return false;
    if (keeps_state(outcome) && !state_commit(store, job->id, &outcome->state, err))
        return false;
    return findings_put(store, job->id, job->attempts, &outcome->findings, err) &&
           decide(store, job, outcome, ended, err) &&
           (!outcome->lost_sandbox || close_lost_sandbox(store, job->id, outcome, err));
}

/* Sets *held to false if the claim was released, or was ended by a commit that only seemed to fail. */
static bool read_claimed(struct store *store, const struct claim *claim, struct job_row *job, bool *held,
                         struct error *err)
{
    *held = false;
    if (!job_row_read(store, claim->job_id, job, err))
        return err->kind == ERROR_INVALID;
    *held = same_text(job->owner, claim->owner) && job->attempts == claim->attempt;
    return true;
}

static bool stage_outcome(struct store *store, const struct outcome *outcome, struct error *err)
{
    int64_t room_bytes = 2 * (int64_t)(outcome->out.kept.size + outcome->err.kept.size);
    for (size_t i = 0; i < outcome->artifact_count; i++)
        room_bytes += blob_room_bytes(store, &outcome->artifacts[i].blob);
    if (keeps_state(outcome))
        room_bytes += blob_room_bytes(store, &outcome->state.tar);
    if (!room_check(store, room_bytes, err))
        return false;
    OWNED(staging) struct staging staging = {.store = store};
    for (size_t i = 0; i < outcome->artifact_count; i++) {
        if (!blob_stage(&staging, &outcome->artifacts[i].blob, err))
            return false;
    }
    return !keeps_state(outcome) || blob_stage(&staging, &outcome->state.tar, err);
}

bool store_finish(struct store *store, const struct claim *claim, const struct outcome *outcome, struct error *err)
{
    if (!stage_outcome(store, outcome, err))
        return false;
    OWNED(txn) struct txn txn = {0};
    OWNED(job_row) struct job_row job = {0};
    bool held;
    if (!txn_write(store, &txn, err))
        return false;
    if (claim->spec->state || claim->has_quota)
        txn_wake(store, WAKE_WORK); /* it is the next job's turn */
    return read_claimed(store, claim, &job, &held, err) && (!held || record(store, &job, outcome, err)) &&
           txn_commit(&txn, err);
}

static bool put_gathered(struct store *store, int64_t id, const struct spec *spec, const struct pack *pack,
                         struct error *err)
{
    struct spec gathered = *spec;
    gathered.needs_gathering = false;
    OWNED_MEMORY char *spec_json = spec_text(&gathered);
    struct digest spec_sha256 = digest_of(spec_json, strlen(spec_json));
    struct limits local = spec_local_limits(&gathered);
    return db_run(store, SQL_gathering_record, ARGS(INT(id, id)), err) &&
           db_run(store, SQL_parts_delete, ARGS(INT(job_id, id)), err) && pack_put(store, id, pack, err) &&
           db_run(store, SQL_job_gathered,
                  ARGS(INT(id, id), TEXT(spec, spec_json), TEXT(spec_sha256, spec_sha256.hex),
                       INT(memory_bytes, local.memory_bytes), INT(cpu_millis, local.cpu_millis),
                       TEXT(pack_sha256, pack->sha256.hex), INT(pack_footprint_bytes, pack->footprint_bytes),
                       INT(pack_file_count, pack->file_count)),
                  err) &&
           job_note(store, id, 0, "gathered", "its url and from inputs are stored", err);
}

bool store_gathered(struct store *store, const struct claim *claim, const struct spec *spec, const struct pack *pack,
                    const struct findings *findings, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(job_row) struct job_row job = {0};
    bool held;
    OWNED(staging) struct staging staging = {.store = store};
    if (!pack_stage(&staging, pack, err) || !txn_write(store, &txn, err) ||
        !read_claimed(store, claim, &job, &held, err))
        return false;
    if (!held)
        return true;
    return put_gathered(store, job.id, spec, pack, err) && findings_put(store, job.id, 0, findings, err) &&
           (job.cancel_code ? job_end_cancelled(store, &job, err) : job_advance(store, job.id, err)) &&
           txn_commit(&txn, err);
}

static bool interrupt(struct store *store, int64_t id, lost_output_fn *read_output, struct error *err)
{
    OWNED(job_row) struct job_row job = {0};
    if (!job_row_read(store, id, &job, err))
        return false;
    OWNED(outcome) struct outcome outcome = outcome_blank();
    outcome.started = job.state == QUEUE_RUNNING;
    if (outcome.started && read_output)
        read_output(store->home, job.owner, id, job.attempts, &outcome);
    outcome_set(&outcome, STATUS_INTERRUPTED, REASON_WORKER_DIED, "the worker died while %s",
                outcome.started ? "the job ran" : "it gathered the job's inputs");
    return record(store, &job, &outcome, err);
}

bool store_release_owner(struct store *store, const char *owner, lost_output_fn *read_output, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(ids) struct ids jobs = {0};
    OWNED(ids) struct ids sandboxes = {0};
    const struct arg *args = ARGS(TEXT(owner, owner));
    if (!txn_write(store, &txn, err) || !db_ids(store, SQL_jobs_of_owner, args, &jobs, err) ||
        !db_ids(store, SQL_sandboxes_of_owner, args, &sandboxes, err) || !db_run(store, SQL_worker_forget, args, err) ||
        !db_run(store, SQL_outbox_release, args, err))
        return false;
    if (sqlite3_changes(store->db))
        txn_wake(store, WAKE_WORK);
    for (size_t i = 0; i < jobs.count; i++) {
        if (!interrupt(store, jobs.items[i], read_output, err))
            return false;
    }
    for (size_t i = 0; i < sandboxes.count; i++) {
        if (!store_sandbox_closed(store, sandboxes.items[i], "the process that kept it has ended", err))
            return false;
    }
    return txn_commit(&txn, err);
}
