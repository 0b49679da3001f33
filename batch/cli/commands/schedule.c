#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "batch/cli/summary.h"
#include "batch/client/schedules.h"
#include "batch/command/command.h"
#include "jobs/base/files.h"
#include "jobs/base/signals.h"

static bool same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && same_inode(&first, &second);
}

/* A job that was renamed and added again would otherwise run twice unnoticed. */
static bool mention_twins(const struct caller *caller, const struct schedule *added, struct error *err)
{
    OWNED(schedules) struct schedules all = {0};
    if (!client_schedules(caller, NULL, &all, err))
        return false;
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].id != added->id && same_file(all.items[i].manifest, added->manifest))
            notice("the schedule \"%s\" runs this file too; `sandbatch schedule rm` removes one", all.items[i].name);
    return true;
}

static bool run_add(struct invocation *call, struct error *err)
{
    const char *name = flag_text(call, "name");
    if (name && !*name)
        return error_invalid(err, "--name must not be empty");
    OWNED(schedules) struct schedules stored = {0};
    if (!client_open(&call->client, err) || !invocation_delivery(call, err) ||
        !client_schedule_add(&call->caller, call->arguments.items[0], name, &stored, err))
        return false;
    const struct schedule added = stored.items[0];
    if (!mention_twins(&call->caller, &added, err))
        return false;

    if (call->format != FORMAT_TEXT) {
        OWNED(json) json_t *record = schedule_record(&added);
        return records_print(call->format, record, err);
    }
    printf("%s\n", added.name);
    if (added.paused)
        notice("it stays paused until `sandbatch schedule resume %s`", added.name);
    else
        notice("%s will fire it next at %s", call->client.remote ? "the server" : "`sandbatch work`",
               cron_local_time(NULL, added.next_ms).text);
    return true;
}

static bool run_ls(struct invocation *call, struct error *err)
{
    OWNED(schedules) struct schedules all = {0};
    if (!client_open(&call->client, err) || !client_schedules(&call->caller, NULL, &all, err))
        return false;
    OWNED(records) struct records *records = records_new(call->format);
    bool overdue = false, twice = false; /* a table has these columns only when they say something */
    for (size_t i = 0; i < all.count; i++) {
        overdue |= schedule_is_overdue(&all.items[i], clock_now_ms());
        twice |= i && same_text(all.items[i].name, all.items[i - 1].name);
    }
    OWNED(strings) struct strings columns = {0};
    strings_add_all(&columns, "name", "cron", "timezone", "paused", "last_at", "next_at", "manifest");
    if (overdue || call->format != FORMAT_TEXT)
        strings_add(&columns, "overdue");
    strings_add_all(&columns, "last_runs", twice ? "scope" : NULL);
    records_columns(records, (const char *const *)columns.items);
    for (size_t i = 0; i < all.count; i++)
        if (!records_add_new(records, schedule_record(&all.items[i]), err))
            return false;
    return records_finish(records, err);
}

static bool run_rm(struct invocation *call, struct error *err)
{
    return client_open(&call->client, err) &&
           client_schedule_change(&call->caller, &call->arguments, SCHEDULE_REMOVE, err);
}

static bool run_pause(struct invocation *call, struct error *err)
{
    return client_open(&call->client, err) &&
           client_schedule_change(&call->caller, &call->arguments, SCHEDULE_PAUSE, err);
}

static bool run_resume(struct invocation *call, struct error *err)
{
    return client_open(&call->client, err) &&
           client_schedule_change(&call->caller, &call->arguments, SCHEDULE_RESUME, err);
}

static bool run_now(struct invocation *call, struct error *err)
{
    if (!flag_integer(call, "jobs", 1, 10000, &call->client.options.slots, err) || !client_open(&call->client, err))
        return false;
    OWNED_FD int signal_fd = signals_open(err);
    OWNED(receipt) struct receipt jobs = {0};
    if (signal_fd < 0 || !client_schedule_run(&call->caller, call->arguments.items[0], &jobs.ids, err))
        return false;
    if (flag_given(call, "no-wait"))
        return summary_print(call, &jobs.ids, false, err);
    for (size_t i = 0; i < jobs.ids.count; i++)
        ids_add(&jobs.created, jobs.ids.items[i]);
    return summary_follow_like_run(call, &jobs, NULL, signal_fd, err);
}

/* A word that is no file is a schedule's name, unless none has it and it looks like a path. */
static bool find_schedule(struct invocation *call, struct schedules *out, struct error *err)
{
    const char *word = call->arguments.items[0];
    struct stat file;
    if (!same_text(word, "-") && (stat(word, &file) != 0 || S_ISDIR(file.st_mode))) {
        if (client_open(&call->client, err) && client_schedules(&call->caller, word, out, err))
            return true;
        if (!strpbrk(word, "./"))
            return false;
    }
    return schedule_from_manifest(word, NULL, &call->envelope, clock_now_ms(), APPEND(out->items, out->count), err);
}

static bool print_firings(enum record_format format, const struct cron *cron, int64_t at_ms, int64_t count,
                          struct error *err)
{
    OWNED(records) struct records *records = records_new(format);
    for (; count > 0 && (at_ms = cron_next_ms(cron, at_ms)) != NEVER_MS; count--) {
        struct time_text local = cron_local_time(cron, at_ms);
        if (format == FORMAT_TEXT)
            printf("%s%s%s\n", cron_local_time(NULL, at_ms).text, ends_with(local.text, "Z") ? "" : "  ",
                   ends_with(local.text, "Z") ? "" : local.text);
        else if (!records_add_new(records, json_pack("{so ss}", "at", record_time(at_ms), "local", local.text), err))
            return false;
    }
    return records_finish(records, err);
}

static bool run_next(struct invocation *call, struct error *err)
{
    int64_t from_ms = clock_now_ms(), count = 5;
    const char *from = flag_text(call, "from");
    if (from && !time_parse(from, &from_ms))
        return error_invalid(err, "--from takes a time such as 2027-03-28T01:00:00Z, not \"%s\"", from);
    OWNED(schedules) struct schedules found = {0};
    if (!flag_integer(call, "count", 1, 100000, &count, err) || !find_schedule(call, &found, err))
        return false;
    const struct schedule *schedule = &found.items[found.count - 1];
    OWNED(cron) struct cron *cron = cron_parse(schedule->cron, schedule->timezone, err);
    return cron && print_firings(call->format, cron, from_ms, count, err);
}

static const struct command subcommand_add = {
    .name = "add",
    .arguments = "FILE",
    .summary = "Run a manifest at the times that its `schedule` gives",
    .description = "Prints the schedule's name. Each firing reads the manifest and its inputs afresh, within the "
                   "--policy, --runtime, --image, --scope and --allow-path given here. Adding a file again updates "
                   "its schedule. Only `sandbatch work` and `serve` fire schedules.\n\nA server keeps a copy of the "
                   "manifest and its files, so add it again after changing them.",
    .least_arguments = 1,
    .most_arguments = 1,
    .flag_sets = FLAGS_ENVELOPE | FLAGS_DELIVER | FLAGS_RECORDS | FLAGS_SERVER,
    .flags = (const struct flag[]){{"name", 0, "NAME", "call the schedule this (default: the job's name)"}, {0}},
    .run = run_add,
};

static const struct command subcommand_ls = {
    .name = "ls",
    .summary = "List the schedules",
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .only_reads = true,
    .run = run_ls,
};

static const struct command subcommand_rm = {
    .name = "rm",
    .arguments = "NAME...",
    .summary = "Remove schedules, and keep their jobs",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_SERVER,
    .run = run_rm,
};

static const struct command subcommand_pause = {
    .name = "pause",
    .arguments = "NAME...",
    .summary = "Stop schedules from firing",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_SERVER,
    .run = run_pause,
};

static const struct command subcommand_resume = {
    .name = "resume",
    .arguments = "NAME...",
    .summary = "Let paused schedules fire again, from now on",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_SERVER,
    .run = run_resume,
};

static const struct command subcommand_run = {
    .name = "run",
    .arguments = "NAME",
    .summary = "fire a schedule now, and wait for its jobs",
    .description = "The exit codes are those of `run`. The schedule's `overlap`, --deliver and --on-finish apply, and "
                   "its later times do not change. A paused schedule can be fired too.",
    .least_arguments = 1,
    .most_arguments = 1,
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .flags = (const struct flag[]){RUN_WAIT_FLAGS, {"no-wait", 0, NULL, "only queue the jobs, for a worker"}, {0}},
    .run = run_now,
};

static const struct command subcommand_next = {
    .name = "next",
    .arguments = "FILE|NAME",
    .summary = "print when a schedule or a manifest will next fire",
    .description = "Each line has the time in UTC, and then in the schedule's zone if that differs.",
    .least_arguments = 1,
    .most_arguments = 1,
    .flag_sets = FLAGS_ENVELOPE | FLAGS_RECORDS | FLAGS_SERVER,
    .flags = (const struct flag[]){{"from", 0, "TIME", "start after this ISO 8601 time (default: now)"},
                                   {"count", 'n', "N", "how many to print (default: 5)"},
                                   {0}},
    .run = run_next,
};

const struct command command_schedule = {
    .name = "schedule",
    .group = GROUP_RUN,
    .summary = "Run manifests at set times",
    .subcommands = (const struct command *const[]){&subcommand_add, &subcommand_ls, &subcommand_rm, &subcommand_pause,
                                                   &subcommand_resume, &subcommand_run, &subcommand_next, NULL},
};
