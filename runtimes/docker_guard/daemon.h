/* The requests that the guard itself sends to the Docker daemon. It knows its own containers and volumes by a label, so
 * it still knows them after a restart. */
#pragma once

#include "runtimes/docker_guard/calls.h"

/* A new blocking connection, or -1. */
int daemon_connect(const struct guard_settings *settings, struct error *err);
/* The name of the daemon's default OCI runtime, which the caller frees. */
char *daemon_default_runtime(const struct guard_settings *settings, struct error *err);

/* Checks that the call's container or volume is the guard's; a refusal is an ERROR_INVALID. A container's name is
 * replaced by its full id, which cannot come to mean another. Sets *missing when there is no such thing. */
MUST_CHECK bool daemon_check_subject(const struct guard_settings *settings, struct allowed_call *allowed, bool *missing,
                                     struct error *err);
/* Makes a volume if need be, and checks that it is the guard's. The daemon would make it too, but without the label. */
MUST_CHECK bool daemon_claim_volume(const struct guard_settings *settings, const char *name, struct error *err);
