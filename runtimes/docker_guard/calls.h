/* Which calls of Docker's API pass the guard, and in what form. Nothing here asks the daemon: the caller
 * checks the call's `subject`, which is the container, volume or image that it names. */
#pragma once

#include "runtimes/docker_guard/bodies.h"

enum subject {
    SUBJECT_NONE,
    SUBJECT_IMAGE,
    SUBJECT_VOLUME,    /* one that the guard made */
    SUBJECT_CONTAINER, /* likewise */
    SUBJECT_UNSTARTED, /* such a container that has never run, so that nothing in it can race with the daemon */
};

enum payload {
    PAYLOAD_NONE,
    PAYLOAD_CONTAINER, /* JSON */
    PAYLOAD_TAR,       /* passed on as it is */
    PAYLOAD_STREAM,    /* the connection is upgraded to a container's standard streams */
};

/* The request for the daemon is METHOD, then `before`, the subject's name and `after`. */
struct allowed_call {
    const char *method;
    char *before;
    char *name;
    char *after; /* with the query, rebuilt */
    enum subject subject;
    enum payload payload;
};

/* Judges a request by its first line. A refusal is an ERROR_INVALID. `out` starts as {0}. */
MUST_CHECK bool guard_judge(const struct guard_settings *settings, const char *method, const char *target,
                            struct allowed_call *out, struct error *err);
void allowed_call_cleanup(struct allowed_call *allowed);
