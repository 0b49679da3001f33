#include "batch/cli/keeper_process.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "batch/client/kept.h"
#include "jobs/base/signals.h"

enum { REPLY_FD = 3 };

struct reply {
    bool opened;
    int64_t id;
    int64_t job_id;
    struct error err;
};

/* Lets go of all that the caller may be waiting on, as in `id=$(sandbatch sandbox open)`. */
static bool detach(struct error *err)
{
    OWNED_FD int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(null_fd, fd) < 0)
            return error_errno(err, "cannot detach the sandbox's keeper");
    return chdir("/") == 0 || error_errno(err, "cannot leave the working folder");
}

static bool keep(struct invocation *call, const struct adhoc *job, int64_t idle_ms)
{
    struct reply reply = {0};
    struct error *err = &reply.err;
    struct request files = {.folder = job->folder,
                            .attachments = job->attachments,
                            .attachment_count = job->attachment_count,
                            .keeps_processes = flag_given(call, "keep-processes"),
                            .session = flag_given(call, "session")};
    OWNED_FD int signal_fd = signals_open(err);
    OWNED(worker) struct worker *worker = NULL;
    OWNED(receipt) struct receipt step = {0};
    if (signal_fd >= 0 && client_open(&call->client, err))
        worker = kept_open(&call->caller, job->manifest, files, idle_ms, &reply.id, &step, err);
    reply.job_id = worker ? step.ids.items[0] : 0;
    reply.opened = worker && detach(err);
    bool wanted = write_all(REPLY_FD, &reply, sizeof(reply)) && reply.opened;
    close(REPLY_FD);
    if (!wanted)
        return false;
    struct pollfd watched[] = {{worker_ended_fd(worker), POLLIN, 0}, {signal_fd, POLLIN, 0}};
    return poll(watched, COUNT_OF(watched), -1) > 0;
}

bool keeper_process_start(struct invocation *call, const struct adhoc *job, int64_t idle_ms, int64_t *id,
                          int64_t *job_id, struct error *err)
{
    int ends[2] = {-1, -1};
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0) {
        setsid();
        dup2(ends[1], REPLY_FD);
        syscall(__NR_close_range, REPLY_FD + 1, ~0U, 0);
        bool kept = keep(call, job, idle_ms);
        invocation_cleanup(call);
        exit(kept ? 0 : EXIT_BROKEN); /* this is the child's main; _exit would keep a borrowed cgroup */
    }
    OWNED_FD int from_keeper = ends[0];
    fd_cleanup(&ends[1]);
    if (pid < 0)
        return error_errno(err, "cannot start the sandbox's keeper");

    struct reply reply;
    if (read_full(from_keeper, &reply, sizeof(reply)) != sizeof(reply))
        return error_set(err, "the sandbox's keeper ended before it had opened the sandbox");
    *err = reply.err;
    *id = reply.id;
    *job_id = reply.job_id;
    return reply.opened;
}
