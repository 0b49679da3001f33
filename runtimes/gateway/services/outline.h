/* Boils the JSON objects in a stream down to outlines that jansson can load in little memory, however large they are.
 * It checks nothing, and skips what is between objects, so it reads one JSON body and server-sent events alike.
 *
 * An outline has four levels of objects. Deeper ones become {}, a list becomes [] or [0], and a long string "". */
#pragma once

#include "jobs/base/json.h"
#include "jobs/base/json_lexer.h"

/* Starts as {0}, with the first members set. */
struct outline {
    void (*take)(void *context, const json_t *object); /* every number in it is a real */
    void *context;
    const char *watched;   /* optional: the name of a member at the top level */
    const char *kept_list; /* optional: the name of members below the top level whose lists are not left out */

    int64_t bytes;         /* all that was fed */
    int64_t text_bytes;    /* of the string values that are long, or below the top level */
    int64_t end;           /* the offset of the last object's closing brace */
    int64_t watched_start; /* that member's offsets, from its name to the end of its value; 0 if there is none */
    int64_t watched_end;

    struct buffer text;
    struct json_lexer lexer;
    int64_t skipped_depth; /* of the list or object that is being left out, or 0 */
    bool after_kept_name;  /* the last string was `kept_list` */
    int64_t string_bytes;
    size_t string_start; /* in `text` */
    char last;           /* the last character outside strings that was no space */
    bool in_value, unsafe;
};

void outline_feed(struct outline *outline, const char *data, size_t size);
void outline_cleanup(struct outline *outline);
