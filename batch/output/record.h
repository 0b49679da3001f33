/* A record is a JSON object whose members keep their order. Besides JSON's own values, a member may be one of the
 * three below, which each format spells in its own way. Only record_append_* can serialise those. */
#pragma once

#include "jobs/base/json.h"
#include "store/connection/rows.h"

/* ISO 8601 in JSON, and SQLite's format elsewhere. A negative time or NEVER_MS gives null. */
json_t *record_time(int64_t epoch_ms);
/* JSON text that is printed with its numbers exactly as written. Text that is not JSON becomes a string. NULL becomes
 * null. */
json_t *record_raw_json(const char *text);
/* Any bytes: base64, but spelled out in a table. */
json_t *record_bytes(const void *data, size_t size);

/* Knows the views' time and JSON columns by their names. A name that repeats gets a suffix (id:2). */
json_t *record_from_row(const struct row *row);

/* Appends any value as one line of JSON, with what could drive a terminal escaped. */
void record_append_json(struct buffer *out, const json_t *value);
/* Appends a member as a cell's text, which is not yet inert: a string without quotes, and nothing for null. */
void record_append_text(struct buffer *out, const json_t *value, bool base64);
