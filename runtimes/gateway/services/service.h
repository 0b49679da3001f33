/* An API that the policy defines, with its credentials read in. */
#pragma once

#include "jobs/base/json.h"
#include "jobs/policy/network_rules.h"
#include "jobs/policy/service_rules.h"

struct service {
    const char *name;
    struct url url;
    struct strings names; /* of the headers that the gateway sets */
    struct strings values;
    struct strings secrets; /* for scrub() */
    bool has_credential;
    const json_t *allow;  /* patterns for its calls, or NULL for all */
    struct rate rate;     /* of 0 calls when there is none */
    const json_t *usage;  /* where its replies state their tokens, or NULL */
    const json_t *models; /* patterns for those that it may run, or NULL for all */
    const json_t *prices; /* or NULL */
    bool record;
    const char *links_from; /* for a package index, as in links.h; else NULL */
    char *links_to;
};

/* Reads one line from {"env": NAME} or {"file": PATH}. No error quotes it. */
MUST_CHECK bool credential_read(const json_t *source, struct buffer *out, struct error *err);

/* `definition` is the policy's, or NULL, and must outlive the service. No error quotes a credential. */
struct service *service_load(const char *name, const json_t *definition, struct error *err);
void service_free(struct service *service);
DEFINE_OWNED(service, struct service, service_free)

/* True if a server could find ".." in this path, which starts with a slash. */
bool request_path_climbs(const char *target);
/* The path at the API for a job's request target, which the caller frees. An ERROR_INVALID if a server could take it
 * for a path outside the service's own. */
char *service_path(const struct service *service, const char *target, struct error *err);
/* The operator wrote the URL, so it may be anywhere; but no credential crosses the internet without TLS. */
bool service_may_be_at(const struct service *service, const struct address *address);
/* True for a header of the job's that must not reach the API. */
bool service_withholds(const struct service *service, const char *header_name);
