#include <inttypes.h>

#include "batch/cli/summary.h"
#include "batch/client/runs.h"
#include "jobs/base/signals.h"

static bool run(struct invocation *call, struct error *err)
{
    int64_t id;
    if (!flag_integer(call, "jobs", 1, 10000, &call->client.options.slots, err) ||
        !run_id_parse(call->arguments.items[0], &id, err) || !client_open(&call->client, err))
        return false;
    OWNED(json) json_t *found = client_run(&call->caller, id, err);
    if (!found)
        return false;
    id = json_integer_at(found, "id", 0);

    OWNED_FD int signal_fd = signals_open(err);
    OWNED(repaired) struct repaired repaired = {0};
    OWNED(receipt) struct receipt jobs = {0};
    if (signal_fd < 0 || !client_resume(&call->caller, id, &repaired, err) ||
        !client_run_jobs(&call->caller, id, &jobs.ids, err))
        return false;
    for (size_t i = 0; i < repaired.copies.count; i++)
        ids_add(&jobs.created, repaired.copies.items[i]);
    notice_each(&repaired.left_out);
    if (!flag_given(call, "quiet"))
        notice("run %" PRId64 ": %zu of its %zu jobs run again", id, jobs.created.count, jobs.ids.count);

    if (!summary_follow_like_run(call, &jobs, NULL, signal_fd, err))
        return false;
    if (repaired.left_out.count && call->exit_code == EXIT_ALL_SUCCEEDED)
        call->exit_code = EXIT_JOB_FAILED; /* a success that rests on a replaced job is left */
    return true;
}

const struct command command_resume = {
    .name = "resume",
    .group = GROUP_RUN,
    .arguments = "RUN",
    .summary = "rerun a run's unsuccessful jobs, and the jobs that depend on them",
    .description = "RUN is an id from `sandbatch runs`, or `last`. The new jobs use the stored code and files, so "
                   "after editing those, use `run` instead. They fetch their `url` and `from` inputs again, and use "
                   "the run's --deliver and --on-finish.\n\n`resume` waits for the whole run, and has the exit codes "
                   "of `run`. It is safe to repeat or to kill.",
    .least_arguments = 1,
    .most_arguments = 1,
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .flags = (const struct flag[]){RUN_WAIT_FLAGS, {0}},
    .run = run,
};
