#include "jobs/base/buffer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    size_t needed = buffer->size + size + 1;
    if (!buffer->data || needed > buffer->capacity) {
        buffer->capacity = needed > buffer->capacity * 2 ? needed : buffer->capacity * 2;
        buffer->data = xrealloc(buffer->data, buffer->capacity);
        buffer->data[buffer->size] = '\0';
    }
    return buffer->data + buffer->size;
}

void buffer_resize(struct buffer *buffer, size_t size)
{
    buffer->size = size;
    if (buffer->data)
        buffer->data[size] = '\0';
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    char *end = buffer_reserve(buffer, size);
    if (size)
        memcpy(end, data, size);
    buffer_resize(buffer, buffer->size + size);
}

void buffer_add(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    OWNED_MEMORY char *text = FORMAT_ARGUMENTS(format);
    buffer_add(buffer, text);
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    if (!size)
        return;
    memmove(buffer->data, buffer->data + size, buffer->size - size);
    buffer_resize(buffer, buffer->size - size);
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

char *buffer_take(struct buffer *buffer)
{
    char *data = buffer->data ? buffer->data : xcalloc(1, 1);
    *buffer = (struct buffer){0};
    return data;
}

void buffer_cleanup(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

static void strings_adopt(struct strings *list, char *text)
{
    size_t slots = list->items ? list->count + 1 : 0;
    if (!slots)
        (void)APPEND(list->items, slots);
    (void)APPEND(list->items, slots);
    list->items[list->count++] = text;
}

void strings_add(struct strings *list, const char *text)
{
    strings_adopt(list, xstrdup(text));
}

void strings_addf(struct strings *list, const char *format, ...)
{
    strings_adopt(list, FORMAT_ARGUMENTS(format));
}

void strings_extend(struct strings *list, const char *const *items)
{
    for (; items && *items; items++)
        strings_add(list, *items);
}

bool strings_contain(const struct strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (same_text(list->items[i], text))
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof(*list->items), compare_strings);
}

bool sorted_strings_contain(const struct strings *sorted, const char *text)
{
    return sorted->count && bsearch(&text, sorted->items, sorted->count, sizeof(*sorted->items), compare_strings);
}

char *strings_join(const struct strings *list, const char *separator)
{
    struct buffer joined = {0};
    for (size_t i = 0; i < list->count; i++) {
        buffer_add(&joined, i ? separator : "");
        buffer_add(&joined, list->items[i]);
    }
    return buffer_take(&joined);
}

void strings_cleanup(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix)
{
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_among(const char *text, const char *const *words)
{
    while (*words && !same_text(*words, text))
        words++;
    return *words;
}

char *variable_name(const char *prefix, const char *name)
{
    char *variable = xasprintf("%s%s", prefix, name);
    for (char *at = variable; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    return variable;
}
