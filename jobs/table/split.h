/* Private to jobs/table/: delimited text cut into records and fields, by libcsv. */
#pragma once

#include "jobs/table/table.h"

/* A line ends with LF, CRLF, CR or the end of the text. */
struct line {
    size_t size; /* without its end */
    const char *next;
};

struct line line_at(const char *start, const char *end);
/* Takes the first line off the table's text. */
void table_skip_line(struct table *table);

/* Fields have no blanks around them, unless those were inside quotes. Their line ends are LF. */
struct record {
    const char *const *fields;
    const char *const *typed; /* the same, with the blanks around those that have no quotes */
    const char *text;         /* the whole record as it is in the file */
    size_t size;
    size_t count;
    size_t filled; /* fields that are not empty */
    size_t line;
    bool quoted;    /* at least one field has quotes */
    bool after_gap; /* an empty line comes before it */
};

typedef bool record_fn(void *context, const struct record *record, struct error *err);

/* Splits the table's text at its separator. */
MUST_CHECK bool split_records(const struct table *table, record_fn *visit, void *context, struct error *err);
