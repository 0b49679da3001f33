#include "batch/output/progress.h"

#include <math.h>

#include "jobs/base/buffer.h"
#include "jobs/base/clock.h"
#include "jobs/base/units.h"

char *progress_text(const struct job_progress *progress, bool with_bar)
{
    static const char bar[] = "####################";
    const int width = sizeof(bar) - 1;
    struct buffer text = {0};
    if (with_bar)
        buffer_printf(&text, "[%-*.*s] ", width, (int)(progress->done * (size_t)width / progress->total), bar);
    buffer_printf(&text, "%zu/%zu done", progress->done, progress->total);
    if (progress->done > progress->done_before && progress->elapsed_ms > 0) {
        const double per_second =
            (double)(progress->done - progress->done_before) * SECOND_MS / (double)progress->elapsed_ms;
        const int64_t left_ms = (int64_t)ceil((double)(progress->total - progress->done) / per_second) * SECOND_MS;
        buffer_printf(&text, per_second < 1 ? ", %.1f/min" : ", %.1f/s", per_second < 1 ? per_second * 60 : per_second);
        buffer_printf(&text, ", %s left", duration_text(left_ms).text);
    }
    buffer_printf(&text, ", %zu running", progress->running);
    if (progress->unsuccessful)
        buffer_printf(&text, ", %zu did not succeed", progress->unsuccessful);
    return buffer_take(&text);
}
