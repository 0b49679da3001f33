/* Tables as people save them: CSV and TSV from any spreadsheet, JSON and JSON Lines. What had to be guessed is said in
 * a note, and what cannot be guessed is an ERROR_INVALID that names the line. Cells stay text, as typed.
 *
 * batch/mcp/python/table_file.py follows the same rules for SQL. Both are tested with tests/fixtures/tables.json. */
#pragma once

#include "jobs/base/error.h"
#include "jobs/base/json.h"

enum { TABLE_COLUMNS_MAX = 2000, TABLE_ROW_BYTES_MAX = 64 << 20 };

struct table {
    struct strings columns; /* not empty, and distinct whatever their case */
    size_t row_count;
    struct strings notes;
    char separator; /* 0 for JSON */

    /* Private to the readers. */
    const char *text; /* borrowed */
    size_t size;
    size_t first_line;    /* the number of the line that `text` starts on */
    size_t header_line;   /* delimited text: */
    bool quotes_are_text; /* ... as in a TSV file that a program wrote */
    size_t *places;       /* ... for each column, its field */
    json_t *keys;         /* JSON: key -> column */
};

/* Reads and checks all of `text`, which is UTF-8 and must outlive the table. `name` is its file's. */
MUST_CHECK bool table_open(struct table *table, const char *name, const char *text, size_t size, struct error *err);
void table_cleanup(struct table *table);

/* Gets a cell for each column, borrowed. One that the row lacks, or that is null in JSON, is empty. */
typedef bool table_row_fn(void *context, const char *const *cells, size_t line, struct error *err);
MUST_CHECK bool table_each_row(const struct table *table, table_row_fn *visit, void *context, struct error *err);
