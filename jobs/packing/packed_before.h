/* Remembers what a large file became in a pack, so that packing it again unchanged need not sanitise, scan or copy it.
 *
 * A note is found by the file's identity, size and times, and by all else that decides the result. It names content in
 * the store, and counts only while that is there and marked as sound. Notes are files in cache/packed, of which there
 * are at most 4096: a new one may take an old one's place. */
#pragma once

#include "jobs/base/blob.h"
#include "jobs/result/findings.h"

/* Starts as {0}. */
struct packed_before {
    const char *home; /* NULL for a file that is not to be remembered */
    int fd;
    struct digest stamp;
    struct digest file_key;
    struct digest place_key; /* also covers what precedes it in the pack */

    bool found;
    struct blob content; /* whoever takes its descriptor clears `found` */
    struct findings findings;
    bool knows_pack;              /* it stood at this same place, */
    struct sha256_ctx pack_after; /* and this was the pack's hash after it */
};

/* Call it before the file is read. `recipe` is all but the file that decides its content and findings. */
void packed_before_find(struct packed_before *note, const char *home, int fd, const char *recipe,
                        const struct sha256_ctx *pack_before);
/* Does nothing if the file has changed since, or a note cannot be written. */
void packed_before_save(const struct packed_before *note, const struct blob *content, const struct findings *findings,
                        size_t first_finding, const struct sha256_ctx *pack_after);
void packed_before_cleanup(struct packed_before *note);
