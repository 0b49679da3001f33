#include "batch/http/body.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "batch/http/limits.h"

#define IN_MEMORY_MAX (64 * KIB)

static atomic_size_t all_bytes;

static bool move_to_file(struct http_body *body, const char *folder, struct error *err)
{
    OWNED(buffer) struct buffer head = body->memory;
    body->memory = (struct buffer){0};
    body->in_file = true;
    body->fd = file_anonymous(folder, err);
    return body->fd >= 0 && sink_to_fd(&body->fd, head.data, head.size, err);
}

bool http_body_add(struct http_body *body, const char *folder, const void *data, size_t size, struct error *err)
{
    body->size += size;
    const size_t all = atomic_fetch_add(&all_bytes, size) + size;
    if (body->size <= IN_MEMORY_MAX) {
        buffer_append(&body->memory, data, size);
        return true;
    }
    if (all > ALL_BODIES_BYTES_MAX)
        return error_transient(err, "the uploads under way hold %s, which is the limit; try again soon",
                               size_text(ALL_BODIES_BYTES_MAX).text);
    return (body->in_file || move_to_file(body, folder, err)) && sink_to_fd(&body->fd, data, size, err);
}

const char *http_body_finish(struct http_body *body, struct error *err)
{
    if (!body->in_file)
        return buffer_text(&body->memory);
    if (!sink_to_fd(&body->fd, "", 1, err))
        return NULL;
    void *mapping = mmap(NULL, body->size + 1, PROT_READ, MAP_PRIVATE, body->fd, 0);
    if (mapping != MAP_FAILED)
        return body->mapping = mapping;
    error_errno(err, "cannot read the request's body back");
    return NULL;
}

void http_body_cleanup(struct http_body *body)
{
    if (body->mapping)
        munmap(body->mapping, body->size + 1);
    if (body->in_file)
        fd_cleanup(&body->fd);
    buffer_cleanup(&body->memory);
    all_bytes -= body->size;
    *body = (struct http_body){0};
}
