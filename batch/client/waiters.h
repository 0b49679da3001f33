/* Puts the threads that wait for jobs to sleep, and wakes each when its job's status changes. Private to wait.c.
 *
 * A client has one FIFO, which every change of status in the store makes readable. One sleeping thread, the listener,
 * polls it. It asks the store which of the others' jobs have changed and wakes only those threads, so that a result
 * costs little with 500 waiting. When it wakes, another sleeper becomes the listener. A lone waiter is always the
 * listener, and needs no second thread. */
#pragma once

#include "batch/client/client.h"

/* A process can die between its commit and its write to the FIFO, and a worker's death writes nothing. */
#define CHECK_EVERY_MS SECOND_MS

/* One waiting thread. Starts as {0}, and must not move. The client's `waiters.lock` guards it. */
struct waiter {
    struct client *client; /* NULL until waiter_watch */
    int fd;                /* an eventfd that interrupts its sleep */
    int64_t id;            /* 0 to be woken by every change in the store */
    enum status status;    /* the job's, when the thread last read it */
    bool asleep;
    bool changed;
    struct waiter *next;
};

/* Says which job the thread waits for. Read the job again afterwards, and no change is missed. */
MUST_CHECK bool waiter_watch(struct waiter *waiter, struct client *client, int64_t id, enum status status,
                             struct error *err);
/* Returns when the job may have changed, at `until_ms`, or when `stop_fd` is readable. True if `stop_fd` is readable.
 */
bool waiter_sleep(struct waiter *waiter, int stop_fd, int64_t until_ms);
void waiter_cleanup(struct waiter *waiter);
