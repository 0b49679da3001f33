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
/* A disk up to this size is a ceiling that few jobs reach, so its files stay in memory, and none is set aside. */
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

/* Grows an unchosen memory limit to hold the pack and the disk: even with `files_on_disk`, which an old build of that
 * runtime may lack. Without it, a limit that cannot hold them is refused, with the value that would do. */
MUST_CHECK bool limits_fit_memory(struct limits *limits, struct chosen_limits chosen, int64_t footprint_bytes,
                                  bool files_on_disk, const struct limits *max, const char *policy, struct error *err);

/* As a value of limits_shape. */
json_t *limits_to_settings(const struct limits *limits);
/* A spec's stored form, whose keys carry their units. */
json_t *limits_to_json(const struct limits *limits);
struct limits limits_from_json(const json_t *json);
