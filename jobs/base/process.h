/* Child processes. Each gets a session of its own (so that Ctrl-C reaches only us), default signals, and no
 * descriptor but those named. Safe from several threads. */
#pragma once

#include <sys/types.h>

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

struct process_plan {
    const struct strings *argv; /* argv[0] is a path: see program_find */
    const struct strings *env;  /* NULL to inherit this process's environment */
    /* The child's descriptors 0, 1, 2 and so on. -1, or leaving out one of the first three, gives /dev/null. */
    const int *fds;
    size_t fd_count;
    /* The child writes "0" to each of these before it runs, which is how a process joins a cgroup. */
    const int *join_fds;
    size_t join_count;
    /* Optional. The child calls it after joining the cgroups and before exec. The child still shares the parent's
     * memory then, so the function may only make system calls. */
    bool (*prepare)(const void *context);
    const void *context;
    bool dies_with_thread; /* SIGKILL when the starting thread ends */
};

struct process {
    pid_t pid; /* 0 before the start and after the wait */
    int fd;    /* a pidfd: readable once it has ended */
    int wait_status;
};

MUST_CHECK bool process_start(const struct process_plan *plan, struct process *out, struct error *err);
/* Waits for the process to end, and reaps it. False if the deadline, in clock_steady_ms() time, passes first. */
bool process_wait(struct process *process, int64_t deadline_ms);
/* Kills its process group and reaps it, unless it was reaped already. */
void process_cleanup(struct process *process);

struct process_result {
    int exit_code; /* 128 + n after signal n */
    struct buffer out;
    struct buffer err; /* its first 64 KiB, without the last line end */
};

/* Runs a program to its end. Any exit code is a result; false means that it could not start, wrote more than
 * 64 MiB, or passed the time-out (an ERROR_TRANSIENT). `input` and `env` may be NULL. */
MUST_CHECK bool process_run(const struct strings *argv, const struct strings *env, const struct buffer *input,
                            int64_t timeout_ms, struct process_result *out, struct error *err);
void process_result_cleanup(struct process_result *result);

/* A signal's name, such as "SIGKILL". NULL for a real-time signal, and for a signal that does not end a process. */
const char *signal_name(int signal);

/* Looks in PATH and then in the usual folders, as cron's PATH is short. A name with a slash is taken as it is.
 * NULL if there is no such program; the caller frees the result. */
char *program_find(const char *name);
/* The path of one of our own helper programs, found relative to this one. The caller frees it. */
char *program_helper(const char *name, struct error *err);
