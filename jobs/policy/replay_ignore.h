/* The parts of a request that a replay passes over, such as fresh ids: those in replay_ignore.yaml, and a service's. */
#pragma once

#include "jobs/yaml/schema.h"

extern const struct shape replay_ignore_shape;

struct replay_ignore;

/* `own` is a value of replay_ignore_shape, or NULL. */
struct replay_ignore *replay_ignore_new(const json_t *own);
void replay_ignore_free(struct replay_ignore *ignore);
DEFINE_OWNED(replay_ignore, struct replay_ignore, replay_ignore_free)

/* A request's body without those parts. One that is no JSON object or list becomes a string, which may hold any bytes.
 */
json_t *replay_ignore_apply(const struct replay_ignore *ignore, const struct buffer *body);
