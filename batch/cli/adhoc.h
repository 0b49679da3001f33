/* A job described by flags instead of a manifest, for `exec` and `sandbox`. */
#pragma once

#include "batch/command/command.h"

/* Rows for a command's table of flags: what a sandbox is made of, and what one command in it can vary. */
// clang-format off
#define ADHOC_SANDBOX_FLAGS \
    {"memory", 'm', "SIZE", "memory limit, such as 512M"}, \
    {"cpus", 0, "N", "CPU limit, such as 0.5"}, \
    {"pids", 0, "N", "limit on processes and threads"}, \
    {"disk", 0, "SIZE", "how much may be written in each writable folder, such as 1G"}, \
    {"trace", 0, NULL, "record the programs that start, and the files and hosts that they open"}, \
    {"user", 'u', "NAME", "`root` runs as uid 0 and may write everywhere; the changes are discarded"}, \
    {"workdir", 'w', "PATH", "the folder that gets the code, and where the command starts (default: /workspace)"}, \
    {"input", 0, "PATH", "copy a file or folder into in/, and sanitise its text; may be repeated"}, \
    {"code", 0, "PATH", "copy a file or folder into /workspace as it is; may be repeated"}, \
    {"apt", 0, "PACKAGE", "a Debian package or .deb file to install once; may be repeated"}, \
    {"pip", 0, "PACKAGE", "a Python package or requirements file to install once; may be repeated"}, \
    {"npm", 0, "PACKAGE", "a Node package or package.json to install once; may be repeated"}, \
    {"network", 0, "HOST", "a host that may be reached, or none or full; may be repeated"}, \
    {"service", 0, "NAME", "a service of the policy that may be used; may be repeated"}
#define ADHOC_COMMAND_FLAGS \
    {"name", 0, "NAME", "the job's name in the results"}, \
    {"timeout", 't', "DURATION", "time limit, such as 90s"}, \
    {"env", 'e', "NAME=VALUE", "set a variable; may be repeated"}, \
    {"label", 'l', "NAME=VALUE", "attach a label; may be repeated"}
#define ADHOC_STDIN_FLAG {"interactive", 'i', NULL, "read stdin to its end, and pass it to the command"}
// clang-format on

struct adhoc {
    json_t *manifest;
    struct attachment *attachments;
    size_t attachment_count;
    const char *folder; /* for the request */
};

/* Reads whichever of those flags were given. `command` ends with NULL, or is NULL. */
MUST_CHECK bool adhoc_read(struct invocation *call, char *const *command, struct adhoc *out, struct error *err);
void adhoc_cleanup(struct adhoc *job);
