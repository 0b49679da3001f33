#include "batch/client/operator.h"
#include "batch/command/command.h"

static bool run(struct invocation *call, struct error *err)
{
    return client_backup(&call->client, call->arguments.items[0], err);
}

const struct command command_backup = {
    .name = "backup",
    .group = GROUP_OPERATE,
    .arguments = "PATH",
    .summary = "copy the store into a new folder, while jobs run",
    .description =
        "The new folder gets a consistent copy of the database, its large files and set-ups, config.yaml and the "
        "policies, but no images. The copy is a complete home folder: use it with --home PATH, or move it into place.",
    .least_arguments = 1,
    .most_arguments = 1,
    .only_reads = true,
    .run = run,
};
