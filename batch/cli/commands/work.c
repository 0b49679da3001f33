#include <poll.h>

#include "batch/command/worker_flags.h"
#include "jobs/base/signals.h"

static bool run(struct invocation *call, struct error *err)
{
    struct worker_options options;
    if (!worker_flags_read(call, &options, err) || !client_open(&call->client, err))
        return false;
    OWNED_FD int signal_fd = signals_open(err);
    if (signal_fd < 0)
        return false;
    OWNED(worker) struct worker *worker = client_new_worker(&call->client, &options, err);
    if (!worker || !worker_start(worker, err))
        return false;

    struct pollfd watched[] = {{worker_ended_fd(worker), POLLIN, 0}, {signal_fd, POLLIN, 0}};
    for (int signals = 0; !watched[0].revents;) {
        poll(watched, COUNT_OF(watched), -1);
        if (signals_take(signal_fd))
            worker_stop_on_signal(worker, !signals++);
    }
    return worker_wait(worker, err);
}

const struct command command_work = {
    .name = "work",
    .group = GROUP_RUN,
    .arguments = "",
    .summary = "run queued jobs, and fire schedules",
    .description =
        "After SIGTERM or Ctrl-C, the worker finishes its running jobs and starts no more. A second signal interrupts "
        "those jobs. The exit code reports faults of the worker itself, and is 0 even if jobs failed.",
    .flags = (const struct flag[]){{"drain", 0, NULL, "exit when nothing more can run"}, WORKER_FLAGS, {0}},
    .run = run,
};
