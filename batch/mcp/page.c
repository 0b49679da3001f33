#include "batch/mcp/page.h"

#include <inttypes.h>

#include "batch/mcp/excerpt.h"
#include "batch/output/record.h"
#include "jobs/base/text.h"
#include "jobs/result/picture.h"

/* Enough to see where the last character ends. */
enum { LOOK_AHEAD_BYTES = 4 };

static bool wants_whole(const struct call *call)
{
    return !call_integer(call, "offset", 0) && !call_integer(call, "length", 0) && !call_text(call, "encoding", NULL);
}

/* `data` is what there is from the offset on: the rest, or at least a page and the look-ahead. */
static void add_page(struct call *call, const char *data, size_t available, int64_t offset, int64_t total)
{
    struct answer *answer = &call->answer;
    const char *encoding = call_text(call, "encoding", NULL);
    size_t wanted = (size_t)min64(call_integer(call, "length", OUTPUT_BYTES_MAX), (int64_t)available);
    size_t size = wanted < available ? utf8_start(data, wanted) : wanted;
    if (!size && wanted) /* a page is at least one character */
        size = 1 + utf8_continuation_size(data + 1, available - 1);
    size_t torn = offset ? utf8_continuation_size(data, size) : 0; /* an offset may point into a character */
    bool base64 = encoding ? same_text(encoding, "base64") : !text_is_valid(data + torn, size - torn);
    if (base64)
        size = (size_t)min64(min64(call_integer(call, "length", OUTPUT_BYTES_MAX), OUTPUT_BYTES_MAX / 4 * 3),
                             (int64_t)available);

    json_t *content = base64 ? record_bytes(data, size) : json_lossy_string(data, size);
    int64_t end = offset + (int64_t)size;
    answer_set(answer, "offset", json_integer(offset));
    answer_set(answer, "encoding", json_string(base64 ? "base64" : "text"));
    answer_set(answer, "content", content);
    if (base64 || size < (size_t)total || !total)
        answer_say(answer, "Bytes %" PRId64 " to %" PRId64 " of %" PRId64 "%s:", offset, end, total,
                   base64 ? ", in base64" : "");
    record_append_text(&answer->text, content, true);
    if (end < total) {
        buffer_add(&answer->text, "\n");
        answer_set(answer, "next_offset", json_integer(end));
        answer_note(answer, "%" PRId64 " more bytes follow. Call %s again with offset %" PRId64 ".", total - end,
                    call->name, end);
    }
}

static bool add_whole_image(struct call *call, const char *data, size_t size)
{
    if (wants_whole(call) && picture_is_oversized(data, size))
        answer_note(
            &call->answer,
            "This picture has more than %d pixels on a side, so it is given as a file. Scale it down to see it.",
            PICTURE_PIXELS_MAX);
    if (!wants_whole(call) || !answer_add_image(&call->answer, data, size))
        return false;
    answer_set(&call->answer, "encoding", json_string("image"));
    answer_say(&call->answer, "An image (%s) of %zu bytes", picture_type(data, size), size);
    return true;
}

static bool check_offset(struct call *call, int64_t total, int64_t *offset, struct error *err)
{
    *offset = call_integer(call, "offset", 0);
    answer_set(&call->answer, "size", json_integer(total));
    return *offset <= total || error_invalid(err, "offset: is past the end, which is at %" PRId64, total);
}

bool page_of_bytes(struct call *call, const char *data, size_t size, struct error *err)
{
    int64_t offset;
    if (!check_offset(call, (int64_t)size, &offset, err))
        return false;
    if (!add_whole_image(call, data, size))
        add_page(call, data + offset, size - (size_t)offset, offset, (int64_t)size);
    return true;
}

bool page_of_artifact(struct call *call, const struct stored_artifact *artifact, struct error *err)
{
    OWNED(buffer) struct buffer content = {0};
    const struct caller *caller = &call->engine->caller;
    if (artifact->size_bytes <= IMAGE_BYTES_MAX)
        return client_read_artifact(caller, artifact, sink_to_buffer, &content, err) &&
               page_of_bytes(call, buffer_text(&content), content.size, err);

    OWNED(stash) struct stash stash = {0};
    struct blob blob;
    int64_t offset;
    if (!check_offset(call, artifact->size_bytes, &offset, err) ||
        !client_open_artifact(caller, artifact, &stash, &blob, err))
        return false;
    blob.offset += offset;
    blob.size_bytes = min64(blob.size_bytes - offset, OUTPUT_BYTES_MAX + LOOK_AHEAD_BYTES);
    if (!blob_stream(&blob, sink_to_buffer, &content, err))
        return false;
    if (wants_whole(call) && picture_type(buffer_text(&content), content.size)) {
        answer_fail(&call->answer, "too_large", "the image is too large to show",
                    "Draw or scale it to at most %d bytes.", IMAGE_BYTES_MAX);
        return true;
    }
    add_page(call, buffer_text(&content), content.size, offset, artifact->size_bytes);
    return true;
}
