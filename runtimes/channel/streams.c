#include "runtimes/channel/streams.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    NUMBER_MASK = 0xffffff,
    /* Sockets are left unread while the channel has this much to write, however much credit the peer gives. */
    QUEUE_MAX_BYTES = 512 * 1024,
    CREDIT_STEP_BYTES = STREAM_WINDOW_BYTES / 4,
};

struct stream {
    uint32_t number;
    int fd;
    size_t credit_bytes;   /* what we may still send */
    size_t owed_bytes;     /* written to the socket, and not yet credited to the peer */
    struct buffer waiting; /* from the peer, for the socket */
    bool sent_end;
    bool got_end;
    bool deaf; /* the socket takes no more: what the peer still sends is dropped */
};

static struct stream *find(const struct streams *streams, uint32_t number)
{
    for (size_t i = 0; i < streams->count; i++)
        if (streams->items[i].number == number)
            return &streams->items[i];
    return NULL;
}

static void add(struct streams *streams, uint32_t number, int fd)
{
    if (!streams->items)
        streams->items = xcalloc(STREAMS_MAX, sizeof(*streams->items));
    streams->items[streams->count++] = (struct stream){.number = number, .fd = fd, .credit_bytes = STREAM_WINDOW_BYTES};
}

static void forget(struct streams *streams, struct stream *stream)
{
    close(stream->fd);
    buffer_cleanup(&stream->waiting);
    *stream = streams->items[--streams->count];
}

static void send_signal(struct streams *streams, enum frame_type type, uint32_t number)
{
    channel_send(streams->channel, type, number, "", 0);
}

static void abort_stream(struct streams *streams, struct stream *stream)
{
    send_signal(streams, FRAME_STREAM_ABORT, stream->number);
    forget(streams, stream);
}

void streams_open(struct streams *streams, int fd, int port, const char *name)
{
    do
        streams->last_number = (streams->last_number + 1) & NUMBER_MASK;
    while (find(streams, streams->last_number));
    if (port)
        add(streams, streams->last_number, fd);
    uint16_t number = htobe16((uint16_t)port);
    OWNED(buffer) struct buffer payload = {0};
    buffer_append(&payload, &number, sizeof(number));
    buffer_add(&payload, name ? name : "");
    channel_send(streams->channel, FRAME_STREAM_OPEN, streams->last_number, payload.data, payload.size);
}

char *streams_offered_name(const struct frame *frame)
{
    return frame->size > sizeof(uint16_t) ? xstrndup(frame->payload + sizeof(uint16_t), frame->size - sizeof(uint16_t))
                                          : NULL;
}

int streams_offered(struct streams *streams, const struct frame *frame)
{
    struct stream *twin = find(streams, frame->stream);
    uint16_t port = 0;
    if (twin)
        forget(streams, twin);
    else if (frame->size >= sizeof(port) && streams->count < STREAMS_MAX)
        memcpy(&port, frame->payload, sizeof(port));
    if (!port)
        send_signal(streams, FRAME_STREAM_ABORT, frame->stream);
    return be16toh(port);
}

void streams_accept(struct streams *streams, const struct frame *frame, int fd)
{
    if (fd < 0)
        send_signal(streams, FRAME_STREAM_ABORT, frame->stream);
    else
        add(streams, frame->stream, fd);
}

/* Writes what the socket takes, and says how much is dealt with. */
static size_t deliver(struct stream *stream, const char *data, size_t size)
{
    if (!stream->deaf) {
        ssize_t written = TEMP_FAILURE_RETRY(send(stream->fd, data, size, MSG_NOSIGNAL));
        if (written >= 0 || errno == EAGAIN)
            size = (size_t)max64(written, 0);
        else
            stream->deaf = true;
    }
    stream->owed_bytes += size;
    return size;
}

/* Does what follows from a stream's state, which may be to forget it. */
static void settle(struct streams *streams, struct stream *stream)
{
    bool drained = stream->got_end && !stream->waiting.size;
    if (stream->sent_end && drained) {
        forget(streams, stream);
    } else if (stream->sent_end && stream->deaf) {
        abort_stream(streams, stream);
    } else if (drained && !stream->deaf) {
        shutdown(stream->fd, SHUT_WR);
        stream->deaf = true;
    } else if (stream->owed_bytes >= CREDIT_STEP_BYTES) {
        uint32_t payload = htobe32((uint32_t)stream->owed_bytes);
        channel_send(streams->channel, FRAME_STREAM_CREDIT, stream->number, &payload, sizeof(payload));
        stream->owed_bytes = 0;
    }
}

static bool take_data(struct stream *stream, const struct frame *frame)
{
    if (stream->got_end || stream->waiting.size + stream->owed_bytes + frame->size > STREAM_WINDOW_BYTES)
        return false;
    size_t done = stream->waiting.size ? 0 : deliver(stream, frame->payload, frame->size);
    if (done < frame->size)
        buffer_append(&stream->waiting, frame->payload + done, frame->size - done);
    return true;
}

static bool take_credit(struct stream *stream, const struct frame *frame)
{
    uint32_t payload;
    if (frame->size != sizeof(payload))
        return false;
    memcpy(&payload, frame->payload, sizeof(payload));
    if (be32toh(payload) > STREAM_WINDOW_BYTES - stream->credit_bytes)
        return false;
    stream->credit_bytes += be32toh(payload);
    return true;
}

void streams_receive(struct streams *streams, const struct frame *frame)
{
    struct stream *stream = find(streams, frame->stream);
    if (!stream)
        return;
    bool lawful = true;
    switch (frame->type) {
    case FRAME_STREAM_DATA:
        lawful = take_data(stream, frame);
        break;
    case FRAME_STREAM_CREDIT:
        lawful = take_credit(stream, frame);
        break;
    case FRAME_STREAM_END:
        stream->got_end = true;
        break;
    case FRAME_STREAM_ABORT:
        /* What came before it is still delivered: a server may answer and close without reading all of a request. */
        stream->got_end = stream->sent_end = true;
        break;
    default:
        lawful = false;
    }
    if (lawful)
        settle(streams, stream);
    else
        abort_stream(streams, stream);
}

static bool may_read(const struct streams *streams, const struct stream *stream)
{
    return !stream->sent_end && stream->credit_bytes && streams->channel->outgoing.size < QUEUE_MAX_BYTES;
}

size_t streams_poll_set(const struct streams *streams, struct pollfd *fds)
{
    size_t count = 0;
    for (size_t i = 0; i < streams->count; i++) {
        const struct stream *stream = &streams->items[i];
        short events = (short)((may_read(streams, stream) ? POLLIN : 0) | (stream->waiting.size ? POLLOUT : 0));
        if (events)
            fds[count++] = (struct pollfd){.fd = stream->fd, .events = events};
    }
    return count;
}

static void read_socket(struct streams *streams, struct stream *stream)
{
    char data[FRAME_PAYLOAD_MAX - FRAME_HEADER_BYTES];
    size_t most = (size_t)min64(sizeof(data), (int64_t)stream->credit_bytes);
    ssize_t got = TEMP_FAILURE_RETRY(recv(stream->fd, data, most, 0));
    if (got > 0) {
        stream->credit_bytes -= (size_t)got;
        channel_send(streams->channel, FRAME_STREAM_DATA, stream->number, data, (size_t)got);
    } else if (got == 0 || errno != EAGAIN) {
        stream->sent_end = true;
        stream->deaf |= got < 0;
        send_signal(streams, FRAME_STREAM_END, stream->number);
    }
}

static void serve(struct streams *streams, struct stream *stream, short events)
{
    if (stream->waiting.size && events & (POLLOUT | POLLERR | POLLHUP))
        buffer_consume(&stream->waiting, deliver(stream, stream->waiting.data, stream->waiting.size));
    if (may_read(streams, stream) && events & (POLLIN | POLLERR | POLLHUP))
        read_socket(streams, stream);
    settle(streams, stream);
}

void streams_serve(struct streams *streams, const struct pollfd *fds, size_t count)
{
    /* The turn moves on, so that one busy stream cannot always be the one that fills the queue. */
    streams->first_served++;
    for (size_t i = 0; i < count; i++) {
        const struct pollfd *entry = &fds[(i + streams->first_served) % count];
        for (size_t j = 0; entry->revents && j < streams->count; j++)
            if (streams->items[j].fd == entry->fd) {
                serve(streams, &streams->items[j], entry->revents);
                break;
            }
    }
}

void streams_cleanup(struct streams *streams)
{
    while (streams->count)
        forget(streams, &streams->items[0]);
    free(TAKE(streams->items));
}
