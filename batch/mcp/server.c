#include "batch/mcp/server.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "batch/mcp/toolbox.h"
#include "jobs/base/clock.h"
#include "jobs/base/thread.h"

struct mcp_server {
    const struct mcp_settings *settings;
    json_t *toolbox;
    struct protocol *protocol;
    struct engine engine;
    struct calls calls;
};

static json_t *list_tools(void *context, struct error *err)
{
    struct mcp_server *server = context;
    return toolbox_list(server->toolbox, server->settings->only_reads ? NULL : &server->engine.caller, err);
}

static void *call_thread(void *argument)
{
    struct call *call = argument;
    toolbox_serve(call);
    answer_cleanup(&call->answer);
    call_leave_line(call);
    LOCKED(&call->calls->lock);
    call->done = true;
    pthread_cond_broadcast(&call->calls->changed);
    return NULL;
}

/* Frees the calls that are done, and counts the others. The lock must be held. */
static size_t reap(struct calls *calls)
{
    size_t count = 0;
    for (struct call **link = &calls->newest, *call; (call = *link);) {
        if (!call->done) {
            link = &call->older;
            count++;
            continue;
        }
        *link = call->older;
        pthread_join(call->thread, NULL);
        fd_cleanup(&call->wake_fd);
        free(call);
    }
    return count;
}

static bool start_call(struct mcp_server *server, struct exchange *exchange, const char *name, const json_t *arguments,
                       struct error *err)
{
    struct calls *calls = &server->calls;
    LOCKED(&calls->lock);
    if (calls->closing)
        return error_transient(err, "the session has ended");
    if (reap(calls) >= server->settings->calls_max)
        return error_transient(err, "%zu calls are under way, which is the limit; wait for one to end",
                               server->settings->calls_max);
    struct call *call = xcalloc(1, sizeof(*call));
    *call = (struct call){
        .settings = server->settings,
        .engine = &server->engine,
        .calls = calls,
        .protocol = server->protocol,
        .exchange = exchange,
        .toolbox = server->toolbox,
        .name = name,
        .arguments = arguments,
        .began_ms = clock_steady_ms(),
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .answer = answer_blank(),
        .in_line = toolbox_wants_order(name, arguments),
        .older = calls->newest,
    };
    if (call->wake_fd < 0 ? error_errno(err, "cannot start the call")
                          : thread_start(&call->thread, call_thread, call, err)) {
        calls->newest = call;
        return true;
    }
    answer_cleanup(&call->answer);
    fd_cleanup(&call->wake_fd);
    free(call);
    return false;
}

static void call_tool(void *context, struct exchange *exchange, const char *name, const json_t *arguments)
{
    struct mcp_server *server = context;
    struct error err;
    if (!client_open(server->engine.caller.client, &err) || !start_call(server, exchange, name, arguments, &err))
        exchange_refuse(exchange, RPC_INTERNAL_ERROR, "%s", err.message);
}

static void wake_calls(void *context)
{
    calls_wake(&((struct mcp_server *)context)->calls, false);
}

struct mcp_server *mcp_server_new(const struct mcp_settings *settings, const struct recipient *listener)
{
    struct mcp_server *server = xcalloc(1, sizeof(*server));
    *server = (struct mcp_server){
        .settings = settings,
        .toolbox = toolbox_load(settings),
        .calls = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER},
    };
    engine_init(&server->engine, settings);
    server->protocol = protocol_new(&(struct protocol_hooks){server, json_text_at(server->toolbox, "instructions"),
                                                             listener, list_tools, call_tool, wake_calls});
    return server;
}

struct protocol *mcp_server_protocol(const struct mcp_server *server)
{
    return server->protocol;
}

void mcp_server_stop(struct mcp_server *server)
{
    calls_wake(&server->calls, true);
}

static void await_calls(struct calls *calls)
{
    LOCKED(&calls->lock);
    while (reap(calls))
        thread_wait(&calls->changed, &calls->lock, NEVER_MS);
}

void mcp_server_free(struct mcp_server *server)
{
    mcp_server_stop(server);
    await_calls(&server->calls);
    protocol_free(server->protocol);
    engine_cleanup(&server->engine);
    json_decref(server->toolbox);
    free(server);
}
