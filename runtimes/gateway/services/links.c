#include "runtimes/gateway/services/links.h"

#include <string.h>

void links_rewrite(struct link_rewriter *links, const char *data, size_t size, bool at_end, struct buffer *out)
{
    if (!links->from) {
        buffer_append(out, data, size);
        return;
    }
    buffer_append(&links->held, data, size);
    const size_t from_size = strlen(links->from);
    const char *at = buffer_text(&links->held), *end = at + links->held.size;
    for (const char *link; (link = memmem(at, (size_t)(end - at), links->from, from_size)); at = link + from_size) {
        buffer_append(out, at, (size_t)(link - at));
        buffer_add(out, links->to);
    }
    const size_t left = (size_t)(end - at);
    const size_t kept = at_end ? 0 : (size_t)min64((int64_t)left, (int64_t)from_size - 1);
    buffer_append(out, at, left - kept);
    buffer_consume(&links->held, links->held.size - kept);
}
