/* The waiting interpreter, and how a job is handed to it. It is a new process that serves one job, or it comes from a
 * resident. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "jobs/base/embedded.h"
#include "jobs/base/environment.h"
#include "runtimes/guest/guest.h"
#include "runtimes/guest/protection.h"
#include "runtimes/guest/trace_marks.h"

EMBEDDED(waiting_py)
EMBEDDED(resident_py)
EMBEDDED(session_py)
EMBEDDED(live_stdout_py)

/* Gone before the job's first line runs. waiting.py says how it is used. */
#define FOLDER INTERPRETER_FOLDER
#define PYTHON "python3"

enum { CLOG_CHECK_MS = 200, CLOGGED_BYTES = 16 * 1024 };

static void dismiss(struct guest *guest)
{
    end_job_processes(guest, &(struct resident_report){0});
    child_cleanup(&guest->waiting);
    remove_tree(FOLDER, IGNORED_ERROR);
}

/* Nobody reads the interpreter's output until it has a job, so one that prints much would wait for ever. */
static bool is_clogged(int pipe_fd)
{
    int size = 0;
    return ioctl(pipe_fd, FIONREAD, &size) == 0 && size >= CLOGGED_BYTES;
}

/* Waits for a yes, which is the interpreter's process id. It also stops if the host speaks or goes. */
static bool await_yes(struct guest *guest)
{
    struct child *waiting = &guest->waiting;
    struct pollfd watched[] = {{waiting->control_fd, POLLIN, 0}, {guest->channel.in_fd, POLLIN, 0}};
    /* After the shutdown a yes has either come or cannot be sent, so no job is begun and then run again. */
    while (poll(watched, COUNT_OF(watched), CLOG_CHECK_MS) == 0)
        if ((is_clogged(waiting->out_fd) || is_clogged(waiting->err_fd)) && shutdown(waiting->control_fd, SHUT_RD) < 0)
            return false;
    return watched[0].revents && read(waiting->control_fd, &waiting->pid, sizeof(pid_t)) == sizeof(pid_t);
}

static bool ask(struct guest *guest, const struct buffer *request)
{
    uint32_t size = (uint32_t)request->size;
    OWNED(buffer) struct buffer message = {0};
    buffer_append(&message, &size, sizeof(size));
    buffer_append(&message, request->data, request->size);
    return write_all(guest->waiting.control_fd, message.data, message.size) && await_yes(guest);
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

static bool write_program(const char *path, const char *text, struct error *err)
{
    return make_folders(FOLDER, 0700, err) && file_write(path, text, strlen(text), 0600, err);
}

/* Starts FOLDER/main, and waits until it is ready. */
static bool start(struct guest *guest, const char *python, const struct strings *env, enum child_role role,
                  struct buffer *problem)
{
    OWNED(strings) struct strings argv = {0};
    strings_add_all(&argv, python, FOLDER "/main");
    OWNED_FD int in_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    trace_mark(MARK_CHILDREN, role, "");
    const bool is_forker = role == CHILD_HELPER && fields_text(&guest->boot, "shared");
    const struct launch plan = {&argv, env, in_fd, .with_control = true, .is_forker = is_forker};
    if (launch(guest, &plan, &guest->waiting) != 0)
        buffer_printf(problem, "the image has no %s", python);
    trace_mark(MARK_CHILDREN, CHILD_OF_JOB, "");
    return !problem->size && ask(guest, &guest->boot);
}

void interpreter_prepare(struct guest *guest, struct buffer *problem)
{
    /* In a user namespace, which such a profile may allow, the forker's CAP_SETUID could make it root. */
    if (guest->is_protected && fields_text(&guest->boot, "own_seccomp")) {
        buffer_add(problem, "shared jobs are forked only under the built-in seccomp profile");
        return;
    }
    OWNED(strings) struct strings env = {0};
    fields_list(&guest->boot, "env", &env);
    const char *path = environment_get(&env, "PYTHONPATH");
    OWNED_MEMORY char *with_folder = xasprintf("PYTHONPATH=" FOLDER "%s%s", path ? ":" : "", path ? path : "");
    environment_set(&env, with_folder);

    struct error err;
    const bool forks = fields_text(&guest->boot, "shared");
    if (!write_program(FOLDER "/sitecustomize.py", embedded_waiting_py, &err) ||
        (forks && !write_program(FOLDER "/resident.py", embedded_resident_py, &err)))
        buffer_add(problem, err.message);
    const bool ready = !problem->size && start(guest, PYTHON, &env, CHILD_HELPER, problem);
    add_last_line(&guest->waiting, problem);
    if (!ready && !problem->size)
        buffer_add(problem, PYTHON " ended while it imported");
    if (!problem->size && guest->is_protected && !protection_confirm_forker(guest->waiting.pid))
        buffer_add(problem, PYTHON " kept a capability");
    if (problem->size)
        dismiss(guest);
    else if (forks)
        resident_settle(guest, true);
}

bool interpreter_start_session(struct guest *guest, const struct launch *plan, struct buffer *problem)
{
    static const char *const files[][2] = {{FOLDER "/main", embedded_session_py},
                                           {FOLDER "/waiting.py", embedded_waiting_py},
                                           {FOLDER "/resident.py", embedded_resident_py},
                                           {FOLDER "/live_stdout.py", embedded_live_stdout_py}};
    struct error err;
    for (size_t i = 0; i < COUNT_OF(files) && !problem->size; i++)
        if (!write_program(files[i][0], files[i][1], &err))
            buffer_add(problem, err.message);
    if (problem->size || !start(guest, plan->argv->items[0], plan->env, CHILD_SESSION, problem)) {
        add_last_line(&guest->waiting, problem);
        dismiss(guest);
        return false;
    }
    resident_settle(guest, false);
    remove_tree(FOLDER, &err);
    return true;
}

static int64_t process_cpu_ms(pid_t pid)
{
    clockid_t clock;
    struct timespec spent = {0};
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &spent);
    return spent.tv_sec * 1000 + spent.tv_nsec / 1000000;
}

/* A session's limit must rise again with its next step. */
static bool limit_cpu_time(const struct guest *guest, int64_t limit_s, int64_t spent_ms)
{
    const rlim_t value = (rlim_t)(limit_s + spent_ms / 1000);
    const struct rlimit limit = {value, guest->waiting.pid == guest->resident.pid ? RLIM_INFINITY : value};
    return !limit_s || prlimit(guest->waiting.pid, RLIMIT_CPU, &limit, NULL) == 0;
}

/* A session may have run an earlier step's code meanwhile, so its part of the trace is never withdrawn. */
static bool hand_over(struct guest *guest, const struct buffer *request, bool is_session)
{
    const unsigned pid = (unsigned)guest->waiting.pid;
    trace_mark(MARK_ADOPTED, pid, "");
    const bool taken = ask(guest, request);
    if (!taken && !is_session)
        trace_mark(MARK_DECLINED, pid, "");
    return taken;
}

bool interpreter_adopt(struct guest *guest, const struct launch *plan, struct child *out, int64_t *spent_ms)
{
    if (guest->waiting.control_fd < 0)
        return false;
    OWNED(buffer) struct buffer request = {0};
    for (size_t i = 0; i < plan->argv->count; i++)
        fields_add(&request, "arg", "%s", plan->argv->items[i]);
    for (size_t i = 0; i < plan->env->count; i++)
        fields_add(&request, "env", "%s", plan->env->items[i]);
    if (plan->in_path)
        fields_add(&request, "stdin", "%s", plan->in_path);

    const bool present = guest->waiting.pid || await_yes(guest);
    const bool is_session = guest->waiting.pid == guest->resident.pid;
    *spent_ms = present ? process_cpu_ms(guest->waiting.pid) : 0;
    if (!present || plan->argv->count < 2 || !(is_session || same_text(plan->argv->items[0], PYTHON)) ||
        !limit_cpu_time(guest, plan->cpu_limit_s, *spent_ms) || !hand_over(guest, &request, is_session)) {
        dismiss(guest);
        return false;
    }
    *out = guest->waiting;
    guest->waiting = NO_CHILD;
    return true;
}
