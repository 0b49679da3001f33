/* The user's own terminal, joined to the one that the guest gives a command. */
#pragma once

#include <poll.h>
#include <termios.h>

#include "runtimes/channel/frame.h"

/* The descriptors are borrowed. */
struct terminal {
    int in_fd;
    int out_fd;
    int resize_fd; /* a signalfd for SIGWINCH */
    /* Between terminal_attach and terminal_detach. */
    bool attached;
    struct termios settings; /* as they were */
};

enum { TERMINAL_POLL_COUNT = 2 };

/* Adds the terminal's size to a frame's fields. */
void terminal_describe(const struct terminal *terminal, struct buffer *fields);
/* From here on every key, Ctrl-C too, is the sandbox's. Both take NULL. */
void terminal_attach(struct terminal *terminal);
void terminal_detach(struct terminal *terminal);
/* What to poll for: nothing unless it is attached. It takes NULL. */
void terminal_poll_set(const struct terminal *terminal, struct pollfd watched[TERMINAL_POLL_COUNT]);
/* Queues the keys and the new size that the poll found. False if the terminal has hung up. */
bool terminal_pass_on(const struct terminal *terminal, const struct pollfd watched[TERMINAL_POLL_COUNT],
                      struct channel *guest);
