#include "batch/output/job_record.h"

static bool append_record(void *array, const struct row *row, struct error *err)
{
    (void)err;
    json_array_append_new(array, record_from_row(row));
    return true;
}

json_t *job_records(struct store *store, int64_t id, enum job_rows which, struct error *err)
{
    OWNED(json) json_t *array = json_array();
    return store_job_rows(store, id, which, append_record, array, err) ? TAKE(array) : NULL;
}

json_t *job_record(struct store *store, int64_t id, struct error *err)
{
    OWNED(json) json_t *rows = job_records(store, id, ROW_RESULT, err);
    if (rows && !json_array_size(rows) && store_check_id(store, id, err))
        error_set(err, "the job was submitted only just now; ask again");
    return json_incref(json_array_get(rows, 0));
}
