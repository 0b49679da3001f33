/* Growable bytes and lists of strings. Both start as {0}. */
#pragma once

#include "jobs/base/memory.h"

/* Once anything was appended, a NUL follows the data. */
struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_add(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Makes room for `size` more bytes and returns where to write them. Call buffer_resize afterwards to include them. */
char *buffer_reserve(struct buffer *buffer, size_t size);
/* Sets the size, which must not exceed what was appended or reserved. */
void buffer_resize(struct buffer *buffer, size_t size);
/* Drops the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);
/* The data as a string; never NULL. */
const char *buffer_text(const struct buffer *buffer);
/* Gives the data to the caller, never NULL, and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);
void buffer_cleanup(struct buffer *buffer);

/* Owns its strings. Once anything was added, NULL follows the last item, as in argv. */
struct strings {
    char **items;
    size_t count;
};

void strings_add(struct strings *list, const char *text);
void strings_addf(struct strings *list, const char *format, ...) PRINTF_LIKE(2, 3);
/* Adds each argument after the first. */
#define strings_add_all(list, ...) strings_extend((list), (const char *const[]){__VA_ARGS__, NULL})
/* `items` ends with NULL, or is NULL. */
void strings_extend(struct strings *list, const char *const *items);
bool strings_contain(const struct strings *list, const char *text);
void strings_sort(struct strings *list);
bool sorted_strings_contain(const struct strings *sorted, const char *text);
/* The caller frees the result. */
char *strings_join(const struct strings *list, const char *separator);
void strings_cleanup(struct strings *list);

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
/* NULL equals only NULL. */
bool same_text(const char *a, const char *b);
/* `words` ends with NULL. */
bool text_among(const char *text, const char *const *words);
#define TEXT_IS_ONE_OF(text, ...) text_among((text), (const char *const[]){__VA_ARGS__, NULL})
/* An environment variable's name: "X_" and "my-job" give "X_MY_JOB". The caller frees it. */
char *variable_name(const char *prefix, const char *name);
