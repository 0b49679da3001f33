/* Finds an image's layers in a folder: an OCI layout, an unpacked `docker save` archive, or what skopeo's `dir:`
 * transport wrote. Manifests and the configuration are checked against their digests here; layers by whoever reads
 * them. Failures are ERROR_INVALID. */
#pragma once

#include "jobs/base/error.h"
#include "jobs/base/json.h"

struct layout_layer {
    char *path;
    char *stored_digest; /* "sha256:..." of the file; NULL where the format has none */
    char *plain_digest;  /* of the uncompressed tar */
};

struct layout {
    char *digest; /* the manifest's; the configuration's in an old `docker save` archive, which has no manifest */
    struct strings env;
    char *workdir, *user; /* or NULL */
    bool has_triggers;    /* ONBUILD instructions */
    struct layout_layer *layers;
    size_t layer_count;
};

/* False for a plain root file system. */
bool layout_is_in(const char *folder);
/* Where the folder holds several images, `wanted` chooses by name or tag. */
MUST_CHECK bool layout_read(const char *folder, const char *wanted, struct layout *out, struct error *err);
/* Opens a regular file of a layout. -1 on failure. */
int layout_open(const char *path, struct error *err);
void layout_cleanup(struct layout *layout);
