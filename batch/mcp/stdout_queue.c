#include "batch/mcp/stdout_queue.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "batch/output/record.h"
#include "jobs/base/files.h"
#include "jobs/base/thread.h"

enum { LAST_PATIENCE_MS = 1000 };

void stdout_queue_add(struct stdout_queue *out_queue, const json_t *message)
{
    LOCKED(&out_queue->lock);
    record_append_json(&out_queue->queued, message);
    buffer_add(&out_queue->queued, "\n");
}

int64_t stdout_queue_flush(struct stdout_queue *out_queue)
{
    LOCKED(&out_queue->lock);
    struct buffer *queued = &out_queue->queued;
    /* PIPE_BUF is what a writable descriptor takes without blocking. O_NONBLOCK would be shared with our parent. */
    while (!out_queue->broken && out_queue->sent < queued->size && fd_ready(out_queue->fd, POLLOUT, 0)) {
        size_t size = (size_t)min64((int64_t)(queued->size - out_queue->sent), PIPE_BUF);
        ssize_t written = write(out_queue->fd, queued->data + out_queue->sent, size);
        out_queue->broken = written < 0 && errno != EAGAIN && errno != EINTR;
        out_queue->sent += (size_t)max64(written, 0);
    }
    if (out_queue->broken || out_queue->sent == queued->size) {
        buffer_cleanup(queued);
        out_queue->sent = 0;
    } else if (out_queue->sent > queued->size / 2) {
        buffer_consume(queued, out_queue->sent);
        out_queue->sent = 0;
    }
    return out_queue->broken ? -1 : (int64_t)(queued->size - out_queue->sent);
}

void stdout_queue_cleanup(struct stdout_queue *out_queue)
{
    while (stdout_queue_flush(out_queue) > 0 && fd_ready(out_queue->fd, POLLOUT, LAST_PATIENCE_MS))
        continue;
    buffer_cleanup(&out_queue->queued);
}
