#include "batch/mcp/outlet.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "batch/record.h"
#include "jobs/base/thread.h"

enum { LAST_PATIENCE_MS = 1000 };

static bool is_writable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLOUT, 0}, 1, timeout_ms) > 0;
}

void outlet_add(struct outlet *outlet, const json_t *message)
{
    LOCKED(&outlet->lock);
    record_append_json(&outlet->queued, message);
    buffer_add(&outlet->queued, "\n");
}

int64_t outlet_flush(struct outlet *outlet)
{
    LOCKED(&outlet->lock);
    struct buffer *queued = &outlet->queued;
    /* PIPE_BUF is what a writable descriptor takes without blocking. O_NONBLOCK would be shared with our parent. */
    while (!outlet->broken && outlet->sent < queued->size && is_writable(outlet->fd, 0)) {
        size_t size = (size_t)min64((int64_t)(queued->size - outlet->sent), PIPE_BUF);
        ssize_t written = write(outlet->fd, queued->data + outlet->sent, size);
        outlet->broken = written < 0 && errno != EAGAIN && errno != EINTR;
        outlet->sent += (size_t)max64(written, 0);
    }
    if (outlet->broken || outlet->sent == queued->size) {
        buffer_cleanup(queued);
        outlet->sent = 0;
    } else if (outlet->sent > queued->size / 2) {
        buffer_consume(queued, outlet->sent);
        outlet->sent = 0;
    }
    return outlet->broken ? -1 : (int64_t)(queued->size - outlet->sent);
}

void outlet_cleanup(struct outlet *outlet)
{
    while (outlet_flush(outlet) > 0 && is_writable(outlet->fd, LAST_PATIENCE_MS))
        continue;
    buffer_cleanup(&outlet->queued);
}
