#include "runtimes/backends/docker/client.h"

#include <string.h>
#include <unistd.h>

#define ENDPOINT_PREFIX "DOCKER_"
#define UNREACHABLE "the Docker daemon does not answer; start it, or correct DOCKER_HOST"

/* The first whose sign is in Docker's message counts. */
static const struct {
    const char *sign;
    enum error_kind kind;
    const char *meaning;
} failures[] = {
    {"permission denied while trying to connect", ERROR_SYSTEM,
     "this user may not use the Docker daemon; join the group `docker`, or use rootless Docker"},
    {"Cannot connect to the Docker daemon", ERROR_TRANSIENT, UNREACHABLE},
    {"failed to connect to the docker API", ERROR_TRANSIENT, UNREACHABLE},
    {"error during connect", ERROR_TRANSIENT, UNREACHABLE},
    {"Unknown runtime specified", ERROR_SYSTEM,
     "before version 23, Docker takes only a runtime that is registered under \"runtimes\" in daemon.json"},
    {"cgroups in hybrid mode not supported", ERROR_SYSTEM,
     "crun cannot use this machine's cgroups; install runc, and set `oci_runtime: runc` in the policy"},
    {"network enabled in root network namespace", ERROR_SYSTEM,
     "Docker's runsc is too old for this kernel; upgrade runsc to release 20240807.0 or later, or give it "
     "\"runtimeArgs\": [\"--network=none\"] in daemon.json"},
};

bool docker_explain(const char *said, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        if (strstr(said, failures[i].sign)) {
            error_format(err, failures[i].kind, 0, "%s (%.300s)", failures[i].meaning, said);
            return false;
        }
    }
    return error_set(err, "docker said: %.1000s", said);
}

bool docker_said_missing(const char *said)
{
    return strcasestr(said, "no such image") || strcasestr(said, "no such volume") || strstr(said, "image not known");
}

bool docker_command(struct strings *argv, struct error *err)
{
    OWNED_MEMORY char *program = program_find("docker");
    if (!program)
        return error_set(err, "the docker command is not installed; install it with `apt-get install docker.io` (and "
                              "docker-cli, from Debian 13 on), or use the runsc runtime");
    strings_add(argv, program);
    return true;
}

bool docker_run(const struct strings *env, int64_t timeout_ms, struct buffer *out, const char *const *arguments,
                struct error *err)
{
    OWNED(strings) struct strings argv = {0};
    if (!docker_command(&argv, err))
        return false;
    strings_extend(&argv, arguments);
    OWNED(process_result) struct process_result result = {0};
    if (!process_run(&argv, env, NULL, timeout_ms, &result, err))
        return error_wrap(err, "docker %s", arguments[0]);
    if (out)
        buffer_append(out, buffer_text(&result.out), result.out.size);
    return result.exit_code == 0 || docker_explain(buffer_text(&result.err), err);
}

void docker_endpoint(struct buffer *endpoint)
{
    for (char **variable = environ; *variable; variable++)
        if (starts_with(*variable, ENDPOINT_PREFIX))
            buffer_append(endpoint, *variable, strlen(*variable) + 1);
}

bool docker_remove_container(const struct buffer *endpoint, const char *name, struct error *err)
{
    OWNED(strings) struct strings env = {0};
    for (char **variable = environ; *variable; variable++)
        if (!starts_with(*variable, ENDPOINT_PREFIX))
            strings_add(&env, *variable);
    for (size_t at = 0; at < endpoint->size; at += strlen(endpoint->data + at) + 1)
        strings_add(&env, endpoint->data + at);

    const int64_t deadline_ms = clock_steady_ms() + DOCKER_TIMEOUT_MS;
    while (!docker_run(&env, DOCKER_TIMEOUT_MS, NULL, (const char *const[]){"rm", "--force", name, NULL}, err)) {
        if (strcasestr(err->message, "No such container"))
            break;
        /* The daemon may be removing it already, because of --rm. */
        if (!strstr(err->message, "already in progress") || clock_steady_ms() > deadline_ms)
            return error_wrap(err, "cannot remove the container %s", name);
        clock_sleep_ms(20);
    }
    return true;
}
