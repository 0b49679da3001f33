/* How far a command's jobs have come, in one line. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct job_progress {
    size_t total;
    size_t done;
    size_t done_before; /* when the wait began; these say nothing of the rate */
    size_t running;
    size_t unsuccessful;
    int64_t elapsed_ms;
};

/* As "[#####     ] 50/100 done, 2.0/s, 25s left, 4 running". The caller frees it. */
char *progress_text(const struct job_progress *progress, bool with_bar);
