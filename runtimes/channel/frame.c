#include "runtimes/channel/frame.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/clock.h"

void channel_send(struct channel *channel, enum frame_type type, uint32_t stream, const void *payload, size_t size)
{
    for (const char *next = payload;; next += FRAME_PAYLOAD_MAX, size -= FRAME_PAYLOAD_MAX) {
        size_t piece = size < FRAME_PAYLOAD_MAX ? size : FRAME_PAYLOAD_MAX;
        uint32_t header[] = {htobe32((uint32_t)type << 24 | (stream & 0xffffff)), htobe32((uint32_t)piece)};
        buffer_append(&channel->outgoing, header, sizeof(header));
        buffer_append(&channel->outgoing, next, piece);
        size_t added = sizeof(header) + piece;
        if (channel->sending_cipher)
            channel->sending_cipher->apply(channel->sending_cipher,
                                           channel->outgoing.data + channel->outgoing.size - added, added);
        if (piece == size)
            return;
    }
}

bool channel_write(struct channel *channel)
{
    if (!channel->outgoing.size)
        return true;
    ssize_t written = TEMP_FAILURE_RETRY(write(channel->out_fd, channel->outgoing.data, channel->outgoing.size));
    if (written < 0 && errno == EAGAIN)
        return true;
    buffer_consume(&channel->outgoing, written < 0 ? channel->outgoing.size : (size_t)written);
    return written >= 0;
}

void channel_read(struct channel *channel)
{
    buffer_consume(&channel->incoming, channel->taken);
    channel->taken = 0;
    char *room = buffer_reserve(&channel->incoming, FRAME_PAYLOAD_MAX);
    ssize_t got = TEMP_FAILURE_RETRY(read(channel->in_fd, room, FRAME_PAYLOAD_MAX));
    if (got > 0 && channel->reading_cipher)
        channel->reading_cipher->apply(channel->reading_cipher, room, (size_t)got);
    if (got > 0)
        buffer_resize(&channel->incoming, channel->incoming.size + (size_t)got);
    else if (got == 0 || errno != EAGAIN)
        channel->closed = true;
}

enum frame_status channel_next(struct channel *channel, struct frame *frame)
{
    size_t waiting = channel->incoming.size - channel->taken;
    if (waiting < FRAME_HEADER_BYTES)
        return FRAME_MISSING;
    const char *start = channel->incoming.data + channel->taken;
    uint32_t header[2];
    memcpy(header, start, sizeof(header));
    size_t size = be32toh(header[1]);
    if (size > FRAME_PAYLOAD_MAX)
        return FRAME_BROKEN;
    if (waiting < FRAME_HEADER_BYTES + size)
        return FRAME_MISSING;
    *frame = (struct frame){be32toh(header[0]) >> 24, be32toh(header[0]) & 0xffffff, start + FRAME_HEADER_BYTES, size};
    channel->taken += FRAME_HEADER_BYTES + size;
    return FRAME_FOUND;
}

bool channel_await(struct channel *channel, int stop_fd, int64_t deadline_ms, struct frame *frame, struct error *err)
{
    enum frame_status status;
    while ((status = channel_next(channel, frame)) == FRAME_MISSING) {
        if (channel->closed)
            return error_set(err, "it ended without an answer");
        channel_write(channel); /* if the other end has gone, what it sent before is still to be read */
        struct pollfd watched[] = {{channel->in_fd, POLLIN, 0},
                                   {channel->outgoing.size ? channel->out_fd : -1, POLLOUT, 0},
                                   {stop_fd, POLLIN, 0}};
        if (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), clock_poll_timeout(deadline_ms))) <= 0)
            return error_transient(err, "it did not answer in time");
        if (watched[2].revents)
            return error_transient(err, "it was no longer wanted");
        channel_read(channel);
    }
    return status == FRAME_FOUND || error_set(err, "it sent something that is no frame");
}

bool channel_flush(struct channel *channel)
{
    while (channel_write(channel)) {
        if (!channel->outgoing.size)
            return true;
        poll(&(struct pollfd){channel->out_fd, POLLOUT, 0}, 1, -1);
    }
    return false;
}

void channel_cleanup(struct channel *channel)
{
    buffer_cleanup(&channel->incoming);
    buffer_cleanup(&channel->outgoing);
    channel->taken = 0;
}

void fields_add(struct buffer *fields, const char *name, const char *format, ...)
{
    OWNED_MEMORY char *value = FORMAT_ARGUMENTS(format);
    buffer_printf(fields, "%s=%s", name, value);
    buffer_append(fields, "", 1);
}

/* The next value of that name at or after *offset. A buffer ends in a NUL, so no string runs past it. */
static const char *next_value(const struct buffer *fields, const char *name, size_t *offset)
{
    size_t name_size = strlen(name);
    while (*offset < fields->size) {
        const char *field = fields->data + *offset;
        *offset += strlen(field) + 1;
        if (strncmp(field, name, name_size) == 0 && field[name_size] == '=')
            return field + name_size + 1;
    }
    return NULL;
}

const char *fields_text(const struct buffer *fields, const char *name)
{
    size_t offset = 0;
    return next_value(fields, name, &offset);
}

int64_t fields_number(const struct buffer *fields, const char *name, int64_t fallback)
{
    const char *text = fields_text(fields, name);
    if (!text || !*text || strlen(text) > 18 || text[strspn(text, "0123456789")])
        return fallback;
    return strtoll(text, NULL, 10);
}

void fields_list(const struct buffer *fields, const char *name, struct strings *out)
{
    size_t offset = 0;
    for (const char *value; (value = next_value(fields, name, &offset));)
        strings_add(out, value);
}
