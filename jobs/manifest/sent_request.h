/* One manifest as the command line sends it: its text and name, and what `exec` attaches to it. Its entry (see
 * sent_files.h) also holds the paths that it names. */
#pragma once

#include "jobs/manifest/sent_files.h"
#include "jobs/manifest/submission.h"

/* Gives a new entry, which the caller owns. An attachment with a descriptor is read to its end. */
json_t *sent_request_record(struct sent_files *sent, const char *label, const char *text, size_t size,
                            const struct request *request, struct error *err);

/* Starts as {0}, and borrows from the message. */
struct sent_request {
    const char *label;
    const char *text;
    size_t size;
    struct request request;
    struct attachment *attachments;
};

MUST_CHECK bool sent_request_read(const struct sent_files *sent, const json_t *entry, struct sent_request *out,
                                  struct error *err);
void sent_request_cleanup(struct sent_request *request);
