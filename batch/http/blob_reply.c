#include "batch/http/blob_reply.h"

#include <stdlib.h>

#include "jobs/base/units.h"

#define CHUNK_BYTES (64 * KIB)

static void blob_reply_free(void *context)
{
    stash_cleanup(&((struct blob_reply *)context)->stash);
    free(context);
}

static bool next_bytes(struct http_call *call, void *context, struct buffer *out, struct error *err)
{
    (void)call;
    struct blob_reply *reply = context;
    for (; reply->part < reply->blobs.part_count; reply->part++) {
        const struct blob *blob = &reply->blobs.parts[reply->part];
        const int64_t start = reply->sent_bytes;
        reply->sent_bytes += CHUNK_BYTES;
        if (start < blob->size_bytes)
            return blob_stream_range(blob, start, CHUNK_BYTES, sink_to_buffer, out, err);
        reply->sent_bytes = 0;
    }
    return true;
}

struct blob_reply *http_reply_blobs(struct http_call *call)
{
    struct blob_reply *reply = xcalloc(1, sizeof(*reply));
    reply->blobs.part_count = 1;
    http_reply_stream(call, BYTES_TYPE, next_bytes, reply, blob_reply_free);
    return reply;
}
