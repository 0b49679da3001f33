/* The keys of a manifest. */
#pragma once

#include "jobs/yaml/schema.h"

extern const struct shape manifest_shape;

/* These two hold for a value once ${{ }} is filled in, so the table cannot apply them. */
text_check_fn job_name_check, image_name_check;
