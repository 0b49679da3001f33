/* Rows as the store hands them out, with SQLite's types. */
#pragma once

#include "jobs/base/error.h"

enum cell_type { CELL_NULL, CELL_INTEGER, CELL_REAL, CELL_TEXT, CELL_BLOB };

struct cell {
    const char *name;
    enum cell_type type;
    int64_t integer;
    double real;
    const char *data; /* text, which a NUL follows, or a blob; else NULL */
    size_t size;
};

/* Borrowed for the length of one call. */
struct row {
    const struct cell *cells;
    size_t count;
};

/* False stops the rows, with `err` set. */
typedef bool row_fn(void *context, const struct row *row, struct error *err);
