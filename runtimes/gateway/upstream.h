/* A company's HTTP proxy, from config.yaml, through which the gateway reaches everything else. */
#pragma once

#include "jobs/base/json.h"
#include "jobs/policy/network_rules.h"

/* Starts as {0}, which is no proxy. */
struct upstream {
    char *url;
    char *user; /* both or neither */
    char *password;
    struct strings no_proxy; /* host patterns */
    struct strings secrets;  /* for scrub() */
};

/* `settings` is config.yaml's upstream_proxy, or NULL. It reads the credential, which no error quotes. */
MUST_CHECK bool upstream_load(const json_t *settings, struct upstream *out, struct error *err);
bool upstream_serves(const struct upstream *upstream, const struct endpoint *endpoint);
void upstream_cleanup(struct upstream *upstream);
