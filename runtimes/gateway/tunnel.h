/* Copies bytes both ways between two sockets, passing each half-close on. */
#pragma once

#include "jobs/base/buffer.h"

enum direction { TO_SERVER, TO_CLIENT };

struct tunnel {
    int client_fd;
    int server_fd;
    const struct buffer *early[2]; /* by direction: bytes that were read already, or NULL */
    /* A client that closed and one that half-closed look alike, so after either it ends with this much silence. */
    int half_closed_limit_ms; /* -1: never */
    /* Optional. Asked before bytes are passed on; false ends the tunnel. */
    bool (*meter)(void *context, enum direction direction, size_t size);
    void *context;
};

/* Returns when both directions have ended. The sockets stay the caller's. */
void tunnel_run(const struct tunnel *tunnel);
