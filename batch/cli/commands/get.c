#include "batch/cli/artifact_export.h"

static bool run(struct invocation *call, struct error *err)
{
    int64_t id, attempt = 0;
    return flag_integer(call, "attempt", 1, INT32_MAX, &attempt, err) &&
           invocation_id(call, call->arguments.items[0], &id, err) &&
           artifact_export(call->store, id, attempt, call->arguments.items[1], flag_text(call, "output"), err);
}

const struct command command_get = {
    .name = "get",
    .group = GROUP_RESULTS,
    .arguments = "ID [PATH]",
    .summary = "write one artifact to stdout, or all of them into a folder",
    .description = "PATH is relative to the job's out/, and may be left out when there is only one artifact. With -o "
                   "it may also name a folder. Files in DIR are replaced, and no link in it is followed.",
    .least_arguments = 1,
    .most_arguments = 2,
    .flags =
        (const struct flag[]){
            {"output", 'o', "DIR", "write the artifacts below this folder"},
            {"attempt", 0, "N", "take this attempt's artifacts (default: the latest)"},
            {0},
        },
    .only_reads = true,
    .run = run,
};
