#include "jobs/result/trace.h"

#include <stdlib.h>
#include <string.h>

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

static size_t text_size(const char *text)
{
    return text ? strlen(text) : 0;
}

int64_t trace_move(struct trace *whole, struct trace *part)
{
    size_t bytes = 0;
    for (size_t i = 0; i < part->process_count; i++) {
        const struct traced_process *each = &part->processes[i];
        bytes += sizeof(*each) + text_size(each->path) + text_size(each->argv) + text_size(each->cwd);
        *APPEND(whole->processes, whole->process_count) = *each;
    }
    for (size_t i = 0; i < part->access_count; i++) {
        const struct traced_access *each = &part->accesses[i];
        bytes += sizeof(*each) + text_size(each->target);
        *APPEND(whole->accesses, whole->access_count) = *each;
    }
    part->process_count = part->access_count = 0;
    return (int64_t)bytes;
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
