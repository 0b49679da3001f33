/* Starts git, with an environment and settings of ours. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/files.h"
#include "jobs/base/process.h"
#include "jobs/git/internal.h"

#define GIT_TIMEOUT_MS (10 * MINUTE_MS)

struct git_command {
    struct strings argv;
    struct strings env;
};

static void git_command_cleanup(struct git_command *command)
{
    strings_cleanup(&command->argv);
    strings_cleanup(&command->env);
}

static struct git_command make_command(const struct git *git, const char *index, const char *const *arguments)
{
    /* Whatever a configuration could start or reshape is off. */
    static const char *const overrides[] = {
        "core.fsmonitor=", "core.hooksPath=/dev/null", "core.splitIndex=false",    "core.untrackedCache=false",
        "index.version=2", "index.skipHash=false",     "core.bigFileThreshold=32m"};
    struct git_command command = {0};
    struct strings *argv = &command.argv, *env = &command.env;
    strings_add_all(argv, git->program, "-C", git->work_tree);
    for (size_t i = 0; i < COUNT_OF(overrides); i++)
        strings_add_all(argv, "-c", overrides[i]);
    if (git->excludes_file) {
        strings_add(argv, "-c");
        strings_addf(argv, "core.excludesFile=%s", git->excludes_file);
    }
    strings_extend(argv, arguments);
    strings_addf(env, "GIT_DIR=%s", git->scratch);
    strings_addf(env, "GIT_WORK_TREE=%s", git->work_tree);
    strings_add_all(env, "LC_ALL=C", "GIT_NO_REPLACE_OBJECTS=1", "GIT_ALLOW_PROTOCOL=");
    strings_extend(env, (const char *const *)git->env.items);
    if (index)
        strings_addf(env, "GIT_INDEX_FILE=%s", index);
    if (!git->reads_user_settings) {
        strings_add_all(env, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_ALLOC_LIMIT=2g");
        return command;
    }
    for (const char *const *name = (const char *const[]){"HOME", "XDG_CONFIG_HOME", NULL}; *name; name++)
        if (getenv(*name))
            strings_addf(env, "%s=%s", *name, getenv(*name));
    return command;
}

static bool report_failure(const char *const *arguments, const char *words, struct error *err)
{
    while (**arguments == '-') /* an option of git's own, with its value */
        arguments += 2;
    if (strstr(words, "No space left on device"))
        return error_as(err, CODE_DISK_FULL, "git %s failed: the disk is full", *arguments);
    return error_invalid(err, "git %s failed: %.500s", *arguments, words);
}

static bool run(const struct git *git, const char *index, const char *const *arguments, const struct buffer *input,
                int highest_exit_code, struct buffer *out, struct error *err)
{
    OWNED(git_command) struct git_command command = make_command(git, index, arguments);
    OWNED(process_result) struct process_result result = {0};
    if (!process_run(&command.argv, &command.env, input, GIT_TIMEOUT_MS, &result, err))
        return false;
    if (result.exit_code > highest_exit_code)
        return report_failure(arguments, buffer_text(&result.err), err);
    if (out)
        buffer_append(out, buffer_text(&result.out), result.out.size);
    return true;
}

bool git_run(const struct git *git, const char *index, const char *const *arguments, const struct buffer *input,
             struct buffer *out, struct error *err)
{
    return run(git, index, arguments, input, 0, out, err);
}

bool git_ask(const struct git *git, const char *const *arguments, const struct buffer *input, struct buffer *out,
             struct error *err)
{
    return run(git, NULL, arguments, input, 1, out, err);
}

char *git_ask_line(const struct git *git, const char *const *arguments, struct error *err)
{
    OWNED(buffer) struct buffer out = {0};
    if (!git_ask(git, arguments, NULL, &out, err))
        return NULL;
    return xstrndup(buffer_text(&out), strcspn(buffer_text(&out), "\n"));
}

bool git_run_on_files(const struct git *git, const char *index, const char *const *arguments, int in_fd, int out_fd,
                      struct error *err)
{
    OWNED(git_command) struct git_command command = make_command(git, index, arguments);
    OWNED_FD int err_fd = file_anonymous(git->scratch, err);
    if (err_fd < 0)
        return false;
    if (in_fd >= 0 && lseek(in_fd, 0, SEEK_SET) < 0)
        return error_errno(err, "cannot rewind git's input");
    OWNED(process) struct process process = {0};
    const struct process_plan plan = {&command.argv, &command.env, (int[]){in_fd, out_fd, err_fd}, 3,
                                      .dies_with_thread = true};
    if (!process_start(&plan, &process, err))
        return false;
    if (!process_wait(&process, clock_steady_ms() + GIT_TIMEOUT_MS))
        return error_transient(err, "git took more than ten minutes");
    char words[512] = "";
    const ssize_t size = pread(err_fd, words, sizeof(words) - 1, 0);
    if (size > 0 && words[size - 1] == '\n')
        words[size - 1] = '\0';
    return process.wait_status == 0 || report_failure(arguments, words, err);
}
