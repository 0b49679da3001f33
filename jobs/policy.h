/* The operator's policy, resolved: `extends` is applied and the files that it names are read in, so that a
 * stored policy needs nothing else. It holds where a credential comes from, never the credential. */
#pragma once

#include "jobs/base/error.h"
#include "jobs/base/json.h"
#include "jobs/limits.h"

enum network_mode { NETWORK_NONE, NETWORK_ALLOW, NETWORK_FULL };

/* Everything is read-only once loaded, and may be shared between threads. */
struct policy {
    json_t *json; /* the whole resolved policy, in the keys of a policy file; strings below point into it */
    char *text;   /* the same as compact JSON: what the store keeps */
    const char *name;
    struct limits defaults;
    struct limits max;
    bool executable_workspace;
    bool ip_sockets;         /* without network or services too, for loopback */
    const json_t *seccomp;   /* Docker's format; NULL for the built-in allow-list */
    const char *oci_runtime; /* Docker's --runtime; NULL for the daemon's default */
    struct strings images;   /* patterns for what may be pulled */
    bool snapshots;
};

/* A built-in policy, or HOME/policies/NAME.yaml. */
struct policy *policy_load(const char *home, const char *name, struct error *err);
/* Reads back `text`. */
struct policy *policy_restore(const char *text, struct error *err);
/* Adds the names of all policies to `out`. */
bool policy_names(const char *home, struct strings *out, struct error *err);
void policy_free(struct policy *policy);
DEFINE_OWNED(policy, struct policy, policy_free)
