/* A `repo` on its way from a command line to a server. git never reads a stranger's repository on the server: the
 * command line packs it, and sends that tar with its `commit` and `findings`. The server packs each member again, under
 * the policy. */
#pragma once

#include "jobs/manifest/contents.h"

/* The entry for this folder, packed as the `record` of repository.h asks. */
json_t *sent_repository_entry(const struct path_access *paths, const struct found_path *top, const json_t *record);
/* `packer` is finished, and holds only the repository. */
MUST_CHECK bool sent_repository_record(struct sent_files *sent, json_t *entry, const struct packer *packer,
                                       const json_t *record, struct error *err);
/* On the server: packs it, and notes its commit in the record. */
MUST_CHECK bool sent_repository_add(const struct contents *contents, const struct found_path *top, json_t *record,
                                    bool in_place, struct error *err);
