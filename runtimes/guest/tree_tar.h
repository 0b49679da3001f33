/* Writes files of the sandbox to a tar, with their owners, modes, times and hard links. */
#pragma once

#include "jobs/base/exact_tar.h"

/* Starts with `sink` and `context` set, and must not move. With no sink it reads no file, and only counts. */
struct tree_tar {
    sink_fn *sink;
    void *context;
    int64_t size_bytes;
    struct archive *archive;
    struct archive_entry_linkresolver *links;
    struct error *err;
};

MUST_CHECK bool tree_tar_open(struct tree_tar *tar, struct error *err);
/* Adds one file, link or folder, without what a folder holds. Devices, sockets and FIFOs are left out. */
MUST_CHECK bool tree_tar_add(struct tree_tar *tar, const char *path, const char *name, const struct stat *about);
MUST_CHECK bool tree_tar_add_empty(struct tree_tar *tar, const char *name);
MUST_CHECK bool tree_tar_close(struct tree_tar *tar);
void tree_tar_cleanup(struct tree_tar *tar);
