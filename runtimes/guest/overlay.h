/* Gives a job with `user: root` or a `workdir` its files, in the same way on every runtime.
 *
 * The runtime starts such a guest as the sandbox's root with CAP_SYS_ADMIN, on the image's read-only root. The guest
 * mounts an overlay file system whose upper layer is in the workspace's tmpfs. So every write counts toward that one
 * size, and is gone with the sandbox. It carries the runtime's other mounts over, and enters the new root. Then it
 * gives up CAP_SYS_ADMIN (privileges.h), before any job is known.
 *
 * A root job can write everywhere. Any other job gets a read-only root, and an overlay only at its workdir.
 *
 * The host's boot fields are `root`, `workdir`, each `host_folder` of the image, and each input as `identify`.
 * `makes_layer` is for layer.h. */
#pragma once

#include "runtimes/guest/guest.h"

/* Does nothing for a job with neither. *escapable says that chroot() could lead back to the runtime's root. */
bool overlay_enter(const struct guest *guest, bool *escapable, struct error *err);
