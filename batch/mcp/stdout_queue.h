/* The server's stdout. Nobody blocks on it, so a client that has stopped reading cannot keep the server from ending.
 * Safe from several threads. */
#pragma once

#include <pthread.h>

#include "jobs/base/json.h"

/* Starts with only `fd` and `lock` set. */
struct stdout_queue {
    int fd;
    pthread_mutex_t lock;
    struct buffer queued;
    size_t sent; /* of `queued` */
    bool broken;
};

/* Queues a message, which may hold a record's special values, as one line. */
void stdout_queue_add(struct stdout_queue *out_queue, const json_t *message);
/* Writes what can be written now, and says how many bytes still wait; -1 once the reader has gone. */
int64_t stdout_queue_flush(struct stdout_queue *out_queue);
/* Writes the rest, for as long as the reader keeps taking it. */
void stdout_queue_cleanup(struct stdout_queue *out_queue);
