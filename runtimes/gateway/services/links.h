/* A package index links to its files by their whole URL. An installer that followed such a link would go past the
 * gateway's service, and so come without the login. These functions turn the links toward the service's own port. */
#pragma once

#include "jobs/base/buffer.h"

/* Starts as {0}, which changes nothing. */
struct link_rewriter {
    const char *from;   /* how a link starts at the index */
    const char *to;     /* how it starts in the sandbox */
    struct buffer held; /* the end of the text so far, which may be the start of a link */
};

/* Appends the next piece of a text to `out`, with its links changed. */
void links_rewrite(struct link_rewriter *links, const char *data, size_t size, bool at_end, struct buffer *out);
