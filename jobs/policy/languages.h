/* How a script in each language is packed, compiled and run: languages.yaml, and a policy's own `languages`. */
#pragma once

#include "jobs/policy/policy.h"
#include "jobs/yaml/schema.h"

/* The form of both tables. */
extern const struct shape languages_shape;
/* A manifest's `language`. Which names will do depends on the policy, so this takes any. */
extern const struct shape language_name_shape;

/* Owns its members; starts as {0}. */
struct language {
    char *file;             /* where the script is packed, below /workspace */
    struct strings compile; /* empty for none */
    struct strings run;
};

/* The language of that name. With no name the script's #! line decides, and without that it is Python. An
 * ERROR_INVALID if the policy has no such language, or does not let it run. */
MUST_CHECK bool language_choose(const struct policy *policy, const char *name, const char *script, struct language *out,
                                struct error *err);
void language_cleanup(struct language *language);
