/* A worker's part in the store's outbox: it delivers the artifacts of finished jobs, and calls their hooks. Both happen
 * on threads of their own. Only the worker's main thread calls these functions. */
#pragma once

#include "jobs/base/error.h"

struct worker;
struct outbox;

struct outbox *outbox_new(struct worker *worker);
/* Starts sending what is due. Lowers *wake_ms, a steady time, to when it should be called again. A thread that ends
 * writes to the worker's wake_fd. */
void outbox_send_due(struct outbox *outbox, int64_t *wake_ms);
/* Sends what is due, waits for it, and frees the outbox. An interrupted worker only waits for what has started. */
void outbox_finish(struct outbox *outbox);
