/* Inputs with `mount: true`: a host file or folder that a job sees read-only, with no copy. A spec lists each as
 * {"target": its path inside, "source": its path on the host with no link in it, "fingerprint": a digest}, with
 * "partial": true if the folder has more entries than the fingerprint covers. */
#pragma once

#include "jobs/manifest/contents.h"

enum { JOB_MOUNTS_MAX = 16 };

/* Checks such an input, and adds it to `contents->mounts`. `target` is below /workspace. */
MUST_CHECK bool mount_add_input(const struct contents *contents, const json_t *input, const char *target,
                                struct error *err);
/* Checks a mount's source again, and identifies the file that is there now. The back end must confirm that it mounted
 * that same file. */
MUST_CHECK bool mount_check_source(const char *home, const struct policy *policy, const char *source, struct stat *out,
                                   struct error *err);
/* Adds each source of the spec's mounts that no longer has its fingerprint. */
void mounts_list_changed(const struct spec *spec, struct strings *out);
/* The policy's volume claim that holds a source, or NULL. Sets *below to the source's path in it, which may be "".
 * Both are borrowed. */
const char *mount_volume_claim(const struct policy *policy, const char *source, const char **below);
/* A runtime on other machines can mount only what a volume claim holds. */
MUST_CHECK bool mounts_check_runtime(const json_t *mounts, const struct policy *policy, const char *runtime,
                                     struct error *err);
