#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "batch/command/command.h"
#include "jobs/base/environment.h"
#include "jobs/base/files.h"
#include "jobs/base/process.h"

#define UNIX_SCHEME "unix://"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

static const char *flag_or(const struct invocation *call, const char *name, const char *fallback)
{
    return flag_given(call, name) ? flag_text(call, name) : fallback;
}

static bool add_socket(struct strings *argv, const char *field, const char *address, struct error *err)
{
    const char *path = address + (starts_with(address, UNIX_SCHEME) ? strlen(UNIX_SCHEME) : 0);
    if (strstr(path, "://"))
        return error_invalid(err, "docker-guard works only with Unix sockets, not %s; give a path", address);
    strings_addf(argv, "%s=%s", field, path);
    return true;
}

static bool add_sockets(const struct invocation *call, struct strings *argv, struct error *err)
{
    if (!flag_given(call, "listen"))
        return error_invalid(err, "say where to listen, like --listen /run/sandbatch/docker.sock");
    const char *mode = flag_or(call, "mode", "660");
    if (!*mode || mode[strspn(mode, "01234567")] || strtol(mode, NULL, 8) > 0777)
        return error_invalid(err, "--mode takes octal permissions, like 660");
    strings_addf(argv, "mode=%ld", strtol(mode, NULL, 8));
    const char *usual = getenv_nonempty("DOCKER_HOST");
    return add_socket(argv, "listen", flag_text(call, "listen"), err) &&
           add_socket(argv, "daemon", flag_or(call, "daemon", usual ? usual : "/var/run/docker.sock"), err);
}

static bool add_permissions(const struct invocation *call, struct strings *argv, struct error *err)
{
    const char *name = flag_or(call, "name", "default");
    if (!*name || name[strspn(name, NAME_CHARACTERS)] || name[0] == '-' || ends_with(name, "-"))
        return error_invalid(err, "--name takes lower-case letters and digits, with dashes between them");
    strings_addf(argv, "name=%s", name);
    if (flag_given(call, "oci-runtime"))
        strings_addf(argv, "oci_runtime=%s", flag_text(call, "oci-runtime"));

    OWNED(strings) struct strings mounts = {0};
    flag_list(call, "allow-mount", &mounts);
    for (size_t i = 0; i < mounts.count; i++) {
        if (mounts.items[i][0] != '/' || !path_is_plain(mounts.items[i] + 1))
            return error_invalid(err, "--allow-mount takes an absolute path below / with no final slash, not \"%s\"",
                                 mounts.items[i]);
        strings_addf(argv, "mount=%s", mounts.items[i]);
    }
    return true;
}

static bool run(struct invocation *call, struct error *err)
{
    OWNED_MEMORY char *program = program_helper("sandbatch-docker-guard", err);
    if (!program)
        return false;
    OWNED(strings) struct strings argv = {0};
    strings_add(&argv, program);
    if (!add_sockets(call, &argv, err) || !add_permissions(call, &argv, err))
        return false;
    execv(program, argv.items);
    return error_errno(err, "starting %s", program);
}

static const struct flag flags[] = {
    {"listen", 0, "PATH", "the Unix socket to offer"},
    {"daemon", 0, "PATH", "the daemon's socket (default: DOCKER_HOST, or /var/run/docker.sock)"},
    {"mode", 0, "OCTAL", "the permissions of the offered socket (default: 660)"},
    {"name", 0, "NAME", "guards with different names cannot touch each other's containers (default: default)"},
    {"oci-runtime", 0, "NAME", "the runtime that every container must use, such as runsc"},
    {"allow-mount", 0, "PATH", "a host path that containers may mount read-only; may be repeated"},
    {0},
};

const struct command command_docker_guard = {
    .name = "docker-guard",
    .group = GROUP_OPERATE,
    .arguments = "",
    .summary = "Offer a Docker socket that can run only sandboxes",
    .description = "For a sandbatch that runs in a container: give it this socket, as DOCKER_HOST, in place of the "
                   "daemon's. Only the calls and fields that the docker runtime needs get through, and only for "
                   "containers, images and volumes that were made through the guard. Refusals are logged to stderr.",
    .homeless = true,
    .flags = flags,
    .run = run,
};
