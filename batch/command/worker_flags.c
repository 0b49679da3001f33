#include "batch/command/worker_flags.h"

#include "jobs/base/units.h"

bool worker_flags_read(const struct invocation *call, struct worker_options *options, struct error *err)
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

void worker_stop_on_signal(struct worker *worker, bool first)
{
    notice(first ? "finishing the running jobs; signal again to interrupt them"
                 : "interrupting the running jobs, which will run again");
    worker_ask(worker, first ? WORKER_FINISH : WORKER_INTERRUPT);
}
