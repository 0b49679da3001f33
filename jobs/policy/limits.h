/* What one job may use. */
#pragma once

#include "jobs/base/units.h"
#include "jobs/yaml/schema.h"

struct limits {
    int64_t timeout_ms;
    int64_t memory_bytes;
    int64_t cpu_millis; /* 1000 is one CPU */
    int64_t pids;
    int64_t disk_bytes;
    int64_t stdout_bytes;
    int64_t stderr_bytes;
    int64_t artifacts_bytes;
    int64_t grace_ms;    /* between SIGTERM and the kill; 0 for no SIGTERM */
    int64_t stack_bytes; /* 0 leaves the runtime's own */
};

/* The keys of a manifest's `limits`, and of a policy's `limits` and `max`. */
extern const struct shape limits_shape;

/* What a sandbox needs before it holds any file. */
#define MEMORY_LEAST_BYTES (32 * MIB)
/* Few jobs fill their disk. So a `disk` up to this size keeps its files in memory, and no extra memory is reserved for
 * them. */
#define SMALL_DISK_BYTES (64 * MIB)

/* Sets the limits that a value of limits_shape gives, and leaves the others. */
void limits_apply(struct limits *limits, const json_t *given);
/* Lowers each limit to its maximum. */
void limits_clamp(struct limits *limits, const struct limits *max);
/* Refuses the first of the `given` limits that is above the policy's maximum, at its place in `node`. */
MUST_CHECK bool limits_check(const json_t *given, const struct node *node, const struct limits *max, const char *policy,
                             struct error *err);

/* Which limits the manifest itself set. */
struct chosen_limits {
    bool memory;
    bool disk;
};

/* If the manifest set no memory limit, raises the limit so that it holds the pack and the disk. It does so even with
 * `files_on_disk`, because an old build of the runtime may keep files in memory. Without `files_on_disk`, a limit that
 * is too small is refused, and the error names a value that is enough. */
MUST_CHECK bool limits_fit_memory(struct limits *limits, struct chosen_limits chosen, int64_t footprint_bytes,
                                  bool files_on_disk, const struct limits *max, const char *policy, struct error *err);

/* As a value of limits_shape. */
json_t *limits_to_settings(const struct limits *limits);
/* A spec's stored form, whose keys carry their units. */
json_t *limits_to_json(const struct limits *limits);
struct limits limits_from_json(const json_t *json);
