#include "jobs/packing/pack.h"

static const char end_marker[1024];

bool pack_stream(const struct pack *pack, sink_fn *sink, void *context, struct error *err)
{
    for (size_t i = 0; i < pack->part_count; i++)
        if (!blob_stream(&pack->parts[i], sink, context, err))
            return false;
    return sink(context, end_marker, sizeof(end_marker), err);
}

struct digest pack_digest(const struct sha256_ctx *after_parts)
{
    struct sha256_ctx state = *after_parts;
    sink_to_sha256(&state, end_marker, sizeof(end_marker), NULL);
    return digest_finish(&state);
}
