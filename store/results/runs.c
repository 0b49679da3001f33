#include "store/results/runs.h"

#include <inttypes.h>

#include "store/connection/row_list.h"

bool store_find_run(struct store *store, const char *scope, const char *schedule, int64_t *id, struct error *err)
{
    int64_t found = 0;
    if (!db_read_integer(store, SQL_run_find,
                         ARGS(INT_IF(*id != RUN_LAST, id, *id), TEXT(scope, scope), TEXT(schedule, schedule)), &found,
                         err))
        return false;
    const char *where = schedule ? " of this schedule" : scope ? " in this scope" : "";
    if (!found && *id == RUN_LAST)
        return error_as(err, CODE_NOT_FOUND, "there has been no run%s yet", where);
    if (!found)
        return error_as(err, CODE_NOT_FOUND, "there is no run %" PRId64 "%s; `sandbatch runs` lists them", *id, where);
    *id = found;
    return true;
}

bool store_runs(struct store *store, const struct run_filter *filter, int64_t limit, row_fn *take, void *context,
                struct error *err)
{
    int64_t id = filter->id;
    if (id && !store_find_run(store, filter->scope, filter->schedule, &id, err))
        return false;
    OWNED(json) json_t *wanted = filter->labels ? json_from_strings(filter->labels) : json_array();
    OWNED_MEMORY char *labels = json_compact(wanted);
    const int64_t before_id = filter->before_id ? filter->before_id : INT64_MAX;
    return db_read_rows(store, SQL_runs,
                        ARGS(INT(least_id, id), INT(most_id, id ? id : before_id - 1), TEXT(status, filter->status),
                             TEXT(labels, labels), TEXT(scope, filter->scope), TEXT(schedule, filter->schedule),
                             INT(since_ms, filter->since_ms), INT(limit, limit ? limit : -1)),
                        take, context, err);
}

bool store_run_ended_by(struct store *store, int64_t job_id, row_fn *take, void *context, struct error *err)
{
    return db_read_rows(store, SQL_run_ended_by, ARGS(INT(job_id, job_id)), take, context, err);
}
