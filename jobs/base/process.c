#include "jobs/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/files.h"
#include "jobs/base/units.h"

enum { CHILD_FDS_MAX = 16 };

/* Runs between vfork and exec, so it makes only system calls. */
__attribute__((noreturn, no_sanitize("address"))) static void become(const struct process_plan *plan, int null_fd,
                                                                     volatile int *failure)
{
    int count = plan->fd_count > 3 ? (int)plan->fd_count : 3, lifted[CHILD_FDS_MAX];
    for (int i = 0; i < count; i++) {
        bool given = (size_t)i < plan->fd_count && plan->fds[i] >= 0;
        lifted[i] = fcntl(given ? plan->fds[i] : null_fd, F_DUPFD_CLOEXEC, count);
    }
    bool ready = setsid() >= 0 && (!plan->dies_with_thread || prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    for (size_t i = 0; i < plan->join_count; i++)
        ready = ready && write(plan->join_fds[i], "0", 1) == 1;
    ready = ready && (!plan->prepare || plan->prepare(plan->context));
    for (int i = 0; i < count; i++)
        ready = ready && dup2(lifted[i], i) == i;
    syscall(__NR_close_range, count, ~0U, 0); /* for what we inherited; our own are close-on-exec */

    static const struct sigaction by_default = {.sa_handler = SIG_DFL};
    static const sigset_t none;
    for (int number = 1; number < SIGRTMIN; number++)
        sigaction(number, &by_default, NULL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (ready)
        execve(plan->argv->items[0], plan->argv->items, plan->env ? plan->env->items : environ);
    *failure = errno;
    _exit(127);
}

bool process_start(const struct process_plan *plan, struct process *out, struct error *err)
{
    OWNED_FD int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null_fd < 0)
        return error_errno(err, "cannot open /dev/null");
    if (plan->fd_count > CHILD_FDS_MAX)
        return error_set(err, "too many descriptors for %s", plan->argv->items[0]);

    /* posix_spawn cannot set the parent-death signal, and fork would copy the page tables of every thread. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    volatile int failure = 0;
    pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (pid == 0)
        become(plan, null_fd, &failure); // NOLINT(clang-analyzer-unix.Vfork)
    if (pid < 0)
        failure = errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    struct process process = {.pid = pid > 0 ? pid : 0, .fd = -1};
    if (!failure && (process.fd = (int)syscall(SYS_pidfd_open, pid, 0)) < 0)
        failure = errno;
    if (failure) {
        process_cleanup(&process);
        errno = failure;
        return error_errno(err, "cannot start %s", plan->argv->items[0]);
    }
    *out = process;
    return true;
}

static void reap(struct process *process)
{
    TEMP_FAILURE_RETRY(waitpid(process->pid, &process->wait_status, 0));
    fd_cleanup(&process->fd);
    process->pid = 0;
}

bool process_wait(struct process *process, int64_t deadline_ms)
{
    if (!process->pid)
        return true;
    struct pollfd ended = {.fd = process->fd, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&ended, 1, clock_poll_timeout(deadline_ms))) <= 0)
        return false;
    reap(process);
    return true;
}

void process_cleanup(struct process *process)
{
    if (!process->pid)
        return;
    kill(-process->pid, SIGKILL); /* not reaped yet, so the id is still its own */
    kill(process->pid, SIGKILL);
    reap(process);
}

/* Reads what a pipe has, keeping up to `keep_bytes`. At the end it takes the pipe out of the poll. */
static void drain(struct pollfd *from, struct buffer *into, int64_t keep_bytes)
{
    char chunk[16 * 1024];
    ssize_t got = TEMP_FAILURE_RETRY(read(from->fd, chunk, sizeof(chunk)));
    if (got > 0)
        buffer_append(into, chunk, (size_t)min64(got, keep_bytes - (int64_t)into->size));
    else
        from->fd = -1;
}

static bool collect(struct process *process, int out_fd, int err_fd, int64_t timeout_ms, struct process_result *result,
                    struct error *err)
{
    const int64_t out_max_bytes = 64 * MIB,
                  deadline_ms = timeout_ms == NEVER_MS ? NEVER_MS : clock_steady_ms() + timeout_ms;
    struct pollfd watched[] = {{out_fd, POLLIN, 0}, {err_fd, POLLIN, 0}, {process->fd, POLLIN, 0}};
    /* A grandchild may keep the pipes open, so the end is the process's, once nothing more is waiting in them. */
    for (;;) {
        int left_ms = clock_poll_timeout(deadline_ms);
        if (left_ms == 0 || TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), left_ms)) <= 0)
            return error_transient(err, "no answer in %s", duration_text(timeout_ms).text);
        bool ended = watched[2].revents;
        if (ended && poll(watched, 2, 0) == 0)
            return process_wait(process, NEVER_MS);
        if (watched[0].revents)
            drain(&watched[0], &result->out, out_max_bytes);
        if (watched[1].revents)
            drain(&watched[1], &result->err, 64 * KIB);
        if ((int64_t)result->out.size >= out_max_bytes)
            return error_set(err, "more than %s of output", size_text(out_max_bytes).text);
    }
}

bool process_run(const struct strings *argv, const struct strings *env, const struct buffer *input, int64_t timeout_ms,
                 struct process_result *out, struct error *err)
{
    OWNED_FD int in = input ? memfd_create("input", MFD_CLOEXEC) : -1;
    if (input && (in < 0 || !write_all(in, input->data, input->size) || lseek(in, 0, SEEK_SET) < 0))
        return error_errno(err, "cannot prepare the input of %s", argv->items[0]);

    int out_pipe[2] = {-1, -1}, err_pipe[2] = {-1, -1};
    bool piped = pipe2(out_pipe, O_CLOEXEC) == 0 && pipe2(err_pipe, O_CLOEXEC) == 0;
    OWNED_FD int out_read = out_pipe[0];
    OWNED_FD int out_write = out_pipe[1];
    OWNED_FD int err_read = err_pipe[0];
    OWNED_FD int err_write = err_pipe[1];
    if (!piped)
        return error_errno(err, "cannot make a pipe");

    OWNED(process) struct process process = {0};
    struct process_plan plan = {argv, env, (int[]){in, out_write, err_write}, 3, .dies_with_thread = true};
    if (!process_start(&plan, &process, err))
        return false;
    fd_cleanup(&out_write);
    fd_cleanup(&err_write);

    OWNED(process_result) struct process_result result = {0};
    if (!collect(&process, out_read, err_read, timeout_ms, &result, err))
        return error_wrap(err, "%s", argv->items[0]);
    while (result.err.size && strchr("\r\n", result.err.data[result.err.size - 1]))
        buffer_resize(&result.err, result.err.size - 1);
    int status = process.wait_status;
    result.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    *out = result;
    result = (struct process_result){0};
    return true;
}

void process_result_cleanup(struct process_result *result)
{
    buffer_cleanup(&result->out);
    buffer_cleanup(&result->err);
}

static bool is_program(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) && access(path, X_OK) == 0;
}

char *program_find(const char *name)
{
    if (strchr(name, '/'))
        return is_program(name) ? xstrdup(name) : NULL;
    const char *path = getenv("PATH");
    OWNED_MEMORY char *folders =
        xasprintf("%s:/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin:/snap/bin", path ? path : "");
    char *rest = NULL;
    for (const char *folder = strtok_r(folders, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest)) {
        OWNED_MEMORY char *candidate = path_join(folder, name);
        if (folder[0] == '/' && is_program(candidate))
            return TAKE(candidate);
    }
    return NULL;
}

char *program_helper(const char *name, struct error *err)
{
    /* readlink, not realpath: it still answers after an upgrade has replaced this program. */
    char self[4096] = "";
    if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0) {
        error_errno(err, "cannot find this program through /proc/self/exe");
        return NULL;
    }
    char *folder = dirname(self);
    OWNED_MEMORY char *path = ends_with(folder, "/libexec/sandbatch") /* a helper asks */
                                  ? xasprintf("%s/%s", folder, name)
                                  : xasprintf("%s/libexec/sandbatch/%s", dirname(folder), name);
    if (!is_program(path)) {
        error_set(err, "%s is missing; install sandbatch with `cmake --install`, which puts it there", path);
        return NULL;
    }
    return TAKE(path);
}

const char *signal_name(int signal)
{
#define NAMED(name) [name] = #name
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),    NAMED(SIGTRAP), NAMED(SIGABRT),
        NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL), NAMED(SIGUSR1),   NAMED(SIGSEGV), NAMED(SIGUSR2),
        NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM), NAMED(SIGSTKFLT), NAMED(SIGXCPU), NAMED(SIGXFSZ),
        NAMED(SIGPROF), NAMED(SIGPOLL), NAMED(SIGPWR),  NAMED(SIGVTALRM), NAMED(SIGSYS),
    };
#undef NAMED
    return signal >= 0 && (size_t)signal < COUNT_OF(names) ? names[signal] : NULL;
}
