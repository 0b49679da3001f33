/* Holds one message in bounded memory: a line of the client's stream, or the body of a request. */
#pragma once

#include "jobs/base/json.h"
#include "jobs/base/units.h"

/* The official clients accept no more than this either. */
#define MESSAGE_BYTES_MAX (10 * MIB)
enum { MESSAGE_DEPTH_MAX = 64, MESSAGE_VALUES_MAX = 100000 };

/* One line, as far as it has arrived. Starts as {0}. */
struct line {
    struct buffer text; /* empty once the line is past a limit */
    const char *excess; /* that limit, in words, or NULL */

    struct buffer outline; /* the top level, with 0 for everything nested */
    size_t depth;
    size_t values;
    bool quoted;
    bool escaped;
};

void line_add(struct line *line, const char *data, size_t size);
/* Takes bytes up to and including the first line feed, and says how many. Sets *whole if there was one. */
size_t line_take(struct line *line, const char *data, size_t size, bool *whole);
/* Finds the id in a request that cannot be parsed, so that the error can be sent to its caller. NULL if none is
 * found. */
json_t *line_salvage_id(const struct line *line);
/* Leaves it ready for the next line. */
void line_cleanup(struct line *line);
