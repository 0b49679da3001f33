/* The digest that is stored with an attempt's stdout and stderr. */
#pragma once

#include "jobs/base/blob.h"

struct digest output_digest(const struct buffer *out, const struct buffer *errors);
