/* sandbatch-docker-guard: what `sandbatch docker-guard` becomes once it has checked its flags. Its arguments are
 * NAME=value fields. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "jobs/base/signals.h"
#include "runtimes/channel/frame.h"
#include "runtimes/docker_guard/daemon.h"
#include "runtimes/docker_guard/listener.h"

static void log_line(const char *line)
{
    fprintf(stderr, "sandbatch: %s\n", line);
}

int main(int argc, char **argv)
{
    OWNED(buffer) struct buffer fields = {0};
    for (int i = 1; i < argc; i++)
        buffer_append(&fields, argv[i], strlen(argv[i]) + 1);
    const char *path = fields_text(&fields, "listen");
    struct guard_settings settings = {.name = fields_text(&fields, "name"),
                                      .daemon_path = fields_text(&fields, "daemon"),
                                      .oci_runtime = fields_text(&fields, "oci_runtime"),
                                      .log = log_line};
    if (!path || !settings.name || !settings.daemon_path) {
        log_line("run this as `sandbatch docker-guard`");
        return 2;
    }
    fields_list(&fields, "mount", &settings.mounts);

    raise_soft_limit(RLIMIT_NOFILE);
    signal(SIGPIPE, SIG_IGN);
    struct error err;
    settings.default_runtime = daemon_default_runtime(&settings, &err);
    if (settings.default_runtime &&
        guard_listen(&settings, path, (mode_t)fields_number(&fields, "mode", 0600), signals_open(&err), &err))
        _exit(EXIT_SUCCESS); /* with threads still running */
    log_line(err.message);
    _exit(err.kind == ERROR_INVALID ? 2 : 3);
}
