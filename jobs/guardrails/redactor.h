/* Writes a stream out again with some stretches replaced by a marker, so that what was valid JSON stays so. It follows
 * each line just far enough to know whether it may be JSON, and where its strings are. Once a NUL has shown the
 * stream to be binary, stretches are overwritten with `*` instead, which keeps every offset. */
#pragma once

#include "jobs/base/files.h"

/* Where in a line of JSON the next byte falls. */
struct json_position {
    enum { SYNTAX_BETWEEN, SYNTAX_WORD, SYNTAX_AFTER_VALUE, SYNTAX_STRING, SYNTAX_ESCAPE, SYNTAX_NOT_JSON } state;
    size_t word_size; /* of the number, true, false or null so far */
    char previous;
};

struct redactor {
    bool holds_back_numbers; /* some rule may match inside a number, which must then be replaced whole */
    struct buffer out;
    struct json_position syntax;
    bool binary;
    enum { MARKER_NONE, MARKER_PLAIN, MARKER_QUOTED } marker; /* what the output ends with */
};

/* Both take the stream's next raw bytes, and never half an escape. */
void redactor_keep(struct redactor *redactor, const char *data, size_t size);
void redactor_hide(struct redactor *redactor, const char *data, size_t size, const char *rule_name);
/* Passes on the output so far. Unless it is the `last` time, a number that may go on can stay behind. */
MUST_CHECK bool redactor_flush(struct redactor *redactor, bool last, sink_fn *sink, void *context, struct error *err);
void redactor_cleanup(struct redactor *redactor);
