#include <sys/stat.h>
#include <unistd.h>

#include "batch/command/command.h"
#include "batch/mcp/helpers.h"
#include "batch/mcp/stdio.h"

#define DEFAULT_SCOPE "mcp"

static const char *first_folder(const struct strings *paths)
{
    struct stat about;
    for (size_t i = 0; i < paths->count; i++)
        if (stat(paths->items[i], &about) == 0 && S_ISDIR(about.st_mode))
            return paths->items[i];
    return NULL;
}

static bool run(struct invocation *call, struct error *err)
{
    if (flag_given(call, "helper"))
        return client_open(&call->client, err) && helper_run(&call->caller, flag_text(call, "helper"), err);

    OWNED(strings) struct strings preload = {0};
    flag_list(call, "preload", &preload);
    OWNED(mcp_settings)
    struct mcp_settings settings = {
        .envelope = call->envelope,
        .folder = first_folder(&call->envelope.allow_paths),
        .makes_tools = flag_given(call, "allow-tool-creation"),
        .keeps_processes = flag_given(call, "keep-processes"),
        .user = flag_text(call, "user"),
        .calls_max = MCP_CALLS_MAX,
        .wait_ms = MCP_WAIT_MS,
        .slots = 8,
        .warm = 2,
        .preload = preload,
    };
    if (!flag_duration(call, "max-wait", &settings.wait_ms, err) ||
        !flag_integer(call, "jobs", 1, 64, &settings.slots, err) ||
        !flag_integer(call, "warm", 0, 64, &settings.warm, err))
        return false;
    settings.envelope.scope = call->envelope.scope ? call->envelope.scope : DEFAULT_SCOPE;
    OWNED(json)
    json_t *indexes = settings.envelope.package_indexes = json_pack(
        "{ss* ss*}", "pip_index", flag_text(call, "pip-index"), "npm_registry", flag_text(call, "npm-registry"));
    if (!mcp_settings_complete(&settings, err))
        return false;
    if (isatty(STDIN_FILENO))
        notice("waiting for MCP messages on stdin; this command belongs in an MCP client's configuration");
    return mcp_serve_stdio(&settings, err);
}

const struct command command_mcp = {
    .name = "mcp",
    .group = GROUP_OPERATE,
    .arguments = "",
    .summary = "serve the sandbox to an agent, over the Model Context Protocol",
    .description =
        "The server uses stdin and stdout, and needs no worker. Every call is a job under the policy, runtime and "
        "image given here, in the scope \"" DEFAULT_SCOPE "\" unless --scope names another. No call can change "
        "them, or see a job outside the scope.",
    .flag_sets = FLAGS_ENVELOPE,
    .flags =
        (const struct flag[]){
            {"allow-tool-creation", 0, NULL, "offer create_tool and delete_tool"},
            {"keep-processes", 0, NULL, "let every process that a call starts in a kept sandbox go on running"},
            {"user", 0, "NAME", "`root` makes kept sandboxes run as uid 0, with a writable file system"},
            {"pip-index", 0, "URL", "where Python packages come from (default: pip's own index)"},
            {"npm-registry", 0, "URL", "where Node packages come from (default: npm's own registry)"},
            {"max-wait", 0, "DURATION", "return a call's job id if it has not ended after this long (default: 50s)"},
            {"jobs", 'j', "N", "calls that run in fresh sandboxes at once (default: 8)"},
            {"warm", 0, "N", "sandboxes to keep ready from the first call on (default: 2)"},
            {"preload", 0, "MODULE", "a Python module for the ready sandboxes to import; may be repeated"},
            {"helper", 0, "ROLE", "for the server's own child processes"},
            {0},
        },
    .run = run,
};
