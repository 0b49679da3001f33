/* Guesses from a failed job's output which sandbox restriction it ran into, by the table in hints.yaml. A job can print
 * anything, so a hint never decides a status or a reason code. Safe from several threads. */
#pragma once

#include "jobs/base/buffer.h"

/* What an entry may depend on, and what its text may name. */
struct circumstances {
    bool no_ip_sockets;
    bool no_network;
    bool no_executable_files;
    bool built_in_seccomp;
    bool root;
    const char *policy;
    const char *image;
    int64_t pids;
    const char *only_cause; /* to pass over the other entries; or NULL */
};

/* Appends the hint, and gives its cause, which is static. NULL if the end of the output shows no known sign. */
const char *hint_find(const struct buffer *output, const struct circumstances *job, struct buffer *hint);
