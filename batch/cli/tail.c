#include "batch/cli/tail.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "batch/cli/command.h"
#include "batch/worker/presence.h"

struct outlet {
    struct tail *tail;
    size_t stream;
};

static bool show(void *context, const void *data, size_t size, struct error *err)
{
    const struct outlet *outlet = context;
    outlet->tail->shown_bytes[outlet->stream] += (int64_t)size;
    if (outlet->stream && size)
        outlet->tail->mid_line = ((const char *)data)[size - 1] != '\n';
    /* A reader that has left, as in `run job.yaml | head`, does not end the job. */
    return write_all(outlet->stream ? STDERR_FILENO : STDOUT_FILENO, data, size) || errno == EPIPE ||
           error_errno(err, "cannot write the job's output");
}

static bool show_live(struct tail *tail, const char *home, const struct job_state *job, struct error *err)
{
    for (size_t stream = 0; stream < 2 && job->owner; stream++) {
        OWNED_MEMORY char *path = presence_live_path(home, job->owner, job->id, tail->attempt, stream);
        OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0 && lseek(fd, tail->shown_bytes[stream], SEEK_SET) >= 0 &&
            !fd_stream(fd, show, &(struct outlet){tail, stream}, err))
            return false;
    }
    return true;
}

static bool show_rest(struct tail *tail, size_t stream, const struct buffer *stored, struct error *err)
{
    size_t shown = (size_t)tail->shown_bytes[stream];
    return stored->size <= shown ||
           show(&(struct outlet){tail, stream}, stored->data + shown, stored->size - shown, err);
}

void tail_end_line(struct tail *tail)
{
    if (tail->mid_line)
        write_all(STDERR_FILENO, "\n", 1);
    tail->mid_line = false;
}

bool tail_advance(struct tail *tail, struct store *store, const char *home, const struct job_state *job,
                  struct error *err)
{
    tail->attempt = max64(tail->attempt, 1);
    while (tail->attempt + tail->attempt_shown <= job->attempt) {
        if (tail->attempt_shown) {
            tail_end_line(tail);
            *tail = (struct tail){.attempt = tail->attempt + 1};
            notice("job %lld starts attempt %lld", (long long)job->id, (long long)tail->attempt);
        }
        OWNED(buffer) struct buffer out = {0};
        OWNED(buffer) struct buffer errors = {0};
        if (!store_attempt_output(store, job->id, tail->attempt, &out, &errors, &tail->attempt_shown, err))
            return false;
        if (!tail->attempt_shown)
            return show_live(tail, home, job, err);
        if (!show_rest(tail, 0, &out, err) || !show_rest(tail, 1, &errors, err))
            return false;
    }
    return true;
}
