/* Where runtimes/ reports what happened during an attempt, for the `events` view. */
#pragma once

/* The compiler has succeeded, and has written something. The detail is {"stdout": BYTES, "stderr": BYTES}: that much of
 * the attempt's output is not the program's. */
#define EVENT_COMPILED "compiled"

/* The strings are valid text and last for the call. `record` never waits, so a thread that keeps time may call it. */
struct event_sink {
    void (*record)(void *context, const char *kind, const char *detail);
    void *context;
};
