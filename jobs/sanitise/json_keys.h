/* Finds two keys of one JSON object that sanitising would make equal, such as "k" and "k" with a zero-width space.
 * It keeps a hash of each key of the objects that are open. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

struct json_keys {
    struct buffer key;    /* the one being read, in UTF-8 with its escapes decoded; the scanner appends to it */
    struct buffer hashes; /* an array of struct key_hash */
    bool collided;
};

/* Ends `key`, which belongs to the object at that depth. */
void json_keys_add(struct json_keys *keys, int depth, int64_t line);
/* Ends the object at that depth. A collision is an ERROR_INVALID that names the line. */
MUST_CHECK bool json_keys_close(struct json_keys *keys, int depth, struct error *err);
void json_keys_cleanup(struct json_keys *keys);
