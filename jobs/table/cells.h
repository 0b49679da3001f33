/* Small helpers for cells and column names, which the readers of CSV and JSON share. */
#pragma once

#include "jobs/table/table.h"

/* A cell's start, fit to be quoted in a message. */
struct cell_excerpt {
    char text[48];
};

struct cell_excerpt cell_excerpt(const char *cell);
/* True for what looks like a number, such as 1,234.5, (12), $5 or 7%. That is enough to tell data from a header. */
bool cell_is_number(const char *cell);
/* True for NA, null, a dash, #DIV/0! and their like. */
bool cell_is_missing(const char *cell);

/* Adds a column, and makes up a name where `name` is empty or taken. `place` counts from 1. */
void table_add_column(struct table *table, const char *name, size_t place);
