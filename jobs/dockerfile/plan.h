/* Turns a Dockerfile into steps, which run one after another. Each step leaves a layer.
 *
 * A step is a JSON object:
 *
 *     action        run, copy, mkdir (for a last WORKDIR), or export (packs files for the `COPY --from` that follows)
 *     step, line    the instruction, for people
 *     image         the base image, and
 *     layers        what lies over it: `steps`, by their index, and `settings`, as settings.h has them
 *     command       of run. With `script`, that text is a program to run instead
 *     caches        of run: folders that stay out of the layer
 *     offline       of run
 *     sources       of copy and export: patterns, with their variables filled in. `unpacks` is set for ADD
 *     from          of copy: the files come from the step before
 *     documents     of copy: here-documents, each with `name`, `text` and `expands`
 *     destination, chown, chmod    of copy, as written
 *
 * A stage is built when another first needs it, so one that the target does not need is only checked. */
#pragma once

#include "jobs/base/json.h"
#include "jobs/dockerfile/reader.h"

enum { BUILD_STEPS_MAX = 200 };

/* Gives an object with `steps`, and the result's `image` and `layers`. `target` names a stage, or is NULL for the last.
 * `args` is a list of NAME=value. */
MUST_CHECK json_t *dockerfile_plan(const struct dockerfile *file, const char *target, const struct strings *args,
                                   struct error *err);
