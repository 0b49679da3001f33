#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "batch/cli/summary.h"
#include "batch/client/debug.h"
#include "batch/client/operator.h"
#include "jobs/base/signals.h"
#include "jobs/base/text.h"
#include "runtimes/attempt/terminal.h"

#define SHELL_LINE "command -v bash >/dev/null && exec bash; exec sh"
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%"
/* They become one argument, and this is Linux's limit for one. */
enum { PIPED_BYTES_MAX = 128 * 1024 - 1 };

static bool read_command(const struct invocation *call, bool on_terminal, struct strings *out, struct error *err)
{
    strings_extend(out, (const char *const *)call->arguments.items + 1);
    if (out->count)
        return *out->items[0] || error_invalid(err, "the command's name is empty");
    if (on_terminal) {
        strings_add_all(out, "sh", "-c", SHELL_LINE);
        return true;
    }
    if (isatty(STDIN_FILENO))
        return error_invalid(err,
                             "a shell needs a terminal on stdout too; give a command after --, or do not redirect");
    OWNED_MEMORY char *lines = xcalloc(PIPED_BYTES_MAX + 2, 1);
    ssize_t size = read_full(STDIN_FILENO, lines, PIPED_BYTES_MAX + 1);
    if (size <= 0 || size > PIPED_BYTES_MAX || strlen(lines) != (size_t)size)
        return error_invalid(err, "there is no terminal; give a command after --, or less than 128K of shell on stdin");
    strings_add_all(out, "sh", "-c", lines);
    return true;
}

/* As it would be typed, but with control characters spelled out. */
static void append_command(struct buffer *out, const struct strings *argv)
{
    for (size_t i = 0; i < argv->count; i++) {
        const char *word = argv->items[i], *quote = *word && !word[strspn(word, PLAIN_CHARACTERS)] ? "" : "'";
        buffer_printf(out, " %s", quote);
        for (size_t size; *word; word += size + (word[size] != '\0')) {
            size = strcspn(word, "'");
            text_append_inert(out, word, size, true);
            buffer_add(out, word[size] ? "'\\''" : "");
        }
        buffer_add(out, quote);
    }
}

static void introduce(const struct stored_job *job)
{
    OWNED(buffer) struct buffer line = {0};
    append_command(&line, &job->spec->compile);
    buffer_add(&line, job->spec->compile.count ? " &&" : "");
    append_command(&line, &job->spec->command);
    notice("this is a fresh copy of job %lld's sandbox, which ends with the shell. The job ran:%.2000s%s",
           (long long)job->id, line.data, job->spec->has_stdin ? " <" PACK_STDIN_PATH : "");
}

/* Like signals_open, it must come before any thread starts. */
static int watch_for_resizes(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGWINCH);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static bool run(struct invocation *call, struct error *err)
{
    call->exit_code = EXEC_EXIT_BROKEN;
    const bool on_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    int64_t id;
    OWNED(stored_job) struct stored_job job = {0};
    OWNED(strings) struct strings command = {0};
    if (!invocation_id(call, call->arguments.items[0], &id, err) || !client_read_job(&call->client, id, &job, err) ||
        !read_command(call, on_terminal, &command, err))
        return false;
    if (same_text(command.items[command.count - 1], SHELL_LINE))
        introduce(&job);

    OWNED_FD int signal_fd = signals_open(err);
    OWNED_FD int resize_fd = watch_for_resizes();
    struct terminal terminal = {.in_fd = STDIN_FILENO, .out_fd = STDOUT_FILENO, .resize_fd = resize_fd};
    const char *term = getenv("TERM");
    const struct debug_request request = {.job = &job,
                                          .command = &command,
                                          .replay = flag_given(call, "replay"),
                                          .terminal = on_terminal ? &terminal : NULL,
                                          .term = term ? term : "dumb"};
    OWNED(receipt) struct receipt one = {0};
    OWNED(worker) struct worker *keeper = signal_fd < 0 ? NULL : debug_open(&call->caller, &request, &one, err);
    return keeper && summary_follow_like_exec(call, &one, on_terminal ? EXEC_TERMINAL_STEP : EXEC_STEP, signal_fd, err);
}

const struct command command_debug = {
    .name = "debug",
    .group = GROUP_JOBS,
    .arguments = "ID [-- COMMAND...]",
    .summary = "open a shell in a fresh copy of a job's sandbox",
    .description = "The sandbox has the job's stored files, environment, image, limits and policy. On a terminal, the "
                   "shell or COMMAND is interactive, and has the policy's longest time-out. Without a terminal, "
                   "COMMAND gets the job's stdin. With neither a terminal nor a COMMAND, sh runs the commands on your "
                   "stdin. The exit codes are those of `exec`.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .usage_exit_code = EXEC_EXIT_BROKEN,
    .flags = (const struct flag[]){{"replay", 0, NULL,
                                    "answer service calls from the job's recorded calls, without calling the service"},
                                   {0}},
    .run = run,
};
