/* The JSON that creates a container.
 *
 * docker_fields.json lists every field that may appear, spelled exactly: the daemon would also take "privileged" for
 * "Privileged". null is always allowed. A field's rule is
 *   "string", "number", "boolean"   any value of that type
 *   "unset"                         false, 0, "", [] or {}
 *   "null"                          nothing else: an empty MaskedPaths unmasks everything
 *   [VALUE...]                      one of these
 *   {"[]": RULE}, {"*": RULE}       a list, or a map with any keys
 *   {NAME: RULE...}                 an object with no other fields */
#pragma once

#include "jobs/base/error.h"
#include "jobs/base/json.h"
#include "runtimes/docker_guard/settings.h"

/* Checks a body, and gives it back as the daemon is to get it; a refusal is an ERROR_INVALID. The volumes that it
 * mounts are added to `volumes`, since only the daemon knows whose they are. */
json_t *guard_container_body(const struct guard_settings *settings, const struct buffer *text, struct strings *volumes,
                             struct error *err);
/* True for what can name a container or a volume. */
bool guard_is_name(const char *text);
/* True for NAME or NAME:TAG. */
bool guard_is_image(const char *text);
