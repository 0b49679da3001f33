/* A pseudo-terminal for a command that a person types at. */
#pragma once

#include <sys/types.h>

#include "runtimes/channel/frame.h"

struct pty {
    int master_fd;       /* -1 for a job that has no terminal */
    int replica_fd;      /* the command's end, and the guest's controlling terminal */
    struct buffer typed; /* what the terminal has had no room for yet */
};

#define NO_PTY ((struct pty){.master_fd = -1, .replica_fd = -1})

/* Does nothing unless the job's fields give a terminal's size. */
MUST_CHECK bool pty_open(struct pty *pty, const struct buffer *job, struct error *err);
/* Takes keys or a new size, and passes over other frames. `command` is the process that the guest started. */
void pty_receive(struct pty *pty, const struct frame *frame, pid_t command);
/* Writes what it can of `typed`. */
void pty_flush(struct pty *pty);
void pty_cleanup(struct pty *pty);
