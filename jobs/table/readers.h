/* Private to jobs/table/: a reader for each kind of file. They are given a table with its text set. */
#pragma once

#include "jobs/table/table.h"

MUST_CHECK bool delimited_open(struct table *table, struct error *err);
MUST_CHECK bool delimited_each_row(const struct table *table, table_row_fn *visit, void *context, struct error *err);

/* `lines` says that the name suggests JSON Lines; the text decides. */
MUST_CHECK bool json_rows_open(struct table *table, bool lines, struct error *err);
MUST_CHECK bool json_rows_each(const struct table *table, table_row_fn *visit, void *context, struct error *err);

/* Sets the separator and the header's line, from the start of the text. */
void layout_guess(struct table *table);
