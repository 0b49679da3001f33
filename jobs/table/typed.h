/* A table made ready for SQL: each column gets a type, and its numbers are spelled as C spells them. */
#pragma once

#include "jobs/base/files.h"
#include "jobs/result/findings.h"

/* Writes JSON Lines: {"COLUMN": "INTEGER" | "REAL" | "TEXT", ...}, then for each row an array of strings and nulls.
 * Whatever was guessed, or would mislead a sum, becomes a finding of kind `table` that names the column and the cell.
 * No text gives no text. */
MUST_CHECK bool table_write_typed(const char *path, const char *text, size_t size, sink_fn *sink, void *context,
                                  struct findings *findings, struct error *err);
