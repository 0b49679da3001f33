/* npm's settings file, .npmrc. It often holds a registry's token, which must reach neither the store nor a sandbox. */
#pragma once

#include "jobs/manifest/path_access.h"
#include "jobs/packing/packer.h"

/* Appends the settings in `folder`'s .npmrc to `out`, without logins and comments. A missing file is no error. */
MUST_CHECK bool npmrc_read(const struct path_access *paths, const char *folder, struct buffer *out, struct error *err);
/* Like packer_add, for content with a descriptor or a blob. A file named .npmrc is packed without its logins, with a
 * finding. If git's history of that file is packed too (`in_history`), a login is an error. */
MUST_CHECK bool npmrc_pack_or_add(struct packer *packer, const struct content *content, bool in_history,
                                  struct error *err);
