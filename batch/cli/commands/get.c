#include "batch/cli/artifact_export.h"
#include "batch/cli/pack_export.h"

static bool get_pack(struct invocation *call, struct error *err)
{
    if (call->arguments.count > 1 || flag_given(call, "attempt"))
        return error_invalid(err, "--pack writes all that the job started with, so it takes no PATH or --attempt");
    int64_t id;
    OWNED(stash) struct stash stash = {0};
    struct pack pack;
    if (!invocation_id(call, call->arguments.items[0], &id, err) || !client_pack(&call->caller, id, &stash, &pack, err))
        return false;
    const char *output = flag_text(call, "output");
    OWNED_MEMORY char *in_folder = output ? xasprintf("%s/", output) : NULL;
    if (in_folder && file_exists(in_folder))
        return error_invalid(err, "%s is a folder; with --pack, -o names the tar file", output);
    return pack_export(&pack, output, err);
}

static bool get_run(struct invocation *call, struct error *err)
{
    const char *folder = flag_text(call, "output");
    if (!folder || !*folder || call->arguments.count || flag_given(call, "pack") || flag_given(call, "attempt"))
        return error_invalid(err, "--run takes -o DIR, and no ID, PATH, --attempt or --pack");
    int64_t id;
    return run_id_parse(flag_text(call, "run"), &id, err) && client_open(&call->client, err) &&
           artifact_export_run(&call->caller, id, folder, err);
}

static bool run(struct invocation *call, struct error *err)
{
    if (flag_given(call, "run"))
        return get_run(call, err);
    if (!call->arguments.count)
        return error_invalid(err, "say whose artifacts to get: a job's ID, or --run with -o DIR");
    if (flag_given(call, "pack"))
        return get_pack(call, err);
    int64_t id, attempt = 0;
    return flag_integer(call, "attempt", 1, INT32_MAX, &attempt, err) &&
           invocation_id(call, call->arguments.items[0], &id, err) &&
           artifact_export(&call->caller, id, attempt, call->arguments.items[1], flag_text(call, "output"), err);
}

const struct command command_get = {
    .name = "get",
    .group = GROUP_RESULTS,
    .arguments = "ID [PATH]",
    .summary = "write one artifact to stdout, or all of them into a folder",
    .description = "PATH is relative to the job's out/, and may be left out when there is only one artifact. With -o "
                   "it may also name a folder. Files in DIR are replaced, and no link in it is followed.",
    .most_arguments = 2,
    .flag_sets = FLAGS_SERVER,
    .flags =
        (const struct flag[]){
            {"output", 'o', "DIR", "write the artifacts below this folder"},
            {"run", 0, "ID", "write the artifacts of a whole run, to DIR/NAME/ or DIR/NAME/AXIS=VALUE/"},
            {"attempt", 0, "N", "take this attempt's artifacts (default: the latest)"},
            {"pack", 0, NULL, "write the job's stored code and inputs instead, as a tar; -o then names a file"},
            {0},
        },
    .only_reads = true,
    .run = run,
};
