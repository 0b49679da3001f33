/* The operator's policy, resolved: `extends` is applied and its seccomp profile and rule files are read in, so that a
 * stored policy outlives them. It holds where each header's value comes from, never the value. */
#pragma once

#include "jobs/base/error.h"
#include "jobs/base/json.h"
#include "jobs/policy/limits.h"
#include "jobs/policy/network_rules.h"
#include "jobs/policy/runtime.h"
#include "jobs/policy/user.h"

/* Where a job may have `user: root`. */
enum root_rule { ROOT_NOWHERE, ROOT_ON_OWN_KERNEL, ROOT_ANYWHERE };

enum network_mode { NETWORK_NONE, NETWORK_ALLOW, NETWORK_FULL };

/* Everything is read-only once loaded, and may be shared between threads. */
struct policy {
    json_t *json; /* the whole resolved policy, in the keys of a policy file; strings below point into it */
    char *text;   /* the same as compact JSON: what the store keeps */
    const char *name;
    struct limits defaults;
    struct limits max;
    enum root_rule root;
    bool executable_workspace;
    bool ip_sockets;         /* without network or services too, for loopback */
    const json_t *seccomp;   /* Docker's format; NULL for the built-in allow-list */
    const char *oci_runtime; /* Docker's --runtime; NULL for the daemon's default */
    struct strings images;   /* patterns for what may be pulled */
    bool snapshots;
    bool trace;                      /* required of every job */
    struct strings runtimes;         /* those that a job may use; the first is the default */
    struct strings network_allow;    /* the ceiling for a manifest's host patterns */
    struct strings fetch_allow;      /* hosts for url inputs */
    struct strings credential_files; /* of its services, which no pack may hold */
    bool network_full;
    bool binary_inputs;
    const json_t *guardrails; /* settings for jobs/guardrails/guardrails.h */
    const char *ca_file;      /* absolute; certificates that the gateway trusts; NULL for the host's */
};

/* The keys of a policy file. */
extern const struct shape policy_shape;

/* A built-in policy, or HOME/policies/NAME.yaml. */
struct policy *policy_load(const char *home, const char *name, struct error *err);
/* Reads back `text`. */
struct policy *policy_restore(const char *text, struct error *err);
/* A copy of `json` that includes the header values which the policy's file gives as text, read from that file now. It
 * covers the services in `services`, or all if that is NULL. The result may hold secrets, so never store it. An
 * ERROR_INVALID if the file no longer has one of the services. */
json_t *policy_with_headers(const char *home, const struct policy *policy, const struct strings *services,
                            struct error *err);
/* Adds the names of all policies to `out`. */
MUST_CHECK bool policy_names(const char *home, struct strings *out, struct error *err);
bool policy_is_built_in(const char *name);
/* Whether a manifest may name the policy by itself. `config` is config.yaml. */
bool policy_is_allowed(const json_t *config, const char *name);
/* Whether "images" or "runtimes" comes from a policy that the operator wrote, and not from a built-in one. */
bool policy_operator_set(const struct policy *policy, const char *key);
/* Fails with CODE_NOT_PERMITTED unless `fetch.allow` has the URL's host. */
MUST_CHECK bool policy_check_fetch(const struct policy *policy, const struct url *url, struct error *err);
/* Whether a job with that access is held for approval. */
bool policy_wants_approval(const struct policy *policy, bool network, bool services, bool fetch);
void policy_free(struct policy *policy);
DEFINE_OWNED(policy, struct policy, policy_free)
