/* Rows as the store hands them out, with SQLite's types. */
#pragma once

#include "jobs/base/error.h"

enum datum_type { DATUM_NULL, DATUM_INTEGER, DATUM_REAL, DATUM_TEXT, DATUM_BLOB };

struct datum {
    const char *name;
    enum datum_type type;
    int64_t integer;
    double real;
    const char *data; /* text, which a NUL follows, or a blob; else NULL */
    size_t size;
};

/* Borrowed for the length of one call. */
struct row {
    const struct datum *cells;
    size_t count;
};

/* False stops the rows, with `err` set. */
typedef bool row_fn(void *context, const struct row *row, struct error *err);
