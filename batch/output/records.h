/* Prints records (record.h) on stdout: as an aligned table that cannot drive a terminal, as JSON Lines, or as CSV.
 * The first record's members are the columns of a table and of CSV. */
#pragma once

#include "batch/output/record.h"
#include "jobs/base/files.h"

enum record_format { FORMAT_TEXT, FORMAT_JSON, FORMAT_CSV, FORMAT_CSV_RAW, FORMAT_CSV_EXCEL };

struct records;

struct records *records_new(enum record_format format);
/* Chooses the columns of a table and of CSV, and gives CSV its header even with no records. JSON always has every
 * member. `names` ends with NULL. After the first record it changes nothing. */
void records_columns(struct records *records, const char *const *names);
/* Borrows the record. A table holds back its first rows, to align them. */
MUST_CHECK bool records_add(struct records *records, const json_t *record, struct error *err);
/* The same, but takes the record. */
MUST_CHECK bool records_add_new(struct records *records, json_t *record, struct error *err);
/* Adds a row of the store. The context is the printer. */
row_fn records_add_row;
/* Prints what was held back. More may be added afterwards. */
MUST_CHECK bool records_finish(struct records *records, struct error *err);
void records_free(struct records *records);
DEFINE_OWNED(records, struct records, records_free)

/* Prints an array of records, or one. */
MUST_CHECK bool records_print(enum record_format format, const json_t *array_or_record, struct error *err);

/* Writes to stdout's stream; the context is unused. When it fails, return false: if the reader has gone, as in
 * `ls | head`, main ends quietly. printf will do for a few lines, since main checks the stream at the end. */
sink_fn sink_to_stdout;
