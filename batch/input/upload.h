/* A tar with job.yaml and its files, from someone who is not trusted. Only regular files and folders are made, so
 * nothing in it leads anywhere else. */
#pragma once

#include "jobs/base/files.h"
#include "jobs/base/units.h"
#include "jobs/manifest/submission.h"

#define UPLOAD_MANIFEST "job.yaml"
/* Of a tar, unpacked. */
#define UPLOAD_BYTES_MAX (256 * MIB)
enum { UPLOAD_MEMBERS_MAX = 10000 };

struct upload {
    struct buffer manifest;
    char *folder; /* the manifest's: `root`, or the one folder in it */
    char *root;
    int root_fd;
};

/* Whether it starts like a tar, plain or gzipped. */
bool upload_is_tar(const void *data, size_t size);
/* Unpacks below `tmp_folder`. Past a limit it fails with CODE_TOO_LARGE. */
MUST_CHECK bool upload_unpack(struct upload *upload, const char *tmp_folder, const void *data, size_t size,
                              struct error *err);
/* Adds the jobs of a request's body: a tar, which it unpacks; what the command line sends; or else a manifest. */
MUST_CHECK bool upload_add_jobs(struct upload *upload, struct submission *submission, const char *tmp_folder,
                                const char *body, size_t size, struct error *err);
/* Also removes the unpacked files. */
void upload_cleanup(struct upload *upload);
