/* Runs one command, and turns how it went into an exit code. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "batch/cli/command_line.h"
#include "batch/cli/help.h"
#include "batch/cli/server_choice.h"
#include "batch/output/error_output.h"
#include "store/connection/heap.h"

/* Otherwise the next file opened would take the number, and receive our output. A missing stdout is opened for
 * reading, so that writing data to it still fails. */
static bool open_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd == STDERR_FILENO ? O_WRONLY : O_RDONLY) != fd)
            return false;
    }
    return true;
}

static bool stdout_reader_left(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    return ferror(stdout) && poll(&output, 1, 0) == 1 && (output.revents & (POLLERR | POLLHUP));
}

static bool flush_stdout(struct error *err)
{
    if (fflush(stdout) != 0)
        return error_errno(err, "cannot write to stdout");
    return !ferror(stdout) || error_as(err, stdout_reader_left() ? CODE_BROKEN_PIPE : CODE_NONE,
                                       "cannot write to stdout: some output is missing");
}

/* Also for a command line that could not be read to its end. */
static bool wants_json(const struct invocation *call, char *const *words, const struct error *err)
{
    for (; err->code == CODE_USAGE && *words && !same_text(*words, "--"); words++) {
        if (same_text(*words, "--json"))
            return true;
    }
    return call->format == FORMAT_JSON;
}

static bool dispatch(char *const *words, struct invocation *call, struct error *err)
{
    OWNED(buffer) struct buffer path = {0};
    if (!command_line_parse(words, call, &path, err)) {
        error_classify(err, CODE_USAGE);
        call->exit_code = call->command->usage_exit_code;
        return false;
    }
    if (flag_given(call, "version") && !flag_text(call, "version")) {
        puts("sandbatch " SANDBATCH_VERSION);
        return true;
    }
    bool asked = flag_given(call, "help");
    if (asked || !call->command->run) {
        OWNED(buffer) struct buffer help = {0};
        help_append(&help, call->command, path.data);
        fputs(help.data, asked ? stdout : stderr);
        call->exit_code = asked ? EXIT_ALL_SUCCEEDED : EXIT_USAGE;
        return true;
    }
    if (!flag_given(call, "helper")) /* a helper may run a stranger's query */
        store_stop_counting_heap();
    if (!invocation_choose_target(call, path.data, err)) {
        call->exit_code = call->command->usage_exit_code;
        return false;
    }
    call->envelope.config = call->client.config = call->config;
    call->caller = (struct caller){.client = &call->client, .envelope = &call->envelope};
    return call->command->run(call, err);
}

int main(int argc, char **argv)
{
    if (argc < 1 || !open_standard_descriptors())
        return EXIT_BROKEN;
    /* Both then show as a failed write, which the code that wrote can explain. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* were it ignored, as a parent can leave it, every child would seem to succeed */

    OWNED(invocation) struct invocation call = {0};
    struct error err;
    if (dispatch(argv + 1, &call, &err) && flush_stdout(&err))
        return call.exit_code;
    if (err.code == CODE_BROKEN_PIPE && stdout_reader_left())
        return call.exit_code;
    fflush(stdout);
    error_print(&err, wants_json(&call, argv + 1, &err));
    if (call.exit_code)
        return call.exit_code;
    return err.kind == ERROR_INVALID ? EXIT_USAGE : EXIT_BROKEN;
}
