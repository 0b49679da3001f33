/* Files that arrive as JSON strings, on their way into a request. */
#pragma once

#include "jobs/manifest/submission.h"

/* Appends the bytes of a string, decoded if `base64`. */
MUST_CHECK bool content_decode(const json_t *string, bool base64, const char *what, struct buffer *out,
                               struct error *err);

/* Attachments that own their content. Starts as {0}. */
struct parcel {
    struct attachment *items;
    size_t count;
};

void parcel_cleanup(struct parcel *parcel);
/* Does nothing if `content` is NULL. `path` is borrowed. */
MUST_CHECK bool parcel_add(struct parcel *parcel, enum attachment_role role, const char *path, const json_t *content,
                           bool base64, struct error *err);
