/* Fits untrusted bytes into a model's context. */
#pragma once

#include "jobs/base/json.h"

/* What one answer shows of a job's output and result together, or of one file or table. */
enum { OUTPUT_BYTES_MAX = 10000 };

struct cut {
    size_t offset;
    size_t size; /* 0 when everything fits */
};

/* The part to cut from the middle so that `room` bytes remain. The cut splits no character. */
struct cut excerpt_cut(const char *data, size_t size, size_t room);
/* Valid text: the head, a line that says what is cut and `how` to read it, and the tail. */
json_t *excerpt_make(const char *data, size_t size, size_t room, const char *how);
