/* Builds one part of a pack: each file is sanitised, scanned by the guardrails, counted and written. */
#pragma once

#include "jobs/packing/pack.h"
#include "jobs/packing/tar.h"
#include "jobs/policy/policy.h"
#include "jobs/sanitise/sanitiser.h"

/* One file. Its bytes are the first of `data`, `blob` and `fd` that is set. */
struct content {
    const char *path; /* below /workspace */
    bool is_code;     /* packed byte for byte */
    bool executable;
    struct input_format format;
    const void *data;
    size_t size;
    const struct blob *blob;
    int fd;
    const char *home; /* has the cache of packed files; NULL unless `fd` is read from its start */
};

struct packer {
    struct tar *tar;
    const struct policy *policy;
    const struct packer *base; /* the finished part that this one follows, or NULL */
    struct pack pack;          /* with the base's parts */
    struct sha256_ctx sha256;
    json_t *paths;            /* those that this part has taken: true for a folder */
    struct findings findings; /* this part's */
    char *rejection;          /* why a guardrail blocked this part, or NULL */
    bool paths_only;          /* it takes each file's path, and reads no content */
};

/* The packer must stay where it is until it is finished, and `tar` serves one packer at a time. */
void packer_start(struct packer *packer, struct tar *tar, const struct policy *policy, const struct packer *base);
/* Refuses more files or bytes than a pack may hold. Asking first saves reading them. */
MUST_CHECK bool packer_has_room(const struct packer *packer, int64_t file_count, int64_t size_bytes, struct error *err);
/* These make the parent folders, and refuse a path that is taken or unsafe. */
MUST_CHECK bool packer_add(struct packer *packer, const struct content *content, struct error *err);
MUST_CHECK bool packer_add_folder(struct packer *packer, const char *path, struct error *err);
/* Keeps a path, and all below it, free for what is gathered later. */
MUST_CHECK bool packer_reserve(struct packer *packer, const char *path, struct error *err);
/* Scans code that is not a file, such as a command, and may reject the part for it. */
MUST_CHECK bool packer_scan(struct packer *packer, const char *source, const char *text, struct error *err);
bool packer_holds(const struct packer *packer, const char *path);
/* Completes `pack`. After a rejection the pack is empty, so that what was blocked is never stored. */
MUST_CHECK bool packer_finish(struct packer *packer, struct error *err);
void packer_cleanup(struct packer *packer);
