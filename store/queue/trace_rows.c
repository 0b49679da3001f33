#include "store/queue/trace_rows.h"

bool trace_put(struct store *store, int64_t id, int64_t attempt, const struct trace *trace, struct error *err)
{
    for (size_t i = 0; i < trace->process_count; i++) {
        const struct traced_process *row = &trace->processes[i];
        if (!db_run(store, SQL_traced_process_insert,
                    ARGS(INT(id, id), INT(attempt, attempt), INT(sequence, (int64_t)i), INT(pid, row->pid),
                         INT_IF(row->parent_pid, parent_pid, row->parent_pid), INT(started_ms, row->started_ms),
                         INT_IF(row->duration_ms >= 0, duration_ms, row->duration_ms),
                         INT_IF(row->exit_code >= 0, exit_code, row->exit_code),
                         INT_IF(row->signal, signal, row->signal), TEXT(path, row->path), TEXT(cwd, row->cwd),
                         TEXT(argv, row->argv)),
                    err))
            return false;
    }
    for (size_t i = 0; i < trace->access_count; i++) {
        const struct traced_access *row = &trace->accesses[i];
        if (!db_run(store, SQL_traced_access_insert,
                    ARGS(INT(id, id), INT(attempt, attempt), INT(sequence, (int64_t)i), INT_IF(row->pid, pid, row->pid),
                         INT(first_ms, row->first_ms), TEXT(kind, access_kind_name(row->kind)), TEXT(error, row->error),
                         INT(count, row->count), TEXT(target, row->target)),
                    err))
            return false;
    }
    return true;
}
