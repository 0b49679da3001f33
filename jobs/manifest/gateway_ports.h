/* The loopback ports at which a job finds its gateway. They follow from the spec alone, so a manifest can name them. */
#pragma once

#include "jobs/manifest/spec.h"

/* By its number, what each port is for: {"forward": "host:port"}, {"proxy": true} or {"service": name}. */
json_t *gateway_ports_plan(const struct spec *spec);
/* Replaces each ${{ services.NAME }} in the spec's env and command with that service's URL. `node` is the manifest. */
MUST_CHECK bool gateway_ports_fill(struct spec *spec, const struct node *node, struct error *err);
