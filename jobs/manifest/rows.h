/* A matrix axis whose values are rows: from a table's file, or from a list of mappings. */
#pragma once

#include "jobs/manifest/matrix.h"

/* Refuses a cell that is too long for an environment variable. The two readers below do not check a cell that holds a
 * list. Their caller does, unless `cases` uses the cell, which then becomes no variable. */
MUST_CHECK bool rows_check_cell(const struct axis *axis, size_t column, const char *cell, struct error *err);
/* `given` has "rows", and may have "encoding". */
MUST_CHECK bool rows_from_file(struct axis *axis, const json_t *given, const struct matrix_source *source,
                               struct error *err);
MUST_CHECK bool rows_from_list(struct axis *axis, const json_t *list, struct error *err);
/* What follows MATRIX_NAME_ in a column's variable: "Price (EUR)" gives PRICE_EUR. The caller frees it. */
char *column_key(const char *name, size_t size);
