/* Keeps one output stream within its cap: all of it if it fits, else its head, a line that says how much is missing,
 * and its tail. The head is also written to a file as it arrives, for whoever follows the job. */
#pragma once

#include "jobs/result/outcome.h"

struct capture {
    int64_t cap_bytes;
    const char *live_path; /* or NULL */
    int live_fd;
    int64_t seen_bytes;
    struct buffer head;
    struct buffer tail;
};

struct capture capture_new(int64_t cap_bytes, const char *live_path);
/* The context is the capture. Never fails. */
sink_fn capture_write;
/* Moves what is kept into `out`, and leaves total_bytes to the caller. What the live file holds is a prefix of it. */
void capture_finish(struct capture *capture, struct output *out);
void capture_cleanup(struct capture *capture);
