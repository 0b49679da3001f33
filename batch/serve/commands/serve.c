#include "batch/serve/serve.h"

#include <unistd.h>

#include "batch/command/worker_flags.h"
#include "jobs/base/process.h"

__attribute__((weak)) bool serve_run(struct invocation *call, struct error *err)
{
    OWNED_MEMORY char *program = program_helper("sandbatch-serve", err);
    if (!program)
        return false;
    OWNED(strings) struct strings argv = {0};
    strings_add_all(&argv, program, "serve");
    for (const struct flag_value *value = call->values; value < call->values + call->value_count; value++)
        strings_addf(&argv, "--%s%s%s", value->flag->name, value->text ? "=" : "", value->text ? value->text : "");
    execv(program, argv.items);
    return error_errno(err, "cannot start %s", program);
}

const struct command command_serve = {
    .name = "serve",
    .group = GROUP_OPERATE,
    .arguments = "",
    .summary = "serve an HTTP API and a live page, to clients with a token",
    .description = "`sandbatch token add` makes a token, and GET /openapi.json describes the routes. A worker runs "
                   "inside, as in `work`.\n\n"
                   "After SIGTERM or Ctrl-C, the server refuses new jobs, finishes the running jobs, and answers the "
                   "clients that are waiting. A second signal interrupts the jobs.",
    .flags =
        (const struct flag[]){
            {"listen", 0, "ADDRESS", "127.0.0.1:8080, [::1]:8080 or unix:PATH; port 0 takes a free one"},
            {"tls-cert", 0, "FILE", "speak HTTPS, with this PEM certificate chain"},
            {"tls-key", 0, "FILE", "the certificate's PEM key"},
            {"behind-tls", 0, NULL, "permit plain HTTP on an address that is not loopback: a proxy in front has TLS"},
            {"runtime", 0, "NAME", "run every job on " RUNTIME_NAMES},
            {"image", 0, "NAME", "run every job in this image"},
            {"no-worker", 0, NULL, "only queue jobs, for `sandbatch work` to run"},
            WORKER_FLAGS,
            {"helper", 0, "ROLE", "for the server's own child processes"},
            {0},
        },
    .run = serve_run,
};
