/* Files that arrive as JSON strings, on their way into a request. */
#pragma once

#include "jobs/manifest/submission.h"

/* Appends the bytes of a string, decoded if `base64`. */
MUST_CHECK bool content_decode(const json_t *string, bool base64, const char *what, struct buffer *out,
                               struct error *err);

/* Attachments that own their content. Starts as {0}. */
struct attachments {
    struct attachment *items;
    size_t count;
};

void attachments_cleanup(struct attachments *attached);
/* Does nothing if `content` is NULL. `path` is borrowed. */
MUST_CHECK bool attachments_add(struct attachments *attached, enum attachment_role role, const char *path,
                                const json_t *content, bool base64, struct error *err);
