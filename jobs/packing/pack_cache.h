/* Remembers what a large file became in a pack, so that packing it again unchanged need not sanitise, scan or copy it.
 *
 * An entry's key is the file's identity, size and times, with every setting that decides the result. The entry names
 * content in the store, and is used only while that content is there and verified. Entries are files in cache/packed.
 * There are at most 4096, and a new one may replace an old one. */
#pragma once

#include "jobs/base/blob.h"
#include "jobs/result/findings.h"

struct cached_file {
    const char *home; /* NULL for a file that is not to be remembered */
    int fd;
    struct digest stamp;
    struct digest file_key;
    struct digest place_key; /* also covers what precedes it in the pack */

    bool found;
    struct blob content; /* whoever takes its descriptor clears `found` */
    struct findings findings;
    bool has_pack_hash;           /* the same files came before it then, so `pack_after` is valid */
    struct sha256_ctx pack_after; /* the state of the pack's hash after this file */
};

/* Call it before the file is read. `packing` holds every setting that decides its content and findings. */
void pack_cache_find(struct cached_file *cached, const char *home, int fd, const char *packing,
                     const struct sha256_ctx *pack_before);
/* Does nothing if the file has changed since, or the entry cannot be written. */
void pack_cache_save(const struct cached_file *cached, const struct blob *content, const struct findings *findings,
                     size_t first_finding, const struct sha256_ctx *pack_after);
void cached_file_cleanup(struct cached_file *cached);
