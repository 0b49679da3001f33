/* The server's stdout. Nobody blocks on it, so a client that has stopped reading cannot keep the server from ending.
 * Safe from several threads. */
#pragma once

#include <pthread.h>

#include "jobs/base/json.h"

/* Starts with only `fd` and `lock` set. */
struct outlet {
    int fd;
    pthread_mutex_t lock;
    struct buffer queued;
    size_t sent; /* of `queued` */
    bool broken;
};

/* Queues a message, which may hold a record's special values, as one line. */
void outlet_add(struct outlet *outlet, const json_t *message);
/* Writes what can be written now, and says how many bytes still wait; -1 once the reader has gone. */
int64_t outlet_flush(struct outlet *outlet);
/* Writes the rest, for as long as the reader keeps taking it. */
void outlet_cleanup(struct outlet *outlet);
