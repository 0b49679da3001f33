#include "store/results/metrics.h"

#include "jobs/result/status.h"
#include "store/connection/row_list.h"

static bool collect(struct store *store, int64_t overdue_ms, struct row_list *rows, struct error *err)
{
    OWNED(json) json_t *finality = json_object();
    for (enum status status = 0; status < STATUS_COUNT; status++)
        if (status != STATUS_INTERRUPTED) /* which only an attempt can be */
            json_object_set_new(finality, status_name(status), json_boolean(status_is_final(status)));
    OWNED_MEMORY char *statuses = json_compact(finality);
    OWNED(txn) struct txn txn = {0};
    return txn_read(store, &txn, err) &&
           row_list_read(rows, store, SQL_metrics,
                         ARGS(TEXT(statuses, statuses), INT(now_ms, store->now_ms), INT(overdue_ms, overdue_ms)), err);
}

bool store_metrics(struct store *store, int64_t overdue_ms, row_fn *take, void *context, struct error *err)
{
    OWNED(row_list) struct row_list rows = {.folder = store->tmp_folder};
    return collect(store, overdue_ms, &rows, err) && row_list_replay(&rows, take, context, err);
}
