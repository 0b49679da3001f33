#include "batch/cli/follow.h"
#include "batch/cli/summary.h"
#include "batch/client/operator.h"
#include "jobs/base/signals.h"

static bool list(struct invocation *call, struct error *err)
{
    OWNED(records) struct records *records = records_new(call->format);
    if (call->format == FORMAT_TEXT)
        records_columns(records, (const char *const[]){"id", "status", "jobs", "size", "image", "policy", "built_at",
                                                       "packages", NULL});
    return client_setups(&call->client, flag_text(call, "scope"), records_add_row, records, err) &&
           records_finish(records, err);
}

static bool remove_setups(struct invocation *call, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    return invocation_ids(call, &ids, err) && client_setups_remove(&call->client, &ids, err);
}

static bool refresh(struct invocation *call, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    if (!invocation_ids(call, &ids, err))
        return false;
    ids_sort(&ids);
    OWNED_FD int signal_fd = signals_open(err);
    OWNED(receipt) struct receipt builds = {0};
    struct waiting waiting = {.execute = true, .stop_fd = signal_fd};
    if (signal_fd < 0 || !client_setups_refresh(&call->caller, &ids, &builds, err) ||
        !follow_jobs(&(struct follower){.caller = &call->caller}, &builds, &waiting, err))
        return false;
    call->exit_code = waiting_exit_code(&waiting, ids.count);
    return summary_print(call, &builds.ids, false, err);
}

static const struct command setup_ls = {
    .name = "ls",
    .summary = "list set-ups, and the versions that they hold",
    .flag_sets = FLAGS_RECORDS,
    .flags = (const struct flag[]){{"scope", 0, "NAME", "only those of this scope"}, {0}},
    .only_reads = true,
    .run = list,
};

static const struct command setup_rm = {
    .name = "rm",
    .arguments = "ID...",
    .summary = "remove set-ups, so that the next submission builds them again",
    .description = "The jobs that used these set-ups keep their results, but can no longer be retried.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .run = remove_setups,
};

static const struct command setup_refresh = {
    .name = "refresh",
    .arguments = "ID...",
    .summary = "rebuild set-ups now, with the newest package versions",
    .description = "Later submissions use the new set-up once it has been built. Earlier jobs, and their retries, keep "
                   "the old set-up.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_RECORDS,
    .run = refresh,
};

const struct command command_setup = {
    .name = "setup",
    .group = GROUP_PREPARE,
    .summary = "manage the packages that manifests have installed with `setup`",
    .description = "A set-up has the id of the job that built it, so `sandbatch logs ID` shows the installers' output.",
    .subcommands = (const struct command *const[]){&setup_ls, &setup_rm, &setup_refresh, NULL},
};
