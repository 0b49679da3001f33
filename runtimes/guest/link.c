#include <errno.h>
#include <poll.h>

#include "runtimes/guest/guest.h"

static void await(int fd, short event)
{
    poll(&(struct pollfd){fd, event, 0}, 1, -1);
}

bool link_send(struct guest *guest, enum frame_type type, const void *payload, size_t size, struct error *err)
{
    channel_send(&guest->channel, type, 0, payload, size);
    while (channel_write(&guest->channel)) {
        if (!guest->channel.outgoing.size)
            return true;
        await(guest->channel.out_fd, POLLOUT);
    }
    return error_set(err, "the host has gone");
}

bool link_receive(struct guest *guest, struct frame *frame, struct error *err)
{
    for (;;) {
        enum frame_status status = channel_next(&guest->channel, frame);
        if (status == FRAME_FOUND)
            return true;
        if (status == FRAME_BROKEN || guest->channel.closed)
            return error_set(err, "the host has gone");
        await(guest->channel.in_fd, POLLIN);
        channel_read(&guest->channel);
    }
}
