/* Conveniences over jansson. */
#pragma once

#include <jansson.h>

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

DEFINE_OWNED(json, json_t, json_decref)

/* A JSON string from any bytes, with U+FFFD for what is not text. NULL gives JSON's null. */
json_t *json_lossy_string(const char *data, size_t size);
json_t *json_lossy_text(const char *text);
/* A JSON string that is safe to print on a terminal: see text_append_inert. Line feeds and tabs are kept. */
json_t *json_inert_string(const char *data, size_t size);
json_t *json_from_strings(const struct strings *list);
/* Adds each string of an array to `out`. */
void json_to_strings(const json_t *array, struct strings *out);
/* A member's string, borrowed; NULL when it is missing or no string. */
const char *json_text_at(const json_t *object, const char *key);
/* A member's integer, or `fallback`. */
int64_t json_integer_at(const json_t *object, const char *key, int64_t fallback);
/* Sets the member named by the first `size` bytes of `key`, and takes ownership of `value`. jansson has such a call
 * only since 2.14. */
void json_put_at(json_t *object, const char *key, size_t size, json_t *value);
/* Appends to the array at `key`, which it makes if there is none, and takes ownership of `item`. */
void json_append_at(json_t *object, const char *key, json_t *item);
/* Compact text, which the caller frees. */
char *json_compact(const json_t *value);
char *strings_json(const struct strings *list);
/* Writes compact JSON with file_write, in a file that only its owner can read. */
bool json_write_file(const char *path, const json_t *value, struct error *err);
