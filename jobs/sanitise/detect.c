#include "jobs/sanitise/detect.h"

#include <string.h>
#include <strings.h>

#include "jobs/base/text.h"

const char *const input_type_names[] = {"detect", "text", "json", "jsonl", "binary", "patch", NULL};

enum input_type type_from_name(const char *name)
{
    static const struct {
        enum input_type type;
        const char *extensions[16];
    } known[] = {
        {INPUT_JSON, {"json", "geojson", "ipynb", NULL}},
        {INPUT_JSONL, {"jsonl", "ndjson", NULL}},
        {INPUT_PATCH, {"patch", "diff", NULL}},
        {INPUT_TEXT,
         {"txt", "csv", "tsv", "md", "rst", "log", "html", "htm", "xml", "yaml", "yml", "toml", "ini", "sql", NULL}},
        /* Formats that a small sample of can pass for text. */
        {INPUT_BINARY,
         {"bin", "pb", "pkl", "pickle", "msgpack", "cbor", "der", "raw", "pcm", "pgm", "ppm", "pbm", NULL}},
    };
    const char *dot = name ? strrchr(name, '.') : NULL;
    for (size_t i = 0; dot && i < COUNT_OF(known); i++)
        for (const char *const *extension = known[i].extensions; *extension; extension++)
            if (strcasecmp(dot + 1, *extension) == 0)
                return known[i].type;
    return INPUT_DETECT;
}

static bool has_hunk(const char *text)
{
    for (const char *at = text; (at = strstr(at, "\n+++ ")); at++)
        if (starts_with(strchrnul(at + 1, '\n'), "\n@@ -"))
            return true;
    return false;
}

bool looks_like_patch(const char *start)
{
    if (starts_with(start, "diff --git "))
        return true;
    if (starts_with(start, "From ")) {
        const char *commit = start + strlen("From ");
        return starts_with(commit + strspn(commit, "0123456789abcdef"), " Mon Sep 17 00:00:00 2001\n");
    }
    /* Other text may start with these too, so a hunk has to follow. */
    static const char *const openings[] = {
        "--- ", "diff ", "Only in ", "Binary files ", "Index: ", "commit ", "# HG changeset patch"};
    for (size_t i = 0; i < COUNT_OF(openings); i++)
        if (starts_with(start, openings[i]))
            return has_hunk(start);
    return false;
}

bool looks_binary(const void *start, size_t size, bool whole)
{
    /* Only formats that may have no NUL near their start. */
    static const char *const signatures[] = {"%PDF-",     "\x1f\x8b", "\xff\xd8\xff", "\x28\xb5\x2f\xfd",
                                             "!<arch>\n", "\x89PNG",  "PK\x03\x04"};
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (size >= strlen(signatures[i]) && memcmp(start, signatures[i], strlen(signatures[i])) == 0)
            return true;
    if (size && memchr(start, 0, size))
        return true;

    const uint8_t *bytes = start;
    size_t controls = 0;
    for (size_t i = 0; i < size; i++)
        controls += bytes[i] < '\a' || (bytes[i] > '\r' && bytes[i] < 0x1a);
    size_t cut_short = whole ? 0 : 3; /* a sample may end inside a character */
    return controls * 100 > size && utf8_valid_size(start, size) + cut_short < size;
}
