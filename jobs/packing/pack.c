#include "jobs/packing/pack.h"

static const char end_marker[1024];

bool pack_stream(const struct pack *pack, sink_fn *sink, void *context, struct error *err)
{
    for (size_t i = 0; i < pack->part_count; i++)
        if (!blob_stream(&pack->parts[i], sink, context, err))
            return false;
    return sink(context, end_marker, sizeof(end_marker), err);
}

struct blob pack_joined(const struct pack *pack)
{
    struct blob whole = {.fd = -1, .pieces = pack->parts, .piece_count = pack->part_count};
    for (size_t i = 0; i < pack->part_count; i++)
        whole.size_bytes += pack->parts[i].size_bytes;
    return whole;
}

bool pack_take_cases(struct pack *pack, struct blob *cases, struct error *err)
{
    static const char first_name[] = PACK_CASES_FOLDER "/"; /* a tar's header starts with the name */
    size_t kept = 0;
    for (size_t i = 0; i < pack->part_count; i++) {
        OWNED(buffer) struct buffer start = {0};
        if (!blob_stream_range(&pack->parts[i], 0, sizeof(first_name), sink_to_buffer, &start, err))
            return false;
        if (same_text(buffer_text(&start), first_name))
            *cases = pack->parts[i];
        else
            pack->parts[kept++] = pack->parts[i];
    }
    pack->part_count = kept;
    return true;
}

struct digest pack_digest(const struct sha256_ctx *after_parts)
{
    struct sha256_ctx state = *after_parts;
    sink_to_sha256(&state, end_marker, sizeof(end_marker), NULL);
    return digest_finish(&state);
}
