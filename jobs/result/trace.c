#include "jobs/result/trace.h"

#include <stdlib.h>

const char *access_kind_name(enum access_kind kind)
{
    static const char *const names[] = {[ACCESS_READ] = "read", [ACCESS_WRITE] = "write", [ACCESS_CONNECT] = "connect"};
    return names[kind];
}

void traced_process_cleanup(struct traced_process *process)
{
    free(TAKE(process->path));
    free(TAKE(process->argv));
    free(TAKE(process->cwd));
}

void traced_access_cleanup(struct traced_access *access)
{
    free(TAKE(access->target));
    free(TAKE(access->error));
}

void trace_cleanup(struct trace *trace)
{
    for (size_t i = 0; i < trace->process_count; i++)
        traced_process_cleanup(&trace->processes[i]);
    for (size_t i = 0; i < trace->access_count; i++)
        traced_access_cleanup(&trace->accesses[i]);
    free(trace->processes);
    free(trace->accesses);
    *trace = (struct trace){0};
}
