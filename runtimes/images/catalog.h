/* The names of images. HOME/images/names/ has a small file for each, which points at a root in the image store. */
#pragma once

#include "jobs/policy/config.h"

/* Appends a record for each image: name, digest, size_bytes, source and added_ms. */
bool catalog_list(const struct config *config, json_t *records, struct error *err);
/* Sets *record to that of a full name, or to NULL if there is none. */
MUST_CHECK bool catalog_find(const struct config *config, const char *full, json_t **record, struct error *err);
/* Points a full name at a root that the caller holds, durably, and drops the root that it named before. */
MUST_CHECK bool catalog_add(const struct config *config, const char *full, const char *digest, const char *source,
                            struct error *err);
/* Forgets a name. Its root goes too, unless another name has it; one that a sandbox uses waits for image_gc. */
MUST_CHECK bool catalog_remove(const struct config *config, const char *name, struct error *err);

/* Removes what killed imports left, and roots that have no name and are not in use. Named images always stay. Adds
 * the size of those roots to *freed_bytes. */
MUST_CHECK bool image_gc(const struct config *config, int64_t *freed_bytes, struct error *err);

/* A root's id: its digest without "sha256:". The result points into `digest`. */
const char *catalog_root_id(const char *digest);
/* What was recorded with a root: env and size_bytes. */
json_t *catalog_root_facts(const struct config *config, const char *id, struct error *err);
/* 0 if none was recorded. */
int64_t catalog_root_size(const struct config *config, const char *id);
