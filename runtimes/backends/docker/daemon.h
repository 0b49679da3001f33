/* The Docker daemon's runtimes and abilities, from `docker info`. That call is slow, so it is cached for 10 minutes. */
#pragma once

#include "jobs/policy/config.h"

/* KERNEL_UNKNOWN: the daemon does not say, and only a container can tell. See daemon_set_kernel. */
enum kernel { KERNEL_SHARED, KERNEL_GVISOR, KERNEL_VIRTUAL, KERNEL_UNKNOWN };

struct daemon {
    char *folder;          /* for its cache files; see daemon_folder */
    json_t *info;          /* `docker info` */
    const char *runtime;   /* the OCI runtime to use; borrowed */
    enum kernel kernel;    /* what that runtime gives a container */
    bool podman;           /* Podman answers to the docker command */
    bool local;            /* it runs on this machine, so that its files and cgroups are the ones that we see */
    int64_t clock_lead_ms; /* its clock is at most this far ahead of ours */
    char *limits_problem;  /* why it cannot enforce every limit with that runtime; NULL if it can */
};

/* `oci_runtime` is NULL for the daemon's default. One that is neither registered nor the name of a containerd
 * shim is refused. */
MUST_CHECK bool daemon_inspect(const struct config *config, const char *oci_runtime, struct daemon *out,
                               struct error *err);
/* Sets and caches `kernel` from `seen`, which the guest printed in a container of that runtime. */
MUST_CHECK bool daemon_set_kernel(struct daemon *daemon, const char *seen, struct error *err);
/* Makes the next daemon_inspect ask again. */
void daemon_drop_cache(const struct daemon *daemon);
/* Whether it has a security option, such as "apparmor" or "rootless". */
bool daemon_has(const struct daemon *daemon, const char *option);
void daemon_cleanup(struct daemon *daemon);

/* A folder below the home for the daemon that the environment chooses. It may not exist. The caller frees it. */
char *daemon_folder(const struct config *config);
