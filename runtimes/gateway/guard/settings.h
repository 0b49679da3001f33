/* What the operator lets through one docker-guard. Read-only while it runs. */
#pragma once

#include "jobs/base/buffer.h"

/* Marks the containers and volumes that a guard made. Its value is the guard's name. */
#define GUARD_LABEL "sandbatch.guard"

struct guard_settings {
    const char *name;
    const char *daemon_path; /* the daemon's Unix socket */
    const char *oci_runtime; /* the one that every container must use; NULL for the daemon's default or runsc */
    struct strings mounts;   /* host paths that may be bound, read-only */
    struct strings pulls;    /* patterns for images that may be pulled */
    void (*log)(const char *line);
};
