/* What is valid in a manifest, but is seldom what its writer meant. Each becomes a finding whose action is `warned`. */
#pragma once

#include "jobs/manifest/manifest.h"

/* For a manifest that has been resolved. */
void manifest_warnings_find(struct manifest *manifest, const struct path_access *paths);
/* Drops those warnings, which quote the manifest, when a guardrail has blocked what it holds. */
void manifest_warnings_withdraw(struct findings *findings);
/* Whether a word looks like the name of a source file, such as main.py. */
bool is_program_file(const char *word);
/* Warns of a shell script that was saved on Windows. `path` is where it is packed, and `command` the job's. */
void manifest_warnings_check_script(int fd, const char *path, const struct strings *command, struct findings *findings);
/* The finding's source is the node's place in the manifest. */
void manifest_warn(struct findings *findings, const struct node *node, const char *format, ...) PRINTF_LIKE(3, 4);
