#include "batch/client/output.h"

#include <fcntl.h>
#include <unistd.h>

#include "batch/worker/presence.h"

void outputs_cleanup(struct outputs *outputs)
{
    buffer_cleanup(&outputs->both[0]);
    buffer_cleanup(&outputs->both[1]);
}

static bool read_from(const struct client *client, const struct job_state *job, const struct output_position *from,
                      struct outputs *out, struct error *err)
{
    struct buffer *streams = out->both;
    if (from->attempt &&
        !store_attempt_output(client->store, job->id, from->attempt, &streams[0], &streams[1], &out->ended, err))
        return false;
    for (size_t i = 0; i < 2; i++) {
        const int64_t skip = from->read_bytes[i];
        if (out->ended) {
            buffer_consume(&streams[i], (size_t)min64(skip, (int64_t)streams[i].size));
        } else if (job->owner) {
            OWNED_MEMORY char *path = presence_live_path(client->config->home, job->owner, job->id, from->attempt, i);
            OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
            if (fd >= 0 && lseek(fd, skip, SEEK_SET) >= 0 && !fd_stream(fd, sink_to_buffer, &streams[i], err))
                return false;
        }
    }
    return true;
}

bool client_output(const struct caller *caller, const struct job_state *job, struct outputs *out, struct error *err)
{
    return read_from(caller->client, job, &(struct output_position){.attempt = job->attempt}, out, err);
}

bool client_follow_output(const struct caller *caller, const struct job_state *job, struct output_position *position,
                          output_fn *take, void *context, struct error *err)
{
    position->attempt = max64(position->attempt, 1);
    while (position->attempt + position->attempt_ended <= job->attempt) {
        const int64_t retry = position->attempt_ended ? position->attempt + 1 : 0;
        if (retry)
            *position = (struct output_position){.attempt = retry};
        OWNED(outputs) struct outputs news = {0};
        if (!read_from(caller->client, job, position, &news, err) || !take(context, job, news.both, retry, err))
            return false;
        for (size_t i = 0; i < 2; i++)
            position->read_bytes[i] += (int64_t)news.both[i].size;
        if (!(position->attempt_ended = news.ended))
            break;
    }
    return true;
}
