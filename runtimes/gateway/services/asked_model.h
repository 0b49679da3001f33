/* Finds the model that a request's body asks for, as the body streams by. The answer decides whether the call goes out
 * and what it costs, so it must be the one that the API will find. Servers differ over a repeated key, a key in other
 * case and a second object, so all of those count, and a body whose names disagree has no answer. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/json_lexer.h"

struct asked_model {
    char *name; /* or NULL */
    bool is_ambiguous;

    struct json_lexer lexer;
    struct buffer string; /* the one at the top level that is being read, with its quotes and escapes */
    bool in_value, after_model_key;
};

void asked_model_feed(struct asked_model *asked, const char *data, size_t size);
/* Counts a name that stands elsewhere, such as in the path. */
void asked_model_add(struct asked_model *asked, const char *name);
void asked_model_cleanup(struct asked_model *asked);
