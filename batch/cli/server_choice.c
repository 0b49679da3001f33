#include "batch/cli/server_choice.h"

#include <string.h>

#include "jobs/base/environment.h"
#include "jobs/base/units.h"

/* These look at jobs or remove them, and so would mislead whoever believes that they ask the server. */
static bool refuses_url(const char *path)
{
    static const char *const names[] = {"debug", "report", "sandbox", "setup", "gc", "backup", "health"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (starts_with(path + strlen("sandbatch "), names[i]))
            return true;
    return false;
}

static bool refuse_local_flags(const struct invocation *call, struct error *err)
{
    static const char *const reasons[][2] = {
        {"home", "that names a folder of this machine; give only one of --home and --server"},
        {"jobs", "its operator decides how many jobs run at once"},
        {"on-finish", "only its operator can name a command of that host"},
        {"deliver", "nothing stays here to write the files; use `run --deliver`, or `get -o` later"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        const char *name = reasons[i][0];
        const bool delivers_here = same_text(name, "deliver") && same_text(call->command->name, "run");
        if (flag_given(call, name) && !delivers_here)
            return error_as(err, CODE_USAGE, "--%s does not work with a server: %s", name, reasons[i][1]);
    }
    return true;
}

static bool read_token(struct invocation *call, struct error *err)
{
    const char *file = flag_text(call, "token-file");
    call->client.server.token = file ? NULL : getenv_nonempty("SANDBATCH_TOKEN");
    call->envelope.token_file = file ? file : getenv_nonempty("SANDBATCH_TOKEN_FILE");
    if (call->client.server.token)
        return true;
    if (!call->envelope.token_file)
        return error_as(
            err, CODE_UNAUTHENTICATED,
            "a server needs a token; set SANDBATCH_TOKEN, or name a file that holds it with --token-file or "
            "SANDBATCH_TOKEN_FILE");
    /* The error does not quote the name, in case the token itself was given in its place. */
    if (!file_read(call->envelope.token_file, 4 * KIB, &call->token, err))
        return error_as(err, CODE_USAGE, "%s must name a readable file that holds only the token",
                        file ? "--token-file" : "SANDBATCH_TOKEN_FILE");
    call->client.server.token = strlen(buffer_text(&call->token)) == call->token.size ? buffer_text(&call->token) : "";
    return true;
}

static bool use_server(struct invocation *call, const char *url, struct error *err)
{
    call->client.server.url = url;
    call->client.server.ca_file =
        getenv_nonempty("SANDBATCH_CA_FILE") ? getenv_nonempty("SANDBATCH_CA_FILE") : getenv_nonempty("SSL_CERT_FILE");
    call->envelope.for_server = true;
    call->config = config_without_store();
    return refuse_local_flags(call, err) && read_token(call, err);
}

bool invocation_choose_target(struct invocation *call, const char *path, struct error *err)
{
    const struct command *command = call->command;
    const char *home = flag_text(call, "home"), *url = flag_text(call, "server");
    if (!url && !home)
        url = getenv_nonempty("SANDBATCH_URL");
    if (url && (command->flag_sets & FLAGS_SERVER))
        return use_server(call, url, err);
    if (flag_given(call, "server") || (url && refuses_url(path)))
        return error_as(err, CODE_USAGE, "`%s` does not work with a server; run it on that machine, or pass --home",
                        path);
    if (flag_given(call, "token-file"))
        return error_as(err, CODE_USAGE, "--token-file is for a server; give --server, or set SANDBATCH_URL");
    if (!command->homeless)
        call->config = (command->only_reads ? config_load_to_read : config_load)(home, err);
    return command->homeless || call->config;
}
