#include "runtimes/attempt/gateway_link.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/environment.h"
#include "jobs/manifest/gateway_ports.h"
#include "runtimes/attempt/call_message.h"
#include "runtimes/channel/trace_marks.h"

#define LOOPBACK_NAMES "localhost,127.0.0.1,::1"

enum { START_LIMIT_MS = 30 * SECOND_MS, FINISH_LIMIT_MS = 5 * SECOND_MS };

/* The job's environment. */

static const char *own_value(const struct spec *spec, const char *name)
{
    size_t size = strlen(name);
    for (size_t i = 0; i < spec->env.count; i++)
        if (starts_with(spec->env.items[i], name) && spec->env.items[i][size] == '=')
            return spec->env.items[i] + size + 1;
    return NULL;
}

static void add_unless_set(const struct spec *spec, const char *name, const char *value, struct strings *env)
{
    if (!own_value(spec, name))
        strings_addf(env, "%s=%s", name, value);
}

static void describe_proxy(const struct spec *spec, const struct strings *image_env, const char *port,
                           struct buffer *job_fields, struct strings *env)
{
    /* ALL_PROXY is not the SOCKS address: Python's httpx would then refuse to start without an extra package. */
    static const char *const names[] = {"http_proxy",  "https_proxy", "all_proxy",      "HTTP_PROXY",
                                        "HTTPS_PROXY", "ALL_PROXY",   "SANDBATCH_PROXY"};
    OWNED_MEMORY char *url = xasprintf("http://127.0.0.1:%s", port);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        add_unless_set(spec, names[i], url, env);
    add_unless_set(spec, "no_proxy", LOOPBACK_NAMES, env);
    add_unless_set(spec, "NO_PROXY", LOOPBACK_NAMES, env);
    strings_addf(env, "SANDBATCH_SOCKS_PROXY=socks5h://127.0.0.1:%s", port);

    const char *own = own_value(spec, "NODE_OPTIONS");
    if (!own && !strings_contain(&spec->env, "NODE_OPTIONS")) /* a name alone unsets it */
        own = environment_get(image_env, "NODE_OPTIONS");
    strings_addf(env, "NODE_OPTIONS=--require " NODE_HELPER_PATH "%s%s", own ? " " : "", own ? own : "");
    fields_add(job_fields, "node_helper", NODE_HELPER_PATH);
}

/* The guest cannot listen on every port, so a pattern for any gets those that the manifest spells out, and these. */
static void describe_names(const struct spec *spec, struct buffer *job_fields)
{
    OWNED(strings) struct strings ports = {0};
    strings_add_all(&ports, "80", "443", "22", "465", "587", "993", "1433", "3306", "5432", "6379", "27017");
    if (spec->network == NETWORK_FULL)
        fields_add(job_fields, "allow", "*:*");
    for (size_t i = 0; i < spec->network_allow.count; i++) {
        const char *colon = strrchr(spec->network_allow.items[i], ':');
        fields_add(job_fields, "allow", "%s", spec->network_allow.items[i]);
        if (colon && !colon[1 + strspn(colon + 1, "0123456789")] && !strings_contain(&ports, colon + 1))
            strings_add(&ports, colon + 1);
    }
    for (size_t i = 0; i < ports.count; i++)
        fields_add(job_fields, "named_port", "%s", ports.items[i]);
}

static void describe_service(const char *name, const char *port, struct strings *env)
{
    OWNED_MEMORY char *variable = variable_name("SANDBATCH_SERVICE_", name);
    strings_addf(env, "%s=http://127.0.0.1:%s", variable, port);
}

void gateway_describe(const struct spec *spec, const struct strings *image_env, struct buffer *job_fields,
                      struct strings *env)
{
    if (spec->network != NETWORK_NONE)
        describe_names(spec, job_fields);
    OWNED(json) json_t *ports = gateway_ports_plan(spec);
    const char *port;
    json_t *purpose;
    json_object_foreach (ports, port, purpose) {
        fields_add(job_fields, "listen", "%s", port);
        if (json_object_get(purpose, "proxy"))
            describe_proxy(spec, image_env, port, job_fields, env);
        else if (json_object_get(purpose, "service"))
            describe_service(json_text_at(purpose, "service"), port, env);
    }
}

/* The process. */

/* The orders are described in gateway/rules.h. */
static struct gateway_link *spawn(const struct config *config, json_t *orders, const json_t *policy, int calls_fd,
                                  struct event_sink events, struct error *err)
{
    OWNED_MEMORY char *program = program_helper("sandbatch-gateway", err);
    if (!program)
        return NULL;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0) {
        error_errno(err, "making the gateway's channel");
        return NULL;
    }
    OWNED_FD int theirs = pair[1];
    OWNED(gateway_link) struct gateway_link *link = xcalloc(1, sizeof(*link));
    *link = (struct gateway_link){.channel = {.in_fd = pair[0], .out_fd = pair[0]}, .events = events};

    OWNED(strings) struct strings argv = {0};
    strings_add(&argv, program);
    int fds[] = {theirs, -1, STDERR_FILENO, [GATEWAY_CALLS_FD] = calls_fd};
    if (!process_start(&(struct process_plan){.argv = &argv, .fds = fds, .fd_count = COUNT_OF(fds)}, &link->process,
                       err))
        return NULL;

    json_object_set_new(orders, "upstream_proxy", json_deep_copy(json_object_get(config->json, "upstream_proxy")));
    OWNED_MEMORY char *text = json_compact(orders);
    OWNED_MEMORY char *policy_text = json_compact(policy);
    OWNED(buffer) struct buffer fields = {0};
    fields_add(&fields, "orders", "%s", text);
    fields_add(&fields, "policy", "%s", policy_text);
    channel_send(&link->channel, FRAME_FIELDS, 0, fields.data, fields.size);
    channel_send(&link->channel, FRAME_BOOT, 0, "", 0);
    return TAKE(link);
}

static void record_destination(struct gateway_link *link, const struct buffer *fields)
{
    const char *stream = fields_text(fields, "stream"), *target = fields_text(fields, "destination");
    if (!stream || !target || ++link->destination_count > DESTINATIONS_MAX)
        return;
    if (!link->destinations)
        link->destinations = json_object();
    json_append_at(link->destinations, stream,
                   json_pack("{so so sI}", "target", json_lossy_text(target), "error",
                             json_lossy_text(fields_text(fields, "error")), "at", (json_int_t)clock_now_ms()));
}

static void record_event(struct gateway_link *link, const struct frame *frame)
{
    OWNED(buffer) struct buffer fields = {0};
    buffer_append(&fields, frame->payload, frame->size);
    const char *kind = fields_text(&fields, "kind"), *detail = fields_text(&fields, "detail");
    record_destination(link, &fields);
    if (!link->over_budget)
        link->over_budget = xstrdup(fields_text(&fields, "over_budget"));
    if (!link->first_refused)
        link->first_refused = xstrdup(fields_text(&fields, "refused"));
    if (kind && detail && link->events.record)
        link->events.record(link->events.context, kind, detail);
}

bool gateway_link_next(struct gateway_link *link, struct frame *frame)
{
    enum frame_status status;
    while ((status = channel_next(&link->channel, frame)) == FRAME_FOUND && !frame_is_stream(frame->type))
        if (frame->type == FRAME_GATEWAY_EVENT)
            record_event(link, frame);
    link->channel.closed |= status == FRAME_BROKEN;
    return status == FRAME_FOUND;
}

static bool fault_to_error(const struct frame *frame, struct error *err)
{
    OWNED(buffer) struct buffer fields = {0};
    buffer_append(&fields, frame->payload, frame->size);
    const char *message = fields_text(&fields, "message");
    error_format(err, (enum error_kind)fields_number(&fields, "kind", ERROR_SYSTEM), 0, "%s", message ? message : "");
    return false;
}

/* Waits for a frame that is neither an event nor a fault. */
static bool await_frame(struct gateway_link *link, int stop_fd, int64_t deadline_ms, struct frame *frame,
                        struct error *err)
{
    while (channel_await(&link->channel, stop_fd, deadline_ms, frame, err)) {
        if (frame->type != FRAME_GATEWAY_EVENT)
            return frame->type != FRAME_FAULT || fault_to_error(frame, err);
        record_event(link, frame);
    }
    return error_wrap(err, "sandbatch-gateway");
}

static void mark_budgets(json_t *ports, const struct spec *spec, const struct policy *policy)
{
    const char *port;
    json_t *purpose;
    json_object_foreach (ports, port, purpose) {
        const char *service = json_text_at(purpose, "service");
        if (!service)
            continue;
        const json_t *definition = json_object_get(json_object_get(policy->json, "services"), service);
        struct budget budget = budget_lower(spec_budget(spec, policy, service),
                                            budget_from_json(json_object_get(definition, "daily_budget")));
        json_object_set_new(purpose, "has_budget", json_boolean(budget_is_set(budget)));
        json_object_set_new(purpose, "has_token_budget", json_boolean(budget.amounts[BUDGET_TOKENS] != NO_BUDGET));
        json_object_set_new(purpose, "has_usd_budget", json_boolean(budget.amounts[BUDGET_NANOUSD] != NO_BUDGET));
    }
}

struct gateway_link *gateway_link_start(const struct config *config, const struct spec *spec,
                                        const struct policy *policy, int calls_fd, struct event_sink events,
                                        struct error *err)
{
    const struct strings *called = spec->replay_of ? &(struct strings){0} : &spec->services;
    OWNED(json) json_t *whole_policy = policy_with_headers(config->home, policy, called, err);
    if (!whole_policy)
        return NULL;
    json_t *allow = spec->network == NETWORK_FULL ? json_pack("[s]", "*:*") : json_from_strings(&spec->network_allow);
    OWNED(json)
    json_t *orders =
        json_pack("{sososb}", "allow", allow, "ports", gateway_ports_plan(spec), "replay", spec->replay_of != 0);
    json_object_set_new(orders, "trace", json_boolean(spec->trace));
    mark_budgets(json_object_get(orders, "ports"), spec, policy);
    OWNED(gateway_link)
    struct gateway_link *link = spawn(config, orders, whole_policy, calls_fd ? calls_fd : -1, events, err);
    struct frame ready;
    if (!link || !await_frame(link, -1, clock_steady_ms() + START_LIMIT_MS, &ready, err))
        return NULL;
    return TAKE(link);
}

void gateway_link_finish(struct gateway_link *link)
{
    if (!link)
        return;
    /* Queued frames go first: they may hold the last bytes that the job sent. */
    channel_send(&link->channel, FRAME_STOP, 0, "", 0);
    int64_t deadline_ms = clock_steady_ms() + FINISH_LIMIT_MS;
    struct frame dropped;
    struct error ended;
    while (await_frame(link, -1, deadline_ms, &dropped, &ended))
        continue;
    process_wait(&link->process, deadline_ms);
}

void gateway_link_free(struct gateway_link *link)
{
    if (!link)
        return;
    process_cleanup(&link->process);
    close(link->channel.in_fd);
    channel_cleanup(&link->channel);
    json_decref(link->destinations);
    free(link->first_refused);
    free(link->over_budget);
    free(link);
}

bool gateway_fetch(const struct config *config, const struct policy *policy, const struct download *download,
                   int stop_fd, sink_fn *sink, void *sink_context, struct event_sink events, struct error *err)
{
    OWNED(json)
    json_t *orders = json_pack("{so so sb ss*}", "url", json_lossy_text(download->url), "sha256",
                               json_lossy_text(download->sha256), "git", download->is_git, "body", download->body);
    OWNED(gateway_link) struct gateway_link *link = spawn(config, orders, policy->json, -1, events, err);
    if (!link)
        return false;
    /* The gateway keeps to the policy's time limit. */
    struct frame frame;
    while (await_frame(link, stop_fd, NEVER_MS, &frame, err)) {
        if (frame.type == FRAME_STREAM_END && download->final_url)
            buffer_append(download->final_url, frame.payload, frame.size);
        if (frame.type == FRAME_STREAM_END)
            return true;
        if (!sink(sink_context, frame.payload, frame.size, err))
            return false;
    }
    return false;
}
