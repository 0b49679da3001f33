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
        "The folder holds one consistent moment of the database, its large blobs and set-ups, config.yaml and the "
        "policies, but no images. It is a home: use it with --home PATH, or move it into place.",
    .least_arguments = 1,
    .most_arguments = 1,
    .only_reads = true,
    .run = run,
};
