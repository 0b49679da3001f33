#include "batch/command/command.h"

static bool run(struct invocation *call, struct error *err)
{
    return invocation_review(call, false, err);
}

const struct command command_reject = {
    .name = "reject",
    .group = GROUP_JOBS,
    .arguments = "ID...",
    .summary = "end held jobs as rejected",
    .description = "Who rejected a job, and why, becomes its reason. Jobs that need it are skipped. If any job is not "
                   "held, none is rejected.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_SERVER,
    .flags = (const struct flag[]){WHY_FLAG, {0}},
    .run = run,
};
