/* Image names, read as Docker reads them: `python:3.12` is docker.io/library/python:3.12. */
#pragma once

#include "jobs/policy/policy.h"

/* REGISTRY/REPOSITORY:TAG or REGISTRY/REPOSITORY@sha256:HEX, which the caller frees. NULL, with an ERROR_INVALID,
 * for what is no image name. */
char *reference_full(const char *name, struct error *err);
/* A full name as people write it. The caller frees it. */
char *reference_short(const char *full);
/* True for "sha256:" and 64 hex digits. */
bool reference_is_digest(const char *text);
/* An ERROR_INVALID unless one of the policy's `images` patterns matches the full name. A pattern is completed as a
 * name is, and one without a tag matches every tag. A star never reaches from the registry into the repository. */
MUST_CHECK bool reference_may_be_pulled(const char *full, const struct policy *policy, struct error *err);
