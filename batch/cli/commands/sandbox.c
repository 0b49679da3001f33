#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "batch/cli/adhoc.h"
#include "batch/cli/artifact_export.h"
#include "batch/cli/changes.h"
#include "batch/cli/follow.h"
#include "batch/cli/keeper_process.h"
#include "batch/cli/summary.h"
#include "batch/client/kept.h"
#include "jobs/base/clock.h"
#include "jobs/base/signals.h"

static bool read_id(struct invocation *call, const char *word, int64_t *id, struct error *err)
{
    return (integer_parse(word, 1, INT64_MAX, id, err) ||
            error_wrap(err, "a sandbox's id is a number from `sandbox ls`")) &&
           client_open(&call->client, err);
}

/* Waits for a step that only moves files. Sets the exit code, and says why, unless it succeeded. */
static bool await_quiet_step(struct invocation *call, int64_t job_id, struct error *err)
{
    bool has_setup =
        flag_given(call, "apt") || flag_given(call, "pip") || flag_given(call, "npm"); /* which somebody must build */
    struct waiting waiting = {.ids = &(struct ids){&job_id, 1}, .execute = has_setup};
    OWNED(job_state) struct job_state job = {0};
    if (!follow_jobs(&(struct follower){.caller = &call->caller}, NULL, &waiting, err) ||
        !client_job_state(&call->caller, job_id, &job, err))
        return false;
    call->exit_code = waiting_exit_code(&waiting, 1);
    if (call->exit_code)
        summary_notice(&job);
    return true;
}

static bool open_sandbox(struct invocation *call, struct error *err)
{
    int64_t idle_ms = 15 * MINUTE_MS, id, job_id;
    OWNED(adhoc) struct adhoc job = {0};
    if (!flag_duration(call, "idle", &idle_ms, err) || !adhoc_read(call, NULL, &job, err) ||
        !keeper_process_start(call, &job, idle_ms, &id, &job_id, err) || !client_open(&call->client, err) ||
        !await_quiet_step(call, job_id, err))
        return false;
    if (call->exit_code)
        return kept_close(&call->caller, id, "it could not be opened", err);
    if (call->format != FORMAT_TEXT) {
        OWNED(json) json_t *record = kept_record(&call->caller, id, err);
        return record && records_print(call->format, record, err);
    }
    printf("%lld\n", (long long)id);
    return true;
}

static bool notice_session(const struct caller *caller, int64_t job_id, struct error *err)
{
    OWNED(json) json_t *findings = client_records(caller, job_id, ROWS_FINDINGS, err);
    for (size_t i = 0; i < json_array_size(findings); i++)
        if (same_text(json_text_at(json_array_get(findings, i), "source"), "session"))
            notice("%s", json_text_at(json_array_get(findings, i), "detail"));
    return findings;
}

static bool exec_step(struct invocation *call, struct error *err)
{
    call->exit_code = EXEC_EXIT_BROKEN;
    int64_t id;
    OWNED(receipt) struct receipt one = {0};
    OWNED(adhoc) struct adhoc job = {0};
    if (!read_id(call, call->arguments.items[0], &id, err) || !adhoc_read(call, call->arguments.items + 1, &job, err))
        return false;
    struct request step = {
        .step = STEP_COMMAND, .attachments = job.attachments, .attachment_count = job.attachment_count};
    if (!kept_submit(&call->caller, id, job.manifest, step, &one, err))
        return false;
    OWNED_FD int signal_fd = signals_open(err);
    return signal_fd >= 0 && summary_follow_like_exec(call, &one, EXEC_STEP, signal_fd, err) &&
           notice_session(&call->caller, one.ids.items[0], err);
}

static bool put(struct invocation *call, struct error *err)
{
    const char *source = call->arguments.items[1], *target = call->arguments.items[2];
    bool from_stdin = same_text(source, "-");
    if (from_stdin && (!target || ends_with(target, "/")))
        return error_invalid(err, "what comes from stdin needs a name; give the path in the sandbox as well");
    OWNED_MEMORY char *in_folder = target && ends_with(target, "/")
                                       ? path_join(target, strrchr(source, '/') ? strrchr(source, '/') + 1 : source)
                                       : NULL;
    struct attachment file = {ATTACH_CODE, in_folder ? in_folder : target, from_stdin ? NULL : source,
                              .fd = STDIN_FILENO, .anywhere = true};
    int64_t id;
    OWNED(receipt) struct receipt one = {0};
    return read_id(call, call->arguments.items[0], &id, err) &&
           kept_submit(&call->caller, id, NULL,
                       (struct request){.step = STEP_PUT, .attachments = &file, .attachment_count = 1}, &one, err) &&
           await_quiet_step(call, one.ids.items[0], err) &&
           (flag_given(call, "quiet") || changes_notice(&call->caller, &one.ids, NULL, err));
}

/* The files are the step's artifacts, but the user asked for a path, so the messages name that. */
static bool export_files(const struct caller *caller, int64_t job_id, const char *path, const char *folder,
                         struct error *err)
{
    OWNED(stored_artifacts) struct stored_artifacts files = {0};
    if (!client_artifacts(caller, job_id, 0, &files, err))
        return false;
    if (!folder && !files.count)
        return error_invalid(err, "\"%s\" holds no regular file, so there is nothing to print", path);
    if (!folder && files.count > 1)
        return error_invalid(err, "\"%s\" is a folder of %zu files; name one, or give -o DIR", path, files.count);
    return artifact_export(caller, job_id, 0, NULL, folder, err);
}

static bool get(struct invocation *call, struct error *err)
{
    int64_t id;
    OWNED(receipt) struct receipt one = {0};
    const char *path = call->arguments.items[1], *folder = flag_text(call, "output");
    if (!read_id(call, call->arguments.items[0], &id, err) ||
        !kept_submit(&call->caller, id, NULL, (struct request){.step = STEP_GET, .step_path = path}, &one, err) ||
        !await_quiet_step(call, one.ids.items[0], err))
        return false;
    return call->exit_code || export_files(&call->caller, one.ids.items[0], path, folder, err);
}

static bool list(struct invocation *call, struct error *err)
{
    if (!client_open(&call->client, err))
        return false;
    if (!client_recover(&call->client, false, err)) /* or one whose keeper has died would look open */
        notice("%s", err->message);
    OWNED(json) json_t *list = kept_list(&call->caller, flag_text(call, "scope"), flag_given(call, "all"), err);
    return list && records_print(call->format, list, err);
}

static bool close_sandboxes(struct invocation *call, struct error *err)
{
    for (size_t i = 0; i < call->arguments.count; i++) {
        int64_t id;
        if (!read_id(call, call->arguments.items[i], &id, err) ||
            !kept_close(&call->caller, id, "`sandbox close` was run", err))
            return false;
    }
    return true;
}

static const struct command sandbox_open = {
    .name = "open",
    .summary = "open a sandbox, and print its id",
    .flag_sets = FLAGS_RECORDS | FLAGS_ENVELOPE,
    .flags =
        (const struct flag[]){
            {"idle", 0, "DURATION", "close it after this long without a step (default: 15m)"},
            {"keep-processes", 0, NULL, "let what a step starts, such as a server, go on running after it"},
            {"session", 0, NULL, "run each `python3 FILE` and `python3 -c` in one interpreter, so that variables last"},
            ADHOC_COMMAND_FLAGS,
            ADHOC_SANDBOX_FLAGS,
            {0},
        },
    .run = open_sandbox,
};

static const struct command sandbox_exec = {
    .name = "exec",
    .arguments = "ID -- COMMAND...",
    .summary = "run a command in an open sandbox, with the exit codes of `exec`",
    .least_arguments = 2,
    .most_arguments = SIZE_MAX,
    .takes_command = true,
    .usage_exit_code = EXEC_EXIT_BROKEN,
    .flag_sets = FLAGS_RECORDS,
    .flags = (const struct flag[]){ADHOC_STDIN_FLAG, ADHOC_COMMAND_FLAGS, {0}},
    .run = exec_step,
};

static const struct command sandbox_put = {
    .name = "put",
    .arguments = "ID SOURCE [PATH]",
    .summary = "copy a file, a folder or stdin (-) to a path in the sandbox",
    .least_arguments = 2,
    .most_arguments = 3,
    .flags = (const struct flag[]){{"quiet", 'q', NULL, "do not say which files were left out"}, {0}},
    .run = put,
};

static const struct command sandbox_get = {
    .name = "get",
    .arguments = "ID PATH",
    .summary = "copy a file or folder out of the sandbox, to stdout or into a folder",
    .least_arguments = 2,
    .most_arguments = 2,
    .flags = (const struct flag[]){{"output", 'o', "DIR", "write into this folder"}, {0}},
    .run = get,
};

static const struct command sandbox_ls = {
    .name = "ls",
    .summary = "list open sandboxes",
    .flag_sets = FLAGS_RECORDS,
    .flags = (const struct flag[]){{"all", 'a', NULL, "list closed sandboxes too"},
                                   {"scope", 0, "NAME", "only those of this scope"},
                                   {0}},
    .run = list,
};

static const struct command sandbox_close = {
    .name = "close",
    .arguments = "ID...",
    .summary = "destroy sandboxes, and wait until they are gone",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .run = close_sandboxes,
};

const struct command command_sandbox = {
    .name = "sandbox",
    .group = GROUP_RUN,
    .summary = "keep a sandbox open, and run several commands in it",
    .description = "Each command is a step, and is recorded as a job. Files last from one step to the next. Processes "
                   "last only with --keep-processes.",
    .subcommands = (const struct command *const[]){&sandbox_open, &sandbox_exec, &sandbox_put, &sandbox_get,
                                                   &sandbox_ls, &sandbox_close, NULL},
};
