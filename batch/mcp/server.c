#include "batch/mcp/server.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "batch/client/signals.h"
#include "batch/mcp/stdout_queue.h"
#include "batch/mcp/toolbox.h"
#include "jobs/base/clock.h"
#include "jobs/base/thread.h"

enum { CALLS_MAX = 64 };
/* With this much unread by the client, its further requests wait. */
#define BACKLOG_BYTES_MAX (32 * MIB)

struct server {
    const struct mcp_settings *settings;
    json_t *toolbox;
    struct protocol *protocol;
    struct engine engine;
    struct calls calls;
    struct stdout_queue out_queue;
    int wake_fd;
};

static void send_message(void *context, const json_t *message)
{
    struct server *server = context;
    stdout_queue_add(&server->out_queue, message);
    if (stdout_queue_flush(&server->out_queue))
        eventfd_write(server->wake_fd, 1);
}

/* A client that only looks must not create a store. */
static json_t *list_tools(void *context, struct error *err)
{
    struct server *server = context;
    const struct envelope *envelope = &server->settings->envelope;
    OWNED_MEMORY char *database = path_join(envelope->config->home, "sandbatch.db");
    if (file_exists(database) && !engine_open(&server->engine, err))
        return NULL;
    return toolbox_list(server->toolbox, server->engine.store, envelope->scope, err);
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

static bool start_call(struct server *server, struct exchange *exchange, const char *name, const json_t *arguments,
                       struct error *err)
{
    struct calls *calls = &server->calls;
    LOCKED(&calls->lock);
    if (reap(calls) >= CALLS_MAX)
        return error_transient(err, "%d calls are under way, which is the limit; wait for one to end", CALLS_MAX);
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
    struct server *server = context;
    struct error err;
    if (!engine_open(&server->engine, &err) || !start_call(server, exchange, name, arguments, &err))
        exchange_refuse(exchange, RPC_INTERNAL_ERROR, "%s", err.message);
}

static void wake_calls(void *context)
{
    calls_wake(&((struct server *)context)->calls, false);
}

/* False at the end of the input. */
static bool read_input(struct server *server)
{
    char chunk[64 * 1024];
    ssize_t size = read(STDIN_FILENO, chunk, sizeof(chunk));
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    protocol_feed(server->protocol, size > 0 ? chunk : "\n", size > 0 ? (size_t)size : 1);
    return size > 0;
}

static void loop(struct server *server, int signal_fd)
{
    enum { INPUT, OUTPUT, SIGNALS, WAKE };
    for (int64_t backlog; (backlog = stdout_queue_flush(&server->out_queue)) >= 0;) {
        struct pollfd watched[] = {
            [INPUT] = {backlog < BACKLOG_BYTES_MAX ? STDIN_FILENO : -1, POLLIN, 0},
            [OUTPUT] = {STDOUT_FILENO, backlog ? POLLOUT : 0, 0},
            [SIGNALS] = {signal_fd, POLLIN, 0},
            [WAKE] = {server->wake_fd, POLLIN, 0},
        };
        poll(watched, COUNT_OF(watched), -1);
        eventfd_t count;
        if (watched[WAKE].revents)
            eventfd_read(server->wake_fd, &count);
        if (watched[SIGNALS].revents || (watched[OUTPUT].revents & ~POLLOUT) ||
            (watched[INPUT].revents && !read_input(server)))
            return;
    }
}

static void end_calls(struct calls *calls)
{
    calls_wake(calls, true);
    LOCKED(&calls->lock);
    while (reap(calls))
        thread_wait(&calls->changed, &calls->lock, NEVER_MS);
}

bool mcp_serve(const struct mcp_settings *settings, struct error *err)
{
    OWNED_FD int signal_fd = signals_open(err);
    if (signal_fd < 0)
        return false;
    OWNED_FD int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return error_errno(err, "cannot start the server");

    OWNED(json) json_t *toolbox = toolbox_load(settings);
    struct server server = {
        .settings = settings,
        .toolbox = toolbox,
        .calls = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER},
        .out_queue = {.fd = STDOUT_FILENO, .lock = PTHREAD_MUTEX_INITIALIZER},
        .wake_fd = wake_fd,
    };
    engine_init(&server.engine, settings);
    server.protocol = protocol_new(&(struct protocol_hooks){&server, json_text_at(toolbox, "instructions"),
                                                            send_message, list_tools, call_tool, wake_calls});
    loop(&server, signal_fd);
    end_calls(&server.calls);
    protocol_free(server.protocol);
    engine_cleanup(&server.engine);
    stdout_queue_cleanup(&server.out_queue);
    return true;
}
