/* Carries many sockets over one channel, for the guest and the gateway. Needs only libc.
 *
 *   OPEN    a new stream; the payload is the loopback port that it came in on, 16 bits, and then the
 *           host's name if the job connected to one. Port 0 only reports a name that was refused. Only the guest opens.
 *   DATA    at most as many bytes as the sender has credit for; it starts with STREAM_WINDOW_BYTES
 *   CREDIT  32 bits: that many bytes were passed on, so as many more may be sent
 *   END     no more data in this direction
 *   ABORT   no more data in either direction
 *
 * So a stalled socket stalls only its own stream, and memory is bounded whatever the peer sends: one that breaks a
 * rule loses that stream, and frames for unknown streams are dropped. */
#pragma once

#include <poll.h>

#include "runtimes/channel/frame.h"

enum { STREAMS_MAX = 320, STREAM_WINDOW_BYTES = 512 * 1024 };

/* Starts as {.channel = ...}. */
struct streams {
    struct channel *channel;
    struct stream *items;
    size_t count;
    uint32_t last_number;
    size_t first_served;
};

/* Opens a stream to the peer for a non-blocking socket, which it then owns. There must be fewer than STREAMS_MAX.
 * `name` may be NULL. For port 0 there is no socket. */
void streams_open(struct streams *streams, int fd, int port, const char *name);
/* The port of an OPEN frame that can be accepted; otherwise the stream is refused and the result is 0. */
int streams_offered(struct streams *streams, const struct frame *frame);
/* The name in an OPEN frame, which is the peer's word; or NULL. The caller frees it. */
char *streams_offered_name(const struct frame *frame);
/* Answers such a frame with a non-blocking socket, which it then owns, or refuses it with -1. */
void streams_accept(struct streams *streams, const struct frame *frame, int fd);
/* Takes any other stream frame. */
void streams_receive(struct streams *streams, const struct frame *frame);

/* Fills in at most STREAMS_MAX entries, and says how many. */
size_t streams_poll_set(const struct streams *streams, struct pollfd *fds);
/* Takes those entries back after poll(), also if frames were received in between. It queues frames on the channel. */
void streams_serve(struct streams *streams, const struct pollfd *fds, size_t count);
/* Closes every socket without telling the peer. It can be used again, and does not reuse numbers. */
void streams_cleanup(struct streams *streams);
