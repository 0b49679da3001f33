/* Tells whether the files that a job's image shows have changed between two runs. */
#pragma once

#include "jobs/policy/policy.h"

/* From what to call each part of the image, to a text that changes when it does. `digest` is the image's, or NULL for
 * the host image. That has none, so its package list and the top `files_max` files of each of the policy's folders
 * stand for it. Sets *partial if a folder may have more. */
json_t *image_stamps(const char *name, const char *digest, const struct policy *policy, size_t files_max,
                     bool *partial);
