/* Files that the guest provides so that common programs behave well in a sandbox. The host points to them from the
 * job's environment. They are in /dev/shm because that is writable on every runtime, and no tool searches it. */
#pragma once

/* First on PYTHONPATH. See sitecustomize.py. */
#define DEFAULTS_FOLDER "/dev/shm/.sandbatch"
/* Git's system-wide settings: an identity to commit with, which any other setting overrides. */
#define DEFAULTS_GIT_CONFIG DEFAULTS_FOLDER "/gitconfig"
/* The room that they take, in pages of 4K. */
enum { DEFAULTS_BYTES = 16 * 1024 };

/* Writes all of them, or none if there is no room. Jobs run without them too. */
void defaults_write(void);
