#include "runtimes/attempt/call_message.h"

#include <string.h>

enum { TEXT_MAX_BYTES = 16 * 1024 * 1024 };

bool call_message_send(struct channel *channel, struct service_call *call)
{
    const struct buffer *text;
    for (uint32_t i = 0; (text = service_call_text(call, i)); i++)
        if (text->size)
            channel_send(channel, FRAME_STREAM_DATA, i, text->data, text->size);
    channel_send(channel, FRAME_STREAM_END, 0, &call->facts, sizeof(call->facts));
    return channel_flush(channel);
}

enum frame_status call_message_take(struct service_call *call, const struct frame *frame)
{
    if (frame->type == FRAME_STREAM_END && frame->size == sizeof(call->facts)) {
        memcpy(&call->facts, frame->payload, frame->size);
        return FRAME_FOUND;
    }
    struct buffer *text = service_call_text(call, frame->stream);
    if (frame->type != FRAME_STREAM_DATA || !text || text->size > TEXT_MAX_BYTES)
        return FRAME_BROKEN;
    buffer_append(text, frame->payload, frame->size);
    return FRAME_MISSING;
}
