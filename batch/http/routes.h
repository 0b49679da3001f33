/* The table of routes. openapi.json describes the same ones, and a test compares the two. */
#pragma once

#include "batch/http/call.h"

/* Who may call a route. The last three are the rights of client.h. */
enum route_access { FOR_ANYONE, FOR_ANY_TOKEN, FOR_RUN, FOR_SEE_ALL, FOR_REVIEW };

struct route {
    const char *method; /* NULL ends the table */
    const char *path;   /* may hold {id}, and end with {path} */
    enum route_access access;
    http_handler_fn *handler;
    int64_t body_bytes_max;
    const struct flag *arguments; /* of its query; or NULL */
};

extern const struct route routes[];
