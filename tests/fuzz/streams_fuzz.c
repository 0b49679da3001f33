/* Stream frames from a guest that may be lying. */
#include <sys/socket.h>
#include <unistd.h>

#include "runtimes/channel/streams.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED(channel) struct channel channel = {0};
    OWNED(streams) struct streams streams = {.channel = &channel};
    OWNED_FD int newest_fd = -1;
    buffer_append(&channel.incoming, data, size);
    for (struct frame frame; channel_next(&channel, &frame) == FRAME_FOUND;) {
        int pair[2];
        if (frame.type != FRAME_STREAM_OPEN) {
            streams_receive(&streams, &frame);
        } else if (streams_offered(&streams, &frame) &&
                   socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0) {
            streams_accept(&streams, &frame, pair[0]);
            fd_cleanup(&newest_fd);
            newest_fd = pair[1];
            send(newest_fd, "hello", 5, MSG_NOSIGNAL);
        }
        struct pollfd fds[STREAMS_MAX];
        size_t count = streams_poll_set(&streams, fds);
        poll(fds, count, 0);
        streams_serve(&streams, fds, count);
    }
    return 0;
}
