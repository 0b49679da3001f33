/* The command line of a sandbox's container. Each restriction is recorded in `enforced` where its flag is added. */
#pragma once

#include "runtimes/backends/docker/image_upload.h"
#include "runtimes/sandbox/machine.h"

/* Fails where the daemon cannot give the sandbox its image or hold its limits. */
MUST_CHECK bool container_check_possible(const struct sandbox *box, const struct daemon *daemon, struct error *err);
/* After container_check_possible: adds `run` and all that follows it, and sets the guest's duties. */
void container_arguments(struct sandbox *box, const struct daemon *daemon, const struct uploads *uploads,
                         const struct machine *machine, struct strings *argv);
/* The container's id, or NULL if none was created. The caller frees it. */
char *container_id(const struct sandbox *box);
/* After a container has ended: undoes container_arguments, so that the sandbox can have another. */
void container_reset(struct sandbox *box);
