/* From a manifest's checked settings to a spec: defaults filled in, and every choice checked against the policy. */
#pragma once

#include "jobs/manifest/submission.h"

/* The policy that a manifest runs under, if the envelope lets it choose that one. The name is borrowed. */
const char *policy_choose(const struct envelope *envelope, const json_t *settings, const struct node *node,
                          struct error *err);

/* Adds a finding if the value of the flag --KEY overrules another value that the manifest's `settings` give that key.
 */
void note_if_overruled(const char *key, const char *flag, const json_t *settings, struct findings *findings);

/* ${{ }} stays in the result, and memory is not yet fitted to the pack. What the envelope overruled goes to
 * `findings`. */
struct spec *spec_resolve(const struct envelope *envelope, const struct request *request, const struct policy *policy,
                          const json_t *settings, const struct node *node, struct findings *findings,
                          struct error *err);
/* A spec's `inputs`: a manifest's, and then each `from` in its `code`. */
json_t *inputs_describe(const json_t *inputs, const json_t *code);

/* Refuses a token's job on a runtime without gVisor, unless the operator has pinned it or listed it in the policy. */
MUST_CHECK bool runtime_check_permitted(const struct envelope *envelope, const struct policy *policy,
                                        const char *runtime, struct error *err);
