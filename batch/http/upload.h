/* A tar with job.yaml and its files, from someone who is not trusted. Only regular files and folders are made, so
 * nothing in it leads anywhere else. */
#pragma once

#include "jobs/base/files.h"

#define UPLOAD_MANIFEST "job.yaml"

/* Starts as {0}. */
struct upload {
    struct buffer manifest;
    char *folder; /* the manifest's: `root`, or the one folder in it */
    char *root;
    int root_fd;
};

/* Whether it starts like a tar, plain or gzipped. */
bool upload_is_tar(const void *data, size_t size);
/* Unpacks below `tmp_folder`. Past a limit of limits.h it fails with CODE_TOO_LARGE. */
MUST_CHECK bool upload_unpack(struct upload *upload, const char *tmp_folder, const void *data, size_t size,
                              struct error *err);
/* Removes the files. */
void upload_cleanup(struct upload *upload);
