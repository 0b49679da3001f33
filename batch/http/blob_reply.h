/* A reply that streams stored content, such as an artifact or a pack. */
#pragma once

#include "batch/http/call.h"

#define BYTES_TYPE "application/octet-stream"

struct blob_reply {
    struct stash stash;
    struct pack blobs; /* its parts are sent one after another; it starts with one that is empty */
    size_t part;
    int64_t sent_bytes; /* of that part */
};

/* Answers 200. The call owns the result, into which the handler then opens the content. */
struct blob_reply *http_reply_blobs(struct http_call *call);
