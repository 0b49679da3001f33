#include <poll.h>

#include "batch/cli/command.h"
#include "batch/client/signals.h"
#include "batch/worker/worker.h"
#include "jobs/base/units.h"

static bool read_options(const struct invocation *call, struct worker_options *options, struct error *err)
{
    const char *cpus = flag_text(call, "cpus");
    *options = (struct worker_options){.role = WORKER_SERVES, .drain = flag_given(call, "drain")};
    return flag_integer(call, "jobs", 1, 10000, &options->slots, err) &&
           flag_size(call, "memory", &options->memory_bytes, err) &&
           (!cpus || cpus_parse(cpus, &options->cpu_millis, err) || error_wrap(err, "--cpus")) &&
           flag_integer(call, "warm", 0, 1000, &options->pool.warm, err) &&
           flag_size(call, "warm-memory", &options->pool.budget_bytes, err) &&
           flag_duration(call, "warm-idle", &options->pool.idle_ms, err);
}

static bool run(struct invocation *call, struct error *err)
{
    struct worker_options options;
    if (!read_options(call, &options, err) || !invocation_store(call, err))
        return false;
    OWNED_FD int signal_fd = signals_open(err);
    OWNED(worker) struct worker *worker = signal_fd < 0 ? NULL : worker_new(call->config, call->store, &options, err);
    if (!worker || !worker_start(worker, err))
        return false;

    struct pollfd watched[] = {{worker_ended_fd(worker), POLLIN, 0}, {signal_fd, POLLIN, 0}};
    for (int signals = 0; !watched[0].revents;) {
        poll(watched, COUNT_OF(watched), -1);
        if (!signals_take(signal_fd))
            continue;
        notice(signals ? "interrupting the running jobs, which will run again"
                       : "finishing the running jobs; signal again to interrupt them");
        worker_ask(worker, signals++ ? WORKER_INTERRUPT : WORKER_FINISH);
    }
    return worker_wait(worker, err);
}

const struct command command_work = {
    .name = "work",
    .group = GROUP_RUN,
    .arguments = "",
    .summary = "run queued jobs, and fire schedules",
    .description = "SIGTERM or Ctrl-C finishes the running jobs and starts no more; a second one interrupts them. The "
                   "exit code says whether the worker worked, not whether its jobs succeeded.",
    .flags =
        (const struct flag[]){
            {"jobs", 'j', "N", "jobs at once (default: the number of CPUs)"},
            {"drain", 0, NULL, "exit when nothing more can run"},
            {"memory", 0, "SIZE", "what the running jobs' memory limits may add up to (default: 90% of the machine's)"},
            {"cpus", 0, "N", "what their CPU limits may add up to (default: the CPUs, or -j if that is more)"},
            {"warm", 0, "N", "keep N sandboxes ready for each profile in recent use"},
            {"warm-memory", 0, "SIZE", "what waiting sandboxes may use in all (default: a quarter of --memory)"},
            {"warm-idle", 0, "DURATION", "retire a profile's sandboxes after this long without a job (default: 10m)"},
            {0},
        },
    .run = run,
};
