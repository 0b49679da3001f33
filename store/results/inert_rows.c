#include "store/results/inert_rows.h"

#include "store/connection/row_list.h"

json_t *inert_datum(const struct datum *cell)
{
    if (cell->type == DATUM_INTEGER)
        return json_integer(cell->integer);
    if (cell->type == DATUM_REAL)
        return json_real(cell->real);
    return cell->data ? json_inert_string(cell->data, cell->size) : json_null();
}

bool inert_row_add(void *array, const struct row *row, struct error *err)
{
    (void)err;
    json_t *object = json_object();
    for (size_t i = 0; i < row->count; i++)
        json_object_set_new(object, row->cells[i].name, inert_datum(&row->cells[i]));
    json_array_append_new(array, object);
    return true;
}

bool inert_rows_add(struct store *store, enum statement statement, const struct arg *args, json_t *array,
                    struct error *err)
{
    return db_read_rows(store, statement, args, inert_row_add, array, err);
}

json_t *array_member(json_t *object, const char *key)
{
    json_t *array = json_array();
    json_object_set_new(object, key, array);
    return array;
}
