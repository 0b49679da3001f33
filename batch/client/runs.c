#include "batch/client/runs.h"

#include "batch/client/retry_checks.h"
#include "batch/output/job_record.h"

static bool local_list(const struct caller *caller, struct run_filter filter, int64_t limit, row_fn *take,
                       void *context, struct error *err)
{
    filter.scope = caller_scope(caller, filter.scope);
    return store_runs(caller->client->store, &filter, limit, take, context, err);
}

static bool permits(const void *caller, int64_t id, struct error *err)
{
    return retry_check_envelope(caller, id, err);
}

static bool repair_as(const struct caller *caller, int64_t run_id, const struct ids *ids, struct repaired *out,
                      struct error *err)
{
    const struct repair repair = {run_id, ids, caller->token, permits, caller};
    if (!caller_check_right(caller, RIGHT_RUN, err) || !store_repair(caller->client->store, &repair, out, err))
        return false;
    retry_tell_of_changed_mounts(caller->client->store, &out->originals);
    return true;
}

static bool local_resume(const struct caller *caller, int64_t run_id, struct repaired *out, struct error *err)
{
    return store_find_run(caller->client->store, caller_scope(caller, NULL), NULL, &run_id, err) &&
           repair_as(caller, run_id, NULL, out, err);
}

static bool local_repair(const struct caller *caller, const struct ids *ids, struct repaired *out, struct error *err)
{
    return client_check_ids(caller, ids, err) && repair_as(caller, 0, ids, out, err);
}

const struct run_operations local_runs = {local_list, local_resume, local_repair};

json_t *client_run(const struct caller *caller, int64_t id, struct error *err)
{
    OWNED(json) json_t *rows = json_array();
    if (!client_runs(caller, (struct run_filter){.id = id}, 1, record_add_to_array, rows, err))
        return NULL;
    if (!json_array_size(rows))
        error_as(err, CODE_NOT_FOUND, "gc has just removed the run");
    return json_incref(json_array_get(rows, 0));
}

bool client_run_jobs(const struct caller *caller, int64_t id, struct ids *out, struct error *err)
{
    if (!client_find(caller, (struct job_filter){.run = id, .latest = true}, 0, out, err))
        return false;
    ids_sort(out);
    return true;
}
