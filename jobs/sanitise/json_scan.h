/* Checks JSON (RFC 8259) as it streams by, in constant memory. It converts nothing, so a number may have any size.
 * jansson cannot do this job: it loads a whole document, and refuses big integers. */
#pragma once

#include "jobs/base/files.h"
#include "jobs/base/json_lexer.h"
#include "jobs/sanitise/clean.h"
#include "jobs/sanitise/json_keys.h"

/* As deep as SQLite's JSON functions go. */
enum { JSON_LEVELS_MAX = 1000 };

/* What may come next, apart from spaces. */
enum json_expected {
    EXPECT_VALUE,
    EXPECT_VALUE_OR_CLOSE,
    EXPECT_KEY,
    EXPECT_KEY_OR_CLOSE,
    EXPECT_COLON,
    EXPECT_COMMA_OR_CLOSE
};

/* Starts as {0}, with the members up to `keys` set if wanted. */
struct json_scan {
    bool lines;              /* JSON Lines: any number of values, one a line */
    bool allows_non_finite;  /* NaN, Infinity and -Infinity, as Python writes them */
    struct cleaner *cleaner; /* gets every byte, and cleans the strings */
    struct json_keys *keys;  /* gets every key */

    int64_t non_finite_line; /* the line of the first NaN or Infinity, or 0 */
    int64_t line_feeds;
    int64_t column;
    struct json_lexer lexer;
    enum json_expected expected;
    bool in_object[JSON_LEVELS_MAX + 1];
    char word[16]; /* the number or literal being read, with at most two digits of each run */
    size_t word_size;
    int64_t word_column;
    char unit[12]; /* a string's character or escape that is not yet whole */
    size_t unit_size;
};

/* The context is the scan. An ERROR_INVALID gives the line, the column and the cause. */
sink_fn json_scan_feed;
MUST_CHECK bool json_scan_finish(struct json_scan *scan, struct error *err);

/* True for one whole JSON value in UTF-8. */
bool json_is_valid(const void *data, size_t size);

/* The same, but NaN and Infinity are allowed. Appends the text to `out` with null in their place, and sets `*line` to
 * the first one's line, or to 0. A NUL must follow the text. */
bool json_null_non_finite(const char *text, size_t size, struct buffer *out, int64_t *line);

enum { JSON_PAIR_SIZE = 12 };
/* The code point of an escaped surrogate pair at the start of `text`, or 0. */
int32_t json_surrogate_pair(const char *text, size_t size);
