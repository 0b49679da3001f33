/* Inputs with `mount: true`: a host file or folder that a job sees read-only, with no copy. A spec lists each as
 * {"target": its path inside, "source": its path on the host with no link in it, "fingerprint": a digest}. */
#pragma once

#include "jobs/manifest/contents.h"

enum { JOB_MOUNTS_MAX = 16 };

/* Checks such an input, and adds it to `contents->mounts`. `target` is below /workspace. */
MUST_CHECK bool mount_add_input(const struct contents *contents, const json_t *input, const char *target,
                                struct error *err);
/* Checks a source again, and says which file it is now. Whoever mounts it must make sure of getting that one. */
MUST_CHECK bool mount_check_source(const char *home, const struct policy *policy, const char *source, struct stat *out,
                                   struct error *err);
/* Adds each source of the spec's mounts that no longer has its fingerprint. */
void mounts_list_changed(const struct spec *spec, struct strings *out);
