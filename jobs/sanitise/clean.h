/* Takes terminal escapes and invisible text out of a stream of characters, and keeps the invisible characters that
 * emoji and some scripts need.
 *
 * Whether a character stays depends only on its neighbours that stay, so cleaning twice equals cleaning once. */
#pragma once

#include "jobs/base/buffer.h"

enum removal {
    REMOVED_ESCAPE,
    REMOVED_CONTROL,
    REMOVED_BIDI,
    REMOVED_TAG,
    REMOVED_INVISIBLE,
    REMOVED_SURROGATE,
    REMOVAL_COUNT,
};

/* How many characters of one kind were removed. */
struct tally {
    int64_t count;
    int64_t first_line;
};

enum escape_state { ESCAPE_NONE, ESCAPE_START, ESCAPE_FINAL, ESCAPE_CSI, ESCAPE_STRING, ESCAPE_STRING_END };

struct cleaner {
    struct buffer out;  /* the cleaned text, which the caller takes */
    int64_t line_feeds; /* in the source so far */
    struct tally removed[REMOVAL_COUNT];
    enum escape_state escape;
    int32_t previous;   /* the last character that stayed, or 0 */
    int32_t base;       /* the last visible one */
    int joiners;        /* how many joiners have stayed since `base` */
    struct buffer held; /* a joiner or a flag's tags; the next characters decide whether they stay */
    int held_count;
    enum removal held_kind;
};

/* One character, and how the source spells it, which is what goes to `out` if it stays. */
void cleaner_put(struct cleaner *cleaner, int32_t code_point, const char *spelling, size_t size);
/* Whole, valid UTF-8 characters. */
void cleaner_put_text(struct cleaner *cleaner, const char *text, size_t size);
/* Ends a text or a JSON string: nothing carries over into the next. */
void cleaner_break(struct cleaner *cleaner);
/* Counts removals, on the current line. */
void cleaner_count(struct cleaner *cleaner, enum removal kind, int count);
void cleaner_cleanup(struct cleaner *cleaner);
