#include "batch/cli/summary.h"

#include <signal.h>

#include "batch/cli/changes.h"
#include "batch/cli/follow.h"
#include "jobs/base/units.h"

void summary_notice(const struct job_state *job)
{
    if (job->cached_from)
        notice("job %lld (%s) has the cached result of job %lld", (long long)job->id, job->name,
               (long long)job->cached_from);
    else if (job->status == STATUS_SUCCEEDED && !job->cause && job->reason && ends_with(job->reason, "cases passed"))
        notice("job %lld (%s) succeeded in %s: %s", (long long)job->id, job->name,
               duration_text(max64(job->run_ms, 1)).text, job->reason);
    else if (job->status == STATUS_SUCCEEDED && !job->cause)
        notice("job %lld (%s) succeeded in %s", (long long)job->id, job->name,
               duration_text(max64(job->run_ms, 1)).text);
    else if (!status_is_final(job->status))
        notice("job %lld (%s) goes on, since an earlier command submitted it", (long long)job->id, job->name);
    else
        notice("job %lld (%s): %s: %s", (long long)job->id, job->name, status_name(job->status),
               job->reason ? job->reason : "");
}

struct summary {
    struct records *records;
    bool failures_only;
    size_t printed;
};

static bool add_job(void *context, const struct row *row, struct error *err)
{
    struct summary *summary = context;
    OWNED(json) json_t *record = record_from_row(row);
    if (summary->failures_only && (same_text(json_text_at(record, "status"), status_name(STATUS_SUCCEEDED)) ||
                                   same_text(json_text_at(record, "reason_code"), reason_name(REASON_NOT_NEEDED))))
        return true;
    summary->printed++;
    return records_add(summary->records, record, err);
}

bool summary_print(struct invocation *call, const struct ids *ids, bool failures_only, struct error *err)
{
    OWNED(records) struct records *records = records_new(call->format);
    if (call->format == FORMAT_TEXT)
        records_columns(records,
                        (const char *const[]){"id", "name", "status", "exit_code", "run_ms", "params", "reason", NULL});
    struct summary summary = {records, failures_only, 0};
    if (!client_rows(&call->caller, ids, ROW_RESULT, add_job, &summary, err))
        return false;
    return !summary.printed || records_finish(records, err);
}

static int exec_exit_code(const struct job_state *job, int our_signal)
{
    if (job->status == STATUS_TIMEOUT)
        return EXEC_EXIT_TIMEOUT;
    if (job->status == STATUS_OOM)
        return 128 + SIGKILL;
    if (job->status == STATUS_CANCELLED && our_signal)
        return 128 + our_signal;
    if (job->status == STATUS_FAILED && job->signal)
        return 128 + job->signal;
    if (job->status == STATUS_FAILED && job->exit_code > 0)
        return job->exit_code;
    return job->status == STATUS_SUCCEEDED ? 0 : EXEC_EXIT_BROKEN;
}

static bool merely_exited(const struct job_state *job)
{
    return same_text(job->reason_code, reason_name(REASON_EXITED)) ||
           same_text(job->reason_code, reason_name(REASON_EXIT_CODE));
}

bool summary_follow_like_exec(struct invocation *call, const struct receipt *one, enum exec_kind kind, int signal_fd,
                              struct error *err)
{
    const bool text = call->format == FORMAT_TEXT, streams = text && kind != EXEC_TERMINAL_STEP;
    struct follower follower = {.caller = &call->caller, .streams = streams};
    struct waiting waiting = {.execute = kind == EXEC_JOB, .stop_fd = signal_fd};
    OWNED(job_state) struct job_state job = {0};
    if (!follow_jobs(&follower, one, &waiting, err) || !client_job_state(&call->caller, one->ids.items[0], &job, err) ||
        (!text && !summary_print(call, &one->ids, false, err)))
        return false;
    /* The command's own exit code speaks for itself, unless we know more. */
    if (text && (!merely_exited(&job) || (streams && job.cause))) {
        follow_end_line(&follower);
        summary_notice(&job);
    }
    call->exit_code = exec_exit_code(&job, waiting.signal);
    return changes_notice(&call->caller, &one->ids, NULL, err);
}

static bool report_lone(struct invocation *call, int64_t id, struct follower *follower, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    if (!client_job_state(&call->caller, id, &job, err))
        return false;
    if (follower->quiet && job.status == STATUS_SUCCEEDED)
        return true;
    follower->shown.attempt = job.attempt;
    if (follower->quiet && !follow_output(follower, &job, err))
        return false;
    follow_end_line(follower);
    summary_notice(&job);
    return true;
}

static bool notice_run(struct invocation *call, const struct receipt *jobs, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    if (call->format != FORMAT_TEXT || !call->exit_code || !jobs->created.count)
        return true;
    if (!client_job_state(&call->caller, jobs->created.items[0], &job, err))
        return false;
    notice("`sandbatch show ID` says more about a job, and `sandbatch resume %lld` runs again what did not succeed",
           (long long)job.run_id);
    return true;
}

bool summary_follow_like_run(struct invocation *call, const struct receipt *jobs, const struct findings *told,
                             int signal_fd, struct error *err)
{
    bool lone = jobs->ids.count == 1 && call->format == FORMAT_TEXT, quiet = flag_given(call, "quiet");
    struct follower follower = {.caller = &call->caller, .streams = lone && !quiet, .quiet = quiet};
    struct waiting waiting = {.execute = true, .stop_fd = signal_fd};
    if (!follow_jobs(&follower, jobs, &waiting, err))
        return false;
    if (follower.streams)
        follow_end_line(&follower);
    if ((!quiet && !changes_notice(&call->caller, &jobs->ids, told, err)) ||
        !(lone ? report_lone(call, jobs->ids.items[0], &follower, err) : summary_print(call, &jobs->ids, quiet, err)))
        return false;
    if ((call->caller.deliver || !told) && !client_deliver(&call->caller, &jobs->ids, err))
        return false;
    call->exit_code = waiting_exit_code(&waiting, jobs->ids.count);
    return lone || quiet || notice_run(call, jobs, err);
}
