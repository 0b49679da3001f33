/* gVisor's trace points: which ones a sandbox is asked for, and how their messages are read. */
#pragma once

#include "jobs/base/json.h"

/* The content of runsc's --pod-init-config, for a sink that connects to that socket. */
json_t *points_config(const char *endpoint);

/* Both ends send this once, before all else. It says protocol version 1. */
#define POINTS_HANDSHAKE "\x08\x01"

enum point_kind {
    POINT_OTHER,
    POINT_CLONE,       /* `pid` has made a thread, or the process `created_pid` */
    POINT_FORK_CALL,   /* a call that does so has returned */
    POINT_EXEC,        /* `pid` is starting the program `path` */
    POINT_EXEC_RETURN, /* follows that, or a failure to start one, and has no text */
    POINT_EXEC_CALL,   /* follows that in turn, with `path` as the caller named it */
    POINT_EXIT,
    POINT_OPEN_BEGIN, /* has no text */
    POINT_OPEN,
    POINT_CONNECT, /* to the Unix socket `path`, or else to `address` */
};

/* One message. Starts as {0}, and owns its members. Text is any bytes but NUL, and is NULL where there is none. */
struct point {
    enum point_kind kind;
    uint32_t dropped_count; /* of all the sandbox's messages so far */
    int pid;
    int64_t time_ms;
    int error_number;
    int created_pid;
    int wait_status;
    bool writes;
    bool is_mark; /* `path` is then the line of runtimes/channel/trace_marks.h */
    char *cwd;
    char *folder; /* what a relative `path` starts from, if not from `cwd` */
    char *path;
    char *address; /* ADDRESS:PORT, or @NAME for an abstract Unix socket */
    struct strings argv;
};

/* Any bytes are safe. False if they are no message. */
bool point_read(const uint8_t *message, size_t size, struct point *out);
void point_cleanup(struct point *point);
