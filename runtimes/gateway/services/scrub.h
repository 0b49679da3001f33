/* Overwrites credentials with asterisks in what an API sends back. Sizes stay as they are. */
#pragma once

#include "jobs/base/buffer.h"

/* Adds the forms in which a credential may be echoed: without its scheme, in base64 or hex, and decoded. */
void scrub_learn(struct strings *secrets, const char *credential);
/* Also finds a secret whose punctuation is escaped for JSON, a URL or HTML. */
void scrub(const struct strings *secrets, char *data, size_t size);
/* For a stream: how many bytes at the end must wait for the next piece, because a secret could continue there. None
 * after a line end, so server-sent events are never delayed. It does not compare the bytes with the secrets: the
 * delay would tell a job that it had guessed their beginning. */
size_t scrub_undecided(const struct strings *secrets, const char *data, size_t size);
