/* Conveniences over jansson. */
#pragma once

#include <jansson.h>

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

DEFINE_OWNED(json, json_t, json_decref)

/* A JSON string from any bytes, with U+FFFD for what is not text. NULL gives JSON's null. */
json_t *json_lossy_string(const char *data, size_t size);
json_t *json_lossy_text(const char *text);
/* A JSON string of what text_append_inert makes of the bytes, with their line feeds. */
json_t *json_inert_string(const char *data, size_t size);
json_t *json_from_strings(const struct strings *list);
/* Adds each string of an array to `out`. */
void json_to_strings(const json_t *array, struct strings *out);
/* A member's string, borrowed; NULL when it is missing or no string. */
const char *json_text_at(const json_t *object, const char *key);
/* A member's integer, or `fallback`. */
int64_t json_integer_at(const json_t *object, const char *key, int64_t fallback);
/* Takes `value`, under the first `size` bytes of `key`. jansson has such a call only from 2.14 on. */
void json_put_at(json_t *object, const char *key, size_t size, json_t *value);
/* Compact text, which the caller frees. */
char *json_compact(const json_t *value);
char *strings_json(const struct strings *list);
/* Writes that text with file_write, for only us to read. */
bool json_write_file(const char *path, const json_t *value, struct error *err);
