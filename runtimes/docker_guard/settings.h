/* What the operator lets through one docker-guard. Read-only while it runs. */
#pragma once

#include "jobs/base/buffer.h"

/* Marks the containers and volumes that a guard made. Its value is the guard's name. */
#define GUARD_LABEL "sandbatch.guard"
/* A client's images and volumes get the guard's name in front of theirs. sandbatch names both after their content, so
 * a client could otherwise plant its own under a name that another sandbatch on this daemon would trust. */
#define GUARD_IMAGE_PREFIX "sandbatch-guard/%s/"
#define GUARD_VOLUME_PREFIX "sandbatch-guard_%s_"

struct guard_settings {
    const char *name;            /* lower-case letters, digits and dashes */
    const char *daemon_path;     /* the daemon's Unix socket */
    const char *oci_runtime;     /* the one that every container gets; NULL for the daemon's default or runsc */
    const char *default_runtime; /* the daemon's */
    struct strings mounts;       /* host paths that may be bound, read-only */
    void (*log)(const char *line);
};
