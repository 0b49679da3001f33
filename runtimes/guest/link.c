#include "jobs/base/clock.h"
#include "runtimes/guest/guest.h"

bool link_send(struct guest *guest, enum frame_type type, const void *payload, size_t size, struct error *err)
{
    channel_send(&guest->channel, type, 0, payload, size);
    return channel_flush(&guest->channel) || error_set(err, "the host has gone");
}

bool link_receive(struct guest *guest, struct frame *frame, struct error *err)
{
    return channel_await(&guest->channel, -1, NEVER_MS, frame, err) || error_set(err, "the host has gone");
}
