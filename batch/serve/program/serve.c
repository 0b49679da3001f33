/* `sandbatch serve`, from its flags to its drain. */
#include "batch/serve/serve.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "batch/command/worker_flags.h"
#include "batch/http/limits.h"
#include "batch/http/listener.h"
#include "batch/http/query.h"
#include "batch/serve/mcp_sessions.h"
#include "batch/serve/program/daemon.h"
#include "jobs/base/files.h"
#include "jobs/base/signals.h"
#include "jobs/manifest/shape.h"
#include "jobs/policy/runtime.h"

#define PEM_BYTES_MAX MIB

/* What the flags ask for. Starts as {0}. */
struct settings {
    struct listen_address address;
    struct buffer certificate;
    struct buffer key;
    struct worker_options worker;
};

static void settings_cleanup(struct settings *settings)
{
    buffer_cleanup(&settings->certificate);
    buffer_cleanup(&settings->key);
}

static bool read_pem(const struct invocation *call, const char *flag, struct buffer *out, struct error *err)
{
    if (!flag_given(call, flag))
        return error_invalid(err, "--tls-cert and --tls-key go together");
    buffer_add(out, "\n"); /* so that even an empty file means TLS */
    if (file_read(flag_text(call, flag), PEM_BYTES_MAX, out, err))
        return true;
    err->kind = ERROR_INVALID;
    return error_wrap(err, "--%s", flag);
}

static bool refuse_idle_flags(const struct invocation *call, struct error *err)
{
    static const struct flag flags[] = {WORKER_FLAGS};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (flag_given(call, "no-worker") && flag_given(call, flags[i].name))
            return error_invalid(err, "--%s does nothing with --no-worker; give it to `sandbatch work`", flags[i].name);
    return true;
}

/* A mistake shows now, and not in every request. */
static bool check_pins(const struct envelope *envelope, struct error *err)
{
    OWNED(strings) struct strings runtimes = {0};
    strings_extend(&runtimes, runtime_shape.choices);
    if (envelope->runtime && !strings_contain(&runtimes, envelope->runtime))
        return error_invalid(err, "--runtime takes " RUNTIME_NAMES);
    return !envelope->image || image_name_check(envelope->image, err) || error_wrap(err, "--image");
}

static bool read_settings(const struct invocation *call, struct settings *settings, struct error *err)
{
    const char *address = flag_text(call, "listen");
    const bool tls = flag_given(call, "tls-cert") || flag_given(call, "tls-key");
    if (!address)
        return error_invalid(err, "say where to listen, like --listen 127.0.0.1:8080 or --listen unix:PATH");
    if (!listen_address_parse(address, &settings->address, err))
        return error_wrap(err, "--listen");
    if (!settings->address.local && !tls && !flag_given(call, "behind-tls"))
        return error_invalid(err,
                             "%s is not loopback, so tokens would cross the network in the clear; give --tls-cert and "
                             "--tls-key, or --behind-tls if a proxy in front has TLS",
                             address);
    if (!check_pins(&call->envelope, err))
        return false;
    return (!tls || (read_pem(call, "tls-cert", &settings->certificate, err) &&
                     read_pem(call, "tls-key", &settings->key, err))) &&
           refuse_idle_flags(call, err) && worker_flags_read(call, &settings->worker, err);
}

static void announce(const struct settings *settings)
{
    OWNED_MEMORY char *text = listen_address_text(&settings->address);
    notice("listening on %s%s",
           settings->address.any.sa_family == AF_UNIX ? ""
           : settings->certificate.size               ? "https://"
                                                      : "http://",
           text);
}

/* Returns once the worker has ended, or with none, once the drain begins. */
static void serve_until_drained(struct http_server *server, struct daemon *daemon, struct worker *worker, int signal_fd)
{
    struct pollfd watched[] = {{worker ? worker_ended_fd(worker) : -1, POLLIN, 0}, {signal_fd, POLLIN, 0}};
    int64_t stop_by_ms = NEVER_MS;
    bool stopping = server->draining; /* the worker did not start */
    while (worker ? !watched[0].revents : !stopping) {
        poll(watched, COUNT_OF(watched), SECOND_MS);
        daemon_cut_slow_clients(daemon);
        const bool signalled = signals_take(signal_fd), again = signalled && server->draining;
        if (signalled && !again) {
            server->draining = true;
            stop_by_ms = clock_steady_ms() + DRAIN_DELAY_MAX_MS;
        }
        const bool due = server->draining && !stopping && (!server->begun_replies || clock_steady_ms() > stop_by_ms);
        if (!due && !again)
            continue;
        stopping = true;
        if (worker)
            worker_stop_on_signal(worker, !again);
    }
    server->draining = true;
    eventfd_write(server->drained_fd, 1);
}

static bool serve(struct http_server *server, const struct settings *settings, int *listen_fd, int signal_fd,
                  struct error *err)
{
    OWNED(worker)
    struct worker *worker = server->has_worker ? client_new_worker(&server->client, &settings->worker, err) : NULL;
    if (server->has_worker && !worker)
        return false;
    struct daemon *daemon =
        daemon_start(server, TAKE_FD(*listen_fd), settings->certificate.data, settings->key.data, err);
    if (!daemon)
        return false;
    const bool started = !worker || worker_start(worker, err);
    server->draining = !started;
    if (started)
        announce(settings);
    serve_until_drained(server, daemon, started ? worker : NULL, signal_fd);
    daemon_stop(daemon);
    mcp_sessions_end_all();
    return started && (!worker || worker_wait(worker, err));
}

static void http_server_cleanup(struct http_server *server)
{
    client_cleanup(&server->reader);
    client_cleanup(&server->client);
    fd_cleanup(&server->drained_fd);
}

bool serve_run(struct invocation *call, struct error *err)
{
    if (flag_given(call, "helper"))
        return query_helper_run(call, err);
    OWNED(settings) struct settings settings = {0};
    OWNED(http_server)
    struct http_server server = {
        .routes = routes,
        .config = call->config,
        .envelope = &call->envelope,
        .client.config = call->config,
        .reader.config = call->config,
        .submission_turns = TURNS(SUBMISSIONS_AT_ONCE),
        .has_worker = !flag_given(call, "no-worker"),
        .drained_fd = eventfd(0, EFD_CLOEXEC),
    };
    if (server.drained_fd < 0)
        return error_errno(err, "cannot start the server");
    if (!read_settings(call, &settings, err) || !client_open(&server.client, err) || !client_open(&server.reader, err))
        return false;
    raise_soft_limit(RLIMIT_NOFILE); /* a connection that waits takes three descriptors */
    OWNED_FD int signal_fd = signals_open(err);
    OWNED_FD int listen_fd = signal_fd < 0 ? -1 : listen_address_open(&settings.address, err);
    if (listen_fd < 0)
        return false;
    const bool served = serve(&server, &settings, &listen_fd, signal_fd, err);
    if (settings.address.any.sa_family == AF_UNIX)
        unlink(settings.address.path.sun_path);
    return served;
}
