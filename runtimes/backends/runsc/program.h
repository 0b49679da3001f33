/* Where runsc is, how it is called, and what it leaves behind. */
#pragma once

#include "jobs/base/error.h"
#include "jobs/policy/config.h"

/* With no folder to read, gVisor's process needs no access to the host's files: it runs as nobody, with no capability.
 */
#define RUNSC_WITHOUT_GOFER "--directfs=false"

/* The path that SANDBATCH_RUNSC names, or else the usual one. The caller frees it. */
char *runsc_find(struct error *err);
/* Starts a command line with the program and the flags that every subcommand needs, for the sandbox in `folder`. */
MUST_CHECK bool runsc_begin_command(const struct config *config, const char *folder, struct strings *argv,
                                    struct error *err);
/* Runs it to ask. `checkpoint --compression` came late in 2023. */
bool runsc_lacks_compression_flag(const char *program);
/* Whether this build has helper programs, as those from July 2026 on do, and their folder is not beside it. */
bool runsc_lacks_sidecars(const char *program);
/* Once the sandbox is gone: undoes what removing its folder would not. */
void runsc_remove_traces(const char *folder, const char *name);
