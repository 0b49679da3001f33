/* The recent part of a stream in two forms: the raw bytes, and the text that rules see, in which JSON's escapes are
 * decoded. Nobody knows whether a job's output is JSON, so they are decoded everywhere. Offsets count from the start
 * of the stream. */
#pragma once

#include "jobs/base/buffer.h"

/* One point in both forms. It is never inside an escape. */
struct stream_offset {
    size_t raw;
    size_t text;
};

struct window {
    struct buffer raw;
    struct buffer text;
    struct stream_offset first;
    struct stream_offset end; /* raw bytes beyond it are an escape that is not complete yet */
    size_t lines_before;
};

/* `last` ends the stream: half an escape is then taken as it stands. */
void window_add(struct window *window, const void *data, size_t size, bool last);
/* The first place, from `from` on, that is at or past an offset in the text. */
struct stream_offset window_seek(const struct window *window, struct stream_offset from, size_t text_offset);
const char *window_raw(const struct window *window, struct stream_offset place);
/* The line, from 1, on which an offset in the text lies. */
size_t window_line(const struct window *window, size_t text_offset);
/* Forgets what lies before an offset in the text. */
void window_forget(struct window *window, size_t text_offset);
void window_cleanup(struct window *window);
