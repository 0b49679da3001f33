/* Checks a manifest's `network` and `services` against its policy. */
#pragma once

#include "jobs/manifest/spec.h"

/* Fills in the spec's network, services and need for approval. `fetches` says that it has url inputs. */
MUST_CHECK bool access_resolve(struct spec *spec, const struct spec *opened, const json_t *settings,
                               const struct node *node, const struct policy *policy, bool fetches, struct error *err);
