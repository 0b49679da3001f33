#include "runtimes/backends/runsc/program.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/files.h"
#include "jobs/base/process.h"
#include "runtimes/backends/runsc/rootless.h"

char *runsc_find(struct error *err)
{
    const char *named = getenv("SANDBATCH_RUNSC");
    bool is_named = named && *named;
    char *path = program_find(is_named ? named : "runsc");
    if (!path && is_named)
        error_set(err, "SANDBATCH_RUNSC names %s, which is not a program; correct it or unset it", named);
    else if (!path)
        error_set(err, "runsc (gVisor) is not installed; install it with `apt-get install runsc` or from "
                       "https://gvisor.dev/docs/user_guide/install/, or name it in SANDBATCH_RUNSC");
    return path;
}

bool runsc_begin_command(const struct config *config, const char *folder, struct strings *argv, struct error *err)
{
    OWNED_MEMORY char *runsc = runsc_find(err);
    if (!runsc)
        return false;
    strings_add(argv, runsc);
    /* A state folder of its own: runsc takes an id as a prefix, and nothing is shared or left locked. */
    strings_addf(argv, "--root=%s", folder);
    /* The root is read-only, so an overlay would only cost time. */
    strings_add_all(argv, "--network=none", "--overlay2=none", "--ignore-cgroups");
    if (rootless_is_needed())
        strings_add(argv, "--rootless");
    const char *platform = json_text_at(json_object_get(config->json, "runsc"), "platform");
    if (platform)
        strings_addf(argv, "--platform=%s", platform);
    return true;
}

bool runsc_lacks_compression_flag(const char *program)
{
    OWNED(strings) struct strings argv = {0};
    OWNED(process_result) struct process_result help = {0};
    strings_add_all(&argv, program, "checkpoint", "-help");
    if (!process_run(&argv, NULL, NULL, MINUTE_MS, &help, IGNORED_ERROR))
        return false;
    buffer_add(&help.out, buffer_text(&help.err));
    return strstr(help.out.data, "-image-path") && !strstr(help.out.data, "-compression");
}

bool runsc_lacks_sidecars(const char *program)
{
    OWNED_MEMORY char *real = realpath(program, NULL);
    OWNED_MEMORY char *folder = real ? xasprintf("%.*sgvisor-bin", (int)(basename(real) - real), real) : NULL;
    if (!folder || file_exists(folder))
        return false;
    OWNED(strings) struct strings argv = {0};
    OWNED(process_result) struct process_result flags = {0};
    strings_add_all(&argv, program, "flags");
    if (!process_run(&argv, NULL, NULL, MINUTE_MS, &flags, IGNORED_ERROR))
        return false;
    return strstr(buffer_text(&flags.out), "-sidecar-") || strstr(buffer_text(&flags.err), "-sidecar-");
}

void runsc_remove_traces(const char *folder, const char *name)
{
    /* Newer builds pin a network namespace in their state folder. And where that folder's path is too long for a
     * socket, they put their control socket in one of these. */
    static const char *const socket_folders[] = {"/var/run", "/run", "/tmp"};
    OWNED_MEMORY char *pinned = path_join(folder, "null-netns");
    umount2(pinned, MNT_DETACH | UMOUNT_NOFOLLOW);
    for (size_t i = 0; i < COUNT_OF(socket_folders); i++) {
        OWNED_MEMORY char *socket = xasprintf("%s/runsc-%s.sock", socket_folders[i], name);
        unlink(socket);
    }
}
