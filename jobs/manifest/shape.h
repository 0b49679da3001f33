/* The keys of a manifest. */
#pragma once

#include "jobs/yaml/schema.h"

extern const struct shape manifest_shape;

/* These check a name after ${{ }} has been filled in, which is too late for the table. */
text_check_fn job_name_check, image_name_check;
