/* Runs doctor's jobs by the ordinary path, but in a home of their own, HOME/doctor, which shares only the images and
 * the settings. So they never show in the user's results, fire on_finish, or wait behind a running worker's queue. */
#pragma once

#include "batch/client/client.h"

struct scratch_home {
    struct config config;
    struct client client;
    const char *image; /* or NULL */
    int lock_fd;
    int signal_fd;
    int signal; /* the one that interrupted it, or 0 */
};

#define SCRATCH_HOME_CLOSED            \
    {                                  \
        .lock_fd = -1, .signal_fd = -1 \
    }

/* Waits for any other doctor of this home, and sweeps what a dead one left. `users`, the user's envelope, must outlive
 * it. */
MUST_CHECK bool scratch_home_open(struct scratch_home *scratch, const struct envelope *users, struct error *err);
/* Later jobs get this policy's seccomp profile and image patterns, with IP sockets. `oci_runtime` may be NULL. */
MUST_CHECK bool scratch_home_use_policy(struct scratch_home *scratch, const struct policy *policy,
                                        const char *oci_runtime, struct error *err);
/* Runs an array of manifests, each with the probe as ./probe. Gives an array of their records, with details. */
json_t *scratch_home_run(struct scratch_home *scratch, const char *runtime, const json_t *manifests, struct error *err);
/* Removes the home, unless a sandbox could not be destroyed. */
void scratch_home_cleanup(struct scratch_home *scratch);
