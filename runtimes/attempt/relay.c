#include "runtimes/attempt/relay.h"

#include <poll.h>

#include "jobs/base/clock.h"

enum { SEND_BACKLOG_BYTES = 256 * 1024, TICK_MS = 250 };

bool relay_end(struct relay *relay, enum relay_end end)
{
    if (relay->end == RELAY_OPEN)
        relay->end = end;
    return false;
}

static struct pollfd interest(const struct channel *channel, bool reading)
{
    short events = (short)((reading ? POLLIN : 0) | (channel->outgoing.size ? POLLOUT : 0));
    return (struct pollfd){events ? channel->in_fd : -1, events, 0};
}

static bool pass_from_gateway(struct relay *relay)
{
    struct frame frame;
    while (gateway_link_next(relay->gateway, &frame))
        channel_send(relay->channel, frame.type, frame.stream, frame.payload, frame.size);
    return !relay->gateway->channel.closed || relay_end(relay, RELAY_GATEWAY_DIED);
}

/* No turn waits for longer than a tick, so a much longer gap between two is our own absence. */
static void keep_time(struct relay *relay)
{
    const int64_t now_ms = clock_steady_ms(), gap_ms = now_ms - relay->turned_ms;
    relay->turned_ms = now_ms;
    if (gap_ms < 2 * TICK_MS)
        return;
    relay->away_ms += gap_ms;
    if (!relay->deadline_is_firm)
        relay->deadline_ms += gap_ms;
}

static bool alarm_rings(struct relay *relay)
{
    if (!relay->alarm || relay->turned_ms < relay->asked_ms + TICK_MS)
        return false;
    relay->asked_ms = relay->turned_ms;
    return relay->alarm(relay->context);
}

/* One turn of the loop. The deadline and the stop come first, so that a flood cannot put them off. */
static bool turn(struct relay *relay, bool reading)
{
    struct channel *guest = relay->channel, *gateway = relay->gateway ? &relay->gateway->channel : NULL;
    enum { GUEST, STOP, GATEWAY, TERMINAL };
    struct pollfd watched[TERMINAL + TERMINAL_POLL_COUNT] = {
        [GUEST] = interest(guest, reading && (!gateway || gateway->outgoing.size < GATEWAY_BACKLOG_BYTES)),
        [STOP] = {relay->stop_fd, POLLIN, 0},
        [GATEWAY] =
            gateway ? interest(gateway, guest->outgoing.size < GATEWAY_BACKLOG_BYTES) : (struct pollfd){.fd = -1},
    };
    terminal_poll_set(guest->outgoing.size < SEND_BACKLOG_BYTES ? relay->terminal : NULL, watched + TERMINAL);
    keep_time(relay);
    int left_ms = clock_poll_timeout(relay->deadline_ms);
    if (left_ms == 0)
        return relay_end(relay, RELAY_LATE);
    if (alarm_rings(relay))
        return relay_end(relay, RELAY_ALARM);
    int ready = poll(watched, COUNT_OF(watched), (int)min64(left_ms, TICK_MS));
    keep_time(relay);
    if (ready <= 0)
        return true;
    if (watched[STOP].revents || !terminal_pass_on(relay->terminal, watched + TERMINAL, guest))
        return relay_end(relay, RELAY_STOPPED);
    if (reading && (watched[GUEST].revents & ~POLLOUT))
        channel_read(guest);
    if (gateway && (watched[GATEWAY].revents & ~POLLOUT))
        channel_read(gateway);
    return !gateway || pass_from_gateway(relay);
}

bool relay_next(struct relay *relay, struct frame *frame)
{
    while (relay->end == RELAY_OPEN) {
        enum frame_status status = channel_next(relay->channel, frame);
        if (status == FRAME_BROKEN)
            return relay_end(relay, RELAY_GARBAGE);
        if (status == FRAME_FOUND && !frame_is_stream(frame->type))
            return true;
        if (status == FRAME_FOUND) {
            if (relay->gateway)
                channel_send(&relay->gateway->channel, frame->type, frame->stream, frame->payload, frame->size);
            continue;
        }
        if (relay->channel->closed)
            return relay_end(relay, RELAY_CLOSED);
        channel_write(relay->channel); /* if the sandbox has gone, what it sent before is still to be read */
        if (relay->gateway)
            channel_write(&relay->gateway->channel);
        turn(relay, true);
    }
    return false;
}

bool relay_send(struct relay *relay, enum frame_type type, const void *payload, size_t size)
{
    channel_send(relay->channel, type, 0, payload, size);
    while (relay->end == RELAY_OPEN && relay->channel->outgoing.size > SEND_BACKLOG_BYTES) {
        if (!channel_write(relay->channel))
            return relay_end(relay, RELAY_CLOSED);
        if (relay->channel->outgoing.size > SEND_BACKLOG_BYTES)
            turn(relay, false);
    }
    return relay->end == RELAY_OPEN;
}
