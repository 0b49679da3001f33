#include "store/connection/percentile.h"

#include <stdlib.h>

struct sample {
    int64_t *values;
    size_t count;
    size_t percent;
};

static void add_value(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    (void)count;
    struct sample *sample = sqlite3_aggregate_context(context, sizeof(*sample));
    if (!sample) {
        sqlite3_result_error_nomem(context);
    } else if (sqlite3_value_type(arguments[0]) != SQLITE_NULL) {
        *APPEND(sample->values, sample->count) = sqlite3_value_int64(arguments[0]);
        sample->percent = (size_t)max64(min64(sqlite3_value_int64(arguments[1]), 100), 1);
    }
}

/* SQLite also calls this for a statement that ends early. */
static void give_rank(sqlite3_context *context)
{
    struct sample *sample = sqlite3_aggregate_context(context, 0);
    if (!sample || !sample->count)
        return;
    qsort(sample->values, sample->count, sizeof(*sample->values), compare_int64);
    sqlite3_result_int64(context, sample->values[(sample->count * sample->percent + 99) / 100 - 1]);
    free(sample->values);
}

bool percentile_register(sqlite3 *db, struct error *err)
{
    return sqlite3_create_function(db, "nearest_rank", 2, SQLITE_UTF8, NULL, NULL, add_value, give_rank) == SQLITE_OK ||
           db_fail(db, err);
}
