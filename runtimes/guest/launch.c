#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jobs/base/environment.h"
#include "runtimes/guest/guest.h"
#include "runtimes/guest/protection.h"

struct start {
    const char *path;
    char *const *argv;
    char *const *env;
    int fds[4];
    bool on_terminal;
    bool is_protected, is_forker; /* for protection_enter_child */
    struct {
        int resource;
        int64_t value; /* negative: leave it */
    } limits[4];
    struct sock_fprog filter; /* empty where it is inherited from the guest */
};

/* Runs between vfork and exec. Under gVisor, fork would build an address space only to throw it away. */
__attribute__((noreturn)) static void become(const struct start *start, volatile int *failure)
{
    static const sigset_t none;
    bool ready = start->on_terminal ? setpgid(0, 0) == 0 && tcsetpgrp(start->fds[0], getpid()) == 0 : setsid() >= 0;
    ready = ready && sigprocmask(SIG_SETMASK, &none, NULL) == 0;
    for (int i = 0; i < (int)COUNT_OF(start->fds); i++)
        ready = ready && (start->fds[i] < 0 || dup2(start->fds[i], i) == i);
    for (size_t i = 0; i < COUNT_OF(start->limits); i++) {
        rlim_t value = (rlim_t)start->limits[i].value;
        ready = ready && (start->limits[i].value < 0 ||
                          setrlimit(start->limits[i].resource, &(struct rlimit){value, value}) == 0);
    }
    if (ready && start->is_protected)
        ready = protection_enter_child(start->is_forker, start->filter.filter);
    if (ready && (!start->filter.len || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &start->filter) == 0))
        execve(start->path, start->argv, start->env);
    *failure = errno;
    _exit(127);
}

static int start_process(const struct start *start, pid_t *out)
{
    volatile int failure = 0;
    pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (pid == 0)
        become(start, &failure); // NOLINT(clang-analyzer-unix.Vfork)
    if (pid < 0)
        return errno;
    if (failure)
        waitpid(pid, NULL, 0);
    else
        *out = pid;
    return failure;
}

char *find_program(const char *name, const struct strings *env)
{
    if (strchr(name, '/'))
        return xstrdup(name);
    for (const char *path = environment_get(env, "PATH"); path && *path;) {
        size_t size = strcspn(path, ":");
        OWNED_MEMORY char *candidate = size ? xasprintf("%.*s/%s", (int)size, path, name) : xstrdup(name);
        struct stat about;
        if (stat(candidate, &about) == 0 && S_ISREG(about.st_mode))
            return TAKE(candidate);
        path += size + (path[size] == ':');
    }
    return NULL;
}

/* The command that runs a script which the kernel would not: on a noexec mount, without its execute bit, or
 * saved with CRLF or a BOM. False for anything but a script. */
static bool interpret(const char *path, const struct strings *argv, struct strings *out)
{
    char head[512] = "";
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = fd < 0 ? -1 : read(fd, head, sizeof(head) - 1);
    if (size < 0 || strlen(head) < (size_t)size)
        return false;

    char *line = head + (starts_with(head, "\xef\xbb\xbf") ? 3 : 0);
    if (starts_with(line, "#!")) {
        line[strcspn(line, "\r\n")] = '\0';
        char *rest = NULL;
        const char *program = strtok_r(line + 2, " \t", &rest);
        if (!program)
            return false;
        strings_add(out, program);
        rest += strspn(rest, " \t");
        for (size_t end = strlen(rest); end && strchr(" \t", rest[end - 1]);)
            rest[--end] = '\0';
        if (*rest)
            strings_add(out, rest);
    } else {
        strings_add(out, "/bin/sh");
    }
    strings_add(out, path);
    strings_extend(out, (const char *const *)argv->items + 1);
    return true;
}

static int start_command(struct start *start, const struct launch *plan, pid_t *pid)
{
    OWNED_MEMORY char *path = plan->argv->count ? find_program(plan->argv->items[0], plan->env) : NULL;
    if (!path)
        return ENOENT;
    start->path = path;
    int failure = start_process(start, pid);

    OWNED(strings) struct strings argv = {0};
    if ((failure != EACCES && failure != ENOEXEC && failure != ENOENT) || !interpret(path, plan->argv, &argv))
        return failure;
    start->path = argv.items[0];
    start->argv = argv.items;
    return start_process(start, pid);
}

bool child_connect(struct child *ours, struct child *theirs, bool with_control)
{
    int out_pipe[2] = {-1, -1}, err_pipe[2] = {-1, -1}, control[2] = {-1, -1};
    bool made = pipe2(out_pipe, O_CLOEXEC) == 0 && pipe2(err_pipe, O_CLOEXEC) == 0 &&
                (!with_control || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) == 0) &&
                fd_set_nonblocking(out_pipe[0]) && fd_set_nonblocking(err_pipe[0]);
    *ours = (struct child){0, out_pipe[0], err_pipe[0], control[0]};
    *theirs = (struct child){0, out_pipe[1], err_pipe[1], control[1]};
    return made;
}

/* The host's number includes the guest and a forker. gVisor counts a process for the real uid that it was born with. */
static int64_t process_limit(const struct guest *guest)
{
    const int64_t all = fields_number(&guest->boot, "max_processes", -1);
    if (all < 0 || guest->root)
        return all;
    if (guest->is_protected) /* neither those two nor the job's first process was born with the job's */
        return max64(all - 2 - fields_number(&guest->boot, "python", 0), 0);
    return all - guest->began_as_root;
}

int launch(const struct guest *guest, const struct launch *plan, struct child *out)
{
    OWNED(child) struct child ends = NO_CHILD;
    if (!child_connect(out, &ends, plan->with_control))
        return errno;

    OWNED(buffer) struct buffer filter = {0};
    if (guest->is_protected)
        protection_add_guard(guest, &filter);
    if (!guest->root)
        buffer_append(&filter, guest->filter.data, guest->filter.size);
    struct start start = {
        .argv = plan->argv->items,
        .env = plan->env->items,
        .fds = {plan->in_fd, plan->on_terminal ? plan->in_fd : ends.out_fd,
                plan->on_terminal ? plan->in_fd : ends.err_fd, ends.control_fd},
        .on_terminal = plan->on_terminal,
        .is_protected = guest->is_protected,
        .is_forker = plan->is_forker,
        .limits = {{RLIMIT_CORE, 0},
                   {RLIMIT_NPROC, process_limit(guest)},
                   {RLIMIT_AS, fields_number(&guest->boot, "max_address_bytes", -1)},
                   {RLIMIT_CPU, plan->cpu_limit_s ? plan->cpu_limit_s : -1}},
        .filter = {(unsigned short)(filter.size / sizeof(struct sock_filter)), (void *)filter.data},
    };
    return start_command(&start, plan, &out->pid);
}

void child_cleanup(struct child *child)
{
    fd_cleanup(&child->out_fd);
    fd_cleanup(&child->err_fd);
    fd_cleanup(&child->control_fd);
    child->pid = 0;
}
