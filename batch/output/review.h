/* What a reviewer approves: a job's access, code and inputs, all read from the store. */
#pragma once

#include "jobs/base/json.h"
#include "store/connection/store.h"

/* A record for each file in the job's pack: path, role, size, sha256, content and cut. Unless `whole`, the content
 * of a binary file is null, and that of a long one is cut. */
json_t *review_files(struct store *store, int64_t id, bool whole, struct error *err);
/* What it runs and what it may reach, as pairs of a name and a text. */
json_t *review_access(struct store *store, int64_t id, struct error *err);
/* Prints the results of review_files and review_access. */
MUST_CHECK bool review_print(const json_t *files, const json_t *facts, struct error *err);
/* Prints text inert and behind a margin, so that it cannot pass for lines of ours. */
MUST_CHECK bool review_print_quoted(const char *text, size_t size, struct error *err);
