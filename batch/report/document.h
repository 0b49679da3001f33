/* Puts a page together from document.html, this folder's styles and scripts, and the data. */
#pragma once

#include "jobs/base/json.h"

enum document_kind {
    DOCUMENT_REPORT, /* holds all its data, and may request nothing */
    DOCUMENT_LIVE,   /* asks its own origin for what live.h gives */
};

/* Appends the page. The data goes in only as JSON that cannot end its element, whatever its strings hold. */
void document_append(struct buffer *out, enum document_kind kind, const json_t *data);
/* The Content-Security-Policy that the page holds. The caller frees it. */
char *document_policy(enum document_kind kind);
