#include "runtimes/attempt/state.h"

#include <stdlib.h>

#include "jobs/base/exact_tar.h"
#include "jobs/packing/state_tar.h"

enum {
    HEADER_ALLOWANCE_BYTES = 10 * 1024, /* of tar around each file, with a long name and a long link */
    SLOWEST_BYTES_PER_MS = 512,         /* a header */
};

struct source {
    struct relay *relay;
    int64_t room_bytes;
    bool ended;
};

static la_ssize_t next_piece(struct archive *tar, void *context, const void **data)
{
    (void)tar;
    struct source *source = context;
    struct frame frame;
    if (source->ended)
        return 0;
    if (!relay_next(source->relay, &frame))
        return ARCHIVE_FATAL;
    source->relay->deadline_ms += (int64_t)frame.size / SLOWEST_BYTES_PER_MS;
    source->room_bytes -= (int64_t)frame.size + FRAME_HEADER_BYTES;
    if (frame.type != FRAME_ARTIFACTS || source->room_bytes < 0) {
        relay_end(source->relay, RELAY_GARBAGE);
        return ARCHIVE_FATAL;
    }
    source->ended = !frame.size;
    *data = frame.payload;
    return (la_ssize_t)frame.size;
}

bool state_receive(struct relay *relay, struct collection *collection, int64_t limit_bytes, struct outcome *outcome,
                   char **excess, struct error *err)
{
    if (!outcome->spool)
        outcome->spool = spool_new_or_in_memory(collection->tmp_folder, collection->memory_bytes);
    struct state_intake intake = {.spool = outcome->spool,
                                  .limit_bytes = limit_bytes,
                                  .guardrails = collection->guardrails,
                                  .findings = &outcome->findings};
    struct source source = {
        .relay = relay,
        .room_bytes = limit_bytes + limit_bytes / 64 + (int64_t)(STATE_FILES_MAX + 1) * HEADER_ALLOWANCE_BYTES,
    };
    OWNED(read_archive) struct archive *tar = archive_read_new();
    archive_read_support_format_tar(tar);
    if (archive_read_open(tar, &source, NULL, next_piece, NULL) != ARCHIVE_OK)
        return !relay_end(relay, RELAY_GARBAGE);
    if (!state_take(&intake, tar, err)) {
        if (intake.over_limit)
            *excess = xstrdup(err->message);
        else if (err->kind == ERROR_INVALID)
            relay_end(relay, RELAY_GARBAGE);
        return err->kind == ERROR_INVALID;
    }
    for (const void *padding; next_piece(tar, &source, &padding) > 0;)
        continue;
    outcome->state = intake.content;
    outcome->has_state = !intake.blocked;
    if (!collection->blocked)
        collection->blocked = TAKE(intake.blocked);
    free(intake.blocked);
    return true;
}
