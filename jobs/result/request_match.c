#include "jobs/result/request_match.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/text.h"

enum { EXCERPT_BEFORE_BYTES = 20, EXCERPT_BYTES = 60, PATH_SHOWN_BYTES = 300 };

#define FNV_START UINT32_C(2166136261)
#define FNV_PRIME UINT32_C(16777619)

static uint32_t hash_more(uint32_t hash, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * FNV_PRIME;
    return hash;
}

/* With - and _, so that an id is one word. */
static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '-' || c == '_' || (unsigned char)c >= 0x80;
}

/* A word has the spaces and signs that follow it. */
static void add_text(const char *text, size_t size, uint32_t path, struct buffer *hashes)
{
    size_t previous = 0, start = 0;
    do {
        size_t end = start;
        while (end < size && is_in_word(text[end]))
            end++;
        while (end < size && !is_in_word(text[end]))
            end++;
        uint32_t hash = hash_more(path, text + previous, end - previous);
        buffer_append(hashes, &hash, sizeof(hash));
        previous = start;
        start = end;
    } while (start < size);
}

/* A string's own bytes, or any other value as JSON. */
static void add_as_text(const json_t *value, struct buffer *out)
{
    OWNED_MEMORY char *json = json_is_string(value) ? NULL : json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    if (json)
        buffer_add(out, json);
    else if (json_is_string(value))
        buffer_append(out, json_string_value(value), json_string_length(value));
}

static void add_value(const json_t *value, uint32_t path, struct buffer *hashes)
{
    size_t index;
    const char *key;
    json_t *item;
    json_array_foreach (value, index, item)
        add_value(item, hash_more(path, &index, sizeof(index)), hashes);
    json_object_foreach ((json_t *)value, key, item)
        add_value(item, hash_more(path, key, strlen(key) + 1), hashes);
    if (json_array_size(value) || json_object_size(value))
        return;
    OWNED(buffer) struct buffer text = {0};
    add_as_text(value, &text);
    add_text(buffer_text(&text), text.size, path, hashes);
}

static int compare_hashes(const void *a, const void *b)
{
    const uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

struct request_words request_words_of(const json_t *request)
{
    struct buffer hashes = {0};
    add_value(request, FNV_START, &hashes);
    struct request_words words = {.count = hashes.size / sizeof(uint32_t)};
    words.hashes = (void *)buffer_take(&hashes);
    qsort(words.hashes, words.count, sizeof(uint32_t), compare_hashes);
    return words;
}

void request_words_cleanup(struct request_words *words)
{
    free(TAKE(words->hashes));
    words->count = 0;
}

size_t request_distance(const struct request_words *a, const struct request_words *b)
{
    size_t shared = 0;
    for (size_t i = 0, j = 0; i < a->count && j < b->count;) {
        const uint32_t first = a->hashes[i], second = b->hashes[j];
        shared += first == second;
        i += first <= second;
        j += first >= second;
    }
    return a->count + b->count - 2 * shared;
}

/* Moves both down to the first values that differ, of which one may be NULL, and extends the path. */
static bool step_to_difference(const json_t **old, const json_t **new, struct buffer *path)
{
    if (json_is_array(*old) && json_is_array(*new)) {
        size_t i = 0;
        while (json_equal(json_array_get(*old, i), json_array_get(*new, i)))
            i++;
        buffer_printf(path, "[%zu]", i);
        *old = json_array_get(*old, i);
        *new = json_array_get(*new, i);
        return true;
    }
    if (!json_is_object(*old) || !json_is_object(*new))
        return false;
    const json_t *const both[] = {*old, *new};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        const char *key;
        json_t *member;
        json_object_foreach ((json_t *)both[i], key, member) {
            if (json_equal(member, json_object_get(both[1 - i], key)))
                continue;
            buffer_printf(path, ".%s", key);
            *old = json_object_get(both[0], key);
            *new = json_object_get(both[1], key);
            return true;
        }
    }
    return false;
}

static void add_excerpt(struct buffer *out, const json_t *value, const struct buffer *text, size_t at)
{
    size_t start = at > EXCERPT_BEFORE_BYTES ? at - EXCERPT_BEFORE_BYTES : 0;
    buffer_add(out, value ? "`" : "absent");
    text_append_valid(out, buffer_text(text) + start, (size_t)min64(EXCERPT_BYTES, (int64_t)(text->size - start)));
    buffer_add(out, value ? "`" : "");
}

void request_describe_difference(const json_t *old, const json_t *new, struct buffer *out)
{
    if (json_equal(old, new))
        return;
    OWNED(buffer) struct buffer path = {0};
    while (step_to_difference(&old, &new, &path))
        continue;
    OWNED(buffer) struct buffer was = {0};
    OWNED(buffer) struct buffer is = {0};
    add_as_text(old, &was);
    add_as_text(new, &is);
    size_t at = 0;
    while (at < was.size && at < is.size && was.data[at] == is.data[at])
        at++;
    if (path.size) {
        buffer_add(out, "the request differs at $");
        text_append_valid(out, path.data, (size_t)min64((int64_t)path.size, PATH_SHOWN_BYTES));
    } else {
        buffer_printf(out, "the request differs at byte %zu", at + 1);
    }
    buffer_add(out, ": it was ");
    add_excerpt(out, old, &was, at);
    buffer_add(out, ", and is now ");
    add_excerpt(out, new, &is, at);
}
