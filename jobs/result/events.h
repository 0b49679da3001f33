/* Where runtimes/ reports what happened during an attempt, for the `events` view. */
#pragma once

/* The strings are valid text and last for the call. */
struct event_sink {
    void (*record)(void *context, const char *kind, const char *detail);
    void *context;
    void (*flush)(void *context); /* or NULL. No event may follow for long, so one that `record` kept back is due. */
};
