/* A request's body as it arrives. A large one goes to a nameless file, so that many uploads take little memory. */
#pragma once

#include "jobs/base/files.h"

struct http_body {
    struct buffer memory;
    size_t size;
    bool in_file;
    int fd;
    void *mapping;
};

/* `folder` is for the file. An ERROR_TRANSIENT when all bodies together are at their limit. */
MUST_CHECK bool http_body_add(struct http_body *body, const char *folder, const void *data, size_t size,
                              struct error *err);
/* All of it, with a NUL behind, until the clean-up. NULL on failure. */
const char *http_body_finish(struct http_body *body, struct error *err);
void http_body_cleanup(struct http_body *body);
