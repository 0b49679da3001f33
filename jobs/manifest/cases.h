/* A manifest's `cases`: inputs on which the job's program is run, and the output that it must give for each.
 *
 * The cases are stored as one part of the pack, which the host never sends to a sandbox. For each case it holds
 * PACK_CASES_FOLDER/NAME.in and then NAME.out. batch/worker/case_runner.c reads them back. */
#pragma once

#include "jobs/manifest/matrix.h"
#include "jobs/manifest/spec.h"
#include "jobs/packing/packer.h"
#include "jobs/result/compare.h"
#include "jobs/yaml/schema.h"

enum { CASES_MAX = 10000, CASE_FILE_BYTES_MAX = 64 << 20 };

extern const struct shape cases_shape;

/* Sets spec->cases from the key's value, which may be NULL. Call it once the rest of the spec is resolved. */
MUST_CHECK bool cases_resolve(struct spec *spec, const json_t *value, const struct node *node, struct error *err);
struct comparison cases_comparison(const struct spec *spec);

/* Below, `value` is the key's value with ${{ }} filled in. */

/* Adds the host's files that hold its expected output to `withheld`, as struct path_access has that. */
MUST_CHECK bool cases_withhold(const json_t *value, const struct path_access *paths, json_t *withheld,
                               struct error *err);
/* Fills a packer that has just been started, and finishes it. Only the largest input adds to the pack's footprint. */
MUST_CHECK bool cases_pack(struct packer *packer, const json_t *value, const struct path_access *paths,
                           struct error *err);
/* Whether the cases are written out in the value, and not in a folder. */
bool cases_are_listed(const json_t *value);
