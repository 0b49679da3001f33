/* Runs the docker command, and turns its failures into errors with a remedy. */
#pragma once

#include "jobs/base/clock.h"
#include "jobs/base/process.h"

#define DOCKER_TIMEOUT_MS MINUTE_MS

/* Adds the path of the docker command to an empty `argv`. */
MUST_CHECK bool docker_command(struct strings *argv, struct error *err);
/* Runs it with `arguments`, which end with NULL. `env` and `out` may be NULL. A failure's message has Docker's own
 * words, and is an ERROR_TRANSIENT when the daemon did not answer. */
MUST_CHECK bool docker_run(const struct strings *env, int64_t timeout_ms, struct buffer *out,
                           const char *const *arguments, struct error *err);
#define docker_ask(out, err, ...) \
    docker_run(NULL, DOCKER_TIMEOUT_MS, (out), (const char *const[]){__VA_ARGS__, NULL}, (err))
/* Sets the error for what a failed command said, with the remedy where one is known. Always false. */
bool docker_explain(const char *said, struct error *err);
/* Whether Docker or Podman said that the image or the volume is not there. */
bool docker_said_missing(const char *said);

/* Appends the variables that choose the daemon, as fields (frame.h). */
void docker_endpoint(struct buffer *endpoint);
/* Removes a container, running or not, from the daemon that `endpoint` chooses. A missing one is no error. */
MUST_CHECK bool docker_remove_container(const struct buffer *endpoint, const char *name, struct error *err);
