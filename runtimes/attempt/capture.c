#include "runtimes/attempt/capture.h"

#include <fcntl.h>
#include <inttypes.h>

#include "jobs/base/units.h"

static size_t tail_bytes(const struct capture *capture)
{
    return (size_t)min64(capture->cap_bytes / 2, 512 * KIB);
}

struct capture capture_new(int64_t cap_bytes, const char *live_path)
{
    return (struct capture){.cap_bytes = cap_bytes, .live_path = live_path, .live_fd = -1};
}

/* Following is a courtesy: if the file cannot be written, the follower gets the rest from the store. */
static void write_live(struct capture *capture, const void *data, size_t size)
{
    if (!capture->live_path)
        return;
    if (capture->live_fd < 0)
        capture->live_fd = open(capture->live_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (capture->live_fd < 0 || !write_all(capture->live_fd, data, size))
        capture->live_path = NULL;
}

bool capture_write(void *context, const void *data, size_t size, struct error *err)
{
    (void)err;
    struct capture *capture = context;
    size_t keep = tail_bytes(capture), room = (size_t)capture->cap_bytes - keep - capture->head.size;
    size_t to_head = size < room ? size : room;
    capture->seen_bytes += (int64_t)size;
    if (to_head) {
        buffer_append(&capture->head, data, to_head);
        write_live(capture, data, to_head);
    }
    if (size > to_head)
        buffer_append(&capture->tail, (const char *)data + to_head, size - to_head);
    if (capture->tail.size > 4 * keep) /* now and then, so that each byte is moved once at most */
        buffer_consume(&capture->tail, capture->tail.size - keep);
    return true;
}

void capture_finish(struct capture *capture, struct output *out)
{
    out->truncated = capture->seen_bytes > capture->cap_bytes;
    if (out->truncated) {
        buffer_consume(&capture->tail, capture->tail.size - tail_bytes(capture));
        bool ends_line = !capture->head.size || capture->head.data[capture->head.size - 1] == '\n';
        buffer_printf(&capture->head, "%s[sandbatch: %" PRId64 " bytes omitted]\n", ends_line ? "" : "\n",
                      capture->seen_bytes - capture->cap_bytes);
    }
    buffer_append(&capture->head, capture->tail.data, capture->tail.size);
    out->kept = capture->head;
    capture->head = (struct buffer){0};
}

void capture_cleanup(struct capture *capture)
{
    fd_cleanup(&capture->live_fd);
    buffer_cleanup(&capture->head);
    buffer_cleanup(&capture->tail);
}
