/* Sizes, durations and counts as people write them. Parse failures are ERROR_INVALID and show a good form. */
#pragma once

#include "jobs/base/error.h"

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* The memory that a file of this size takes in a sandbox: its size, rounded up to whole 4K pages. */
static inline int64_t size_in_whole_pages(int64_t bytes)
{
    return (bytes + 4 * KIB - 1) / (4 * KIB) * (4 * KIB);
}

/* Accepts 4096, 512m, 512M, 512MB, 512MiB, 512Mi and 1.5G. Every unit is a power of 1024. */
MUST_CHECK bool size_parse(const char *text, int64_t *bytes, struct error *err);
/* 90 (seconds), 90s, 1m30s, 500ms, 1.5h, 30d, 2w. */
MUST_CHECK bool duration_parse(const char *text, int64_t *ms, struct error *err);
/* Accepts 2, 0.5 and 500m, and gives thousandths of a CPU. */
MUST_CHECK bool cpus_parse(const char *text, int64_t *millis, struct error *err);
/* A decimal whole number from `least` to `most`. */
MUST_CHECK bool integer_parse(const char *text, int64_t least, int64_t most, int64_t *value, struct error *err);

struct unit_text {
    char text[48];
};

/* Such as 512M or 1.5G. It rounds up to a tenth, so a message can suggest the result as a limit that is enough. */
struct unit_text size_text(int64_t bytes);
/* 500ms, 1.5s or 1h30m: exact. */
struct unit_text duration_text(int64_t ms);
