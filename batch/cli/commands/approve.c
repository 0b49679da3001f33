#include "batch/command/command.h"

static bool run(struct invocation *call, struct error *err)
{
    return invocation_review(call, true, err);
}

const struct command command_approve = {
    .name = "approve",
    .group = GROUP_JOBS,
    .arguments = "ID...",
    .summary = "let held jobs run",
    .description = "Review a job with `sandbatch show` first. Who approved it, and why, is recorded as an event. If "
                   "any job is not held, none is approved.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_SERVER,
    .flags = (const struct flag[]){WHY_FLAG, {0}},
    .run = run,
};
