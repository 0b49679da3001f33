/* One attempt's poll loop. It keeps the channel and the gateway's streams moving while the caller, in straight-line
 * code, asks for the next frame. */
#pragma once

#include "runtimes/attempt/gateway_link.h"
#include "runtimes/attempt/terminal.h"

enum relay_end {
    RELAY_OPEN,
    RELAY_LATE,    /* the deadline passed */
    RELAY_STOPPED, /* stop_fd became readable, or the terminal hung up */
    RELAY_CLOSED,  /* the sandbox's end of the channel closed */
    RELAY_GARBAGE, /* the sandbox sent what no guest would */
    RELAY_GATEWAY_DIED,
    RELAY_ALARM, /* `alarm` said so */
};

struct relay {
    struct channel *channel;
    struct gateway_link *gateway; /* or NULL */
    struct terminal *terminal;    /* or NULL */
    int stop_fd;                  /* or -1 */
    int64_t deadline_ms;          /* steady */
    enum relay_end end;           /* why the last call returned false; set it to RELAY_OPEN to go on */
    bool (*alarm)(void *context); /* optional: asked a few times a second */
    void *context;
    /* Time for which the loop did not run, as when the worker was suspended. It puts off a deadline that is not firm.
     */
    int64_t away_ms;
    bool deadline_is_firm;
    int64_t turned_ms, asked_ms; /* steady: the last turn, and the last call of `alarm`; both start as the present */
};

/* Waits for the next frame that is not for the gateway. */
bool relay_next(struct relay *relay, struct frame *frame);
/* Queues a frame, and waits while much is queued. It reads nothing, as a guest that is unpacking says nothing. */
bool relay_send(struct relay *relay, enum frame_type type, const void *payload, size_t size);
/* Ends the relay for that cause, unless it has ended already. Returns false. */
bool relay_end(struct relay *relay, enum relay_end end);
