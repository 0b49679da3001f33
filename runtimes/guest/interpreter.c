#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/embedded.h"
#include "jobs/base/environment.h"
#include "runtimes/guest/guest.h"

EMBEDDED(waiting_py)

/* Gone before the job's first line runs. waiting.py says how it is used. */
#define FOLDER "/tmp/.sandbatch-python"
#define PYTHON "python3"

enum { CLOG_CHECK_MS = 200, CLOGGED_BYTES = 16 * 1024 };

static void dismiss(struct guest *guest)
{
    struct error unused;
    kill_everything();
    child_cleanup(&guest->waiting);
    remove_tree(FOLDER, &unused);
}

/* Nobody reads the interpreter's output until it has a job, so one that prints much would wait for ever. */
static bool is_clogged(int pipe_fd)
{
    int size = 0;
    return ioctl(pipe_fd, FIONREAD, &size) == 0 && size >= CLOGGED_BYTES;
}

/* Sends a request and its size, and waits for a yes. It also stops if the host speaks or goes. */
static bool ask(struct guest *guest, const struct buffer *request)
{
    int fd = guest->waiting.control_fd;
    uint32_t size = (uint32_t)request->size;
    OWNED(buffer) struct buffer message = {0};
    buffer_append(&message, &size, sizeof(size));
    buffer_append(&message, request->data, request->size);
    struct pollfd watched[] = {{fd, POLLIN, 0}, {guest->channel.in_fd, POLLIN, 0}};
    if (!write_all(fd, message.data, message.size))
        return false;
    /* After the shutdown a yes has either come or cannot be sent, so no job is begun and then run again. */
    while (poll(watched, COUNT_OF(watched), CLOG_CHECK_MS) == 0)
        if ((is_clogged(guest->waiting.out_fd) || is_clogged(guest->waiting.err_fd)) && shutdown(fd, SHUT_RD) < 0)
            return false;
    char answer = 0;
    return watched[0].revents && read(fd, &answer, 1) == 1 && answer == 'y';
}

/* The last line that the interpreter printed. What an import prints belongs in a job's output, in its place. */
static void add_last_line(const struct child *child, struct buffer *out)
{
    char text[4096] = "";
    ssize_t size = read(child->err_fd, text, sizeof(text) - 1);
    if (size <= 0)
        size = read(child->out_fd, text, sizeof(text) - 1);
    while (size > 1 && text[size - 1] == '\n')
        text[--size] = '\0';
    const char *line = strrchr(text, '\n');
    if (size > 0)
        buffer_printf(out, "it printed \"%s\"", line ? line + 1 : text);
}

void interpreter_prepare(struct guest *guest, struct buffer *problem)
{
    OWNED(strings) struct strings argv = {0};
    OWNED(strings) struct strings env = {0};
    strings_add_all(&argv, PYTHON, FOLDER "/main");
    fields_list(&guest->setup, "env", &env);
    const char *path = environment_get(&env, "PYTHONPATH");
    OWNED_MEMORY char *with_folder = xasprintf("PYTHONPATH=" FOLDER "%s%s", path ? ":" : "", path ? path : "");
    environment_set(&env, with_folder);

    struct error err;
    OWNED_FD int in_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    struct launch plan = {.argv = &argv, .env = &env, .in_fd = in_fd, .with_control = true};
    if (!make_folders(FOLDER, 0700, &err) ||
        !file_write(FOLDER "/sitecustomize.py", embedded_waiting_py, strlen(embedded_waiting_py), 0600, &err)) {
        buffer_add(problem, err.message);
    } else if (launch(guest, &plan, &guest->waiting) != 0) {
        buffer_add(problem, "the image has no " PYTHON);
    } else {
        bool ready = ask(guest, &guest->setup);
        add_last_line(&guest->waiting, problem);
        if (!ready && !problem->size)
            buffer_add(problem, PYTHON " ended while it imported");
    }
    if (problem->size)
        dismiss(guest);
}

bool interpreter_adopt(struct guest *guest, const struct launch *plan, struct child *out)
{
    if (!guest->waiting.pid)
        return false;
    OWNED(buffer) struct buffer request = {0};
    for (size_t i = 0; i < plan->argv->count; i++)
        fields_add(&request, "arg", "%s", plan->argv->items[i]);
    for (size_t i = 0; i < plan->env->count; i++)
        fields_add(&request, "env", "%s", plan->env->items[i]);
    if (plan->in_path)
        fields_add(&request, "stdin", "%s", plan->in_path);
    if (plan->cpu_limit_s || plan->argv->count < 2 || !same_text(plan->argv->items[0], PYTHON) ||
        !ask(guest, &request)) {
        dismiss(guest);
        return false;
    }
    *out = guest->waiting;
    guest->waiting = NO_CHILD;
    return true;
}
