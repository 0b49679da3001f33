/* Tells whether the files that a job's image shows have changed between two runs. */
#pragma once

#include "jobs/policy/policy.h"

/* Returns an object with a member for each part of the image. Its key describes the part, and its value changes when
 * the part does. `digest` is the image's, or NULL for the host image. For the host image, the stamps cover the
 * installed packages and the top `files_max` files of each folder in the policy. Sets *partial if a folder may have
 * more. */
json_t *image_stamps(const char *name, const char *digest, const struct policy *policy, size_t files_max,
                     bool *partial);
