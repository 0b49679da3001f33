#include "runtimes/gateway/exchange.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/files.h"
#include "runtimes/gateway/services/links.h"
#include "runtimes/gateway/services/scrub.h"

enum { HEAD_MAX_BYTES = 256 * 1024, HEADERS_MAX = 1000 };

DEFINE_OWNED(header_list, struct curl_slist, curl_slist_free_all)

/* What libcurl's callbacks share. */
struct transit {
    struct exchange *exchange;
    const struct strings *secrets;
    size_t request_head_bytes;
    size_t sent_bytes;            /* of the body that waits in the request */
    struct buffer head;           /* the status line, until all headers are in */
    struct http_message response; /* its status and headers */
    size_t head_bytes;
    bool chunked;
    struct buffer undecided;    /* see scrub_undecided */
    struct link_rewriter links; /* for the body */
};

static void forget_head(struct transit *transit)
{
    buffer_cleanup(&transit->head);
    strings_cleanup(&transit->response.names);
    strings_cleanup(&transit->response.values);
}

static void transit_cleanup(struct transit *transit)
{
    forget_head(transit);
    buffer_cleanup(&transit->undecided);
    buffer_cleanup(&transit->links.held);
}

/* The request. */

static void add_line(struct transit *transit, struct curl_slist **list, const char *line)
{
    *list = curl_slist_append(*list, line);
    if (!*list)
        abort(); /* out of memory, as in xcalloc */
    transit->request_head_bytes += strlen(line);
}

static void add_header(struct transit *transit, struct curl_slist **list, const char *name, const char *value)
{
    /* To libcurl, "Name:" removes a header and "Name;" sends an empty one. */
    OWNED_MEMORY char *line = xasprintf("%s%s%s", name, *value ? ": " : ";", value);
    add_line(transit, list, line);
}

static struct curl_slist *request_headers(struct transit *transit)
{
    const struct http_message *request = &transit->exchange->client->message;
    const struct service *service = transit->exchange->service;
    struct curl_slist *list = NULL;
    for (size_t i = 0; i < request->names.count; i++) {
        const char *name = request->names.items[i];
        if (http_passes_on(request, name) && !(service && service_withholds(service, name)))
            add_header(transit, &list, name, request->values.items[i]);
    }
    for (size_t i = 0; service && i < service->names.count; i++)
        add_header(transit, &list, service->names.items[i], service->values.items[i]);
    add_line(transit, &list, "Expect:");
    return list;
}

static int on_connected(void *context, char *address, char *local_address, int port, int local_port)
{
    (void)local_address, (void)port, (void)local_port;
    const struct transit *transit = context;
    struct exchange *exchange = transit->exchange;
    if (!ledger_spend(exchange->ledger, TO_SERVER, transit->request_head_bytes + strlen(exchange->url.rest)))
        return CURL_PREREQFUNC_ABORT;
    ledger_note(exchange->ledger, EVENT_ALLOWED, "%s at %s", exchange->label, address);
    ledger_note_destination(exchange->ledger, exchange->dial->stream, endpoint_text(&exchange->url.endpoint, 0).text,
                            NULL);
    exchange->connected = true;
    return CURL_PREREQFUNC_OK;
}

static size_t on_request_body(char *out, size_t one, size_t room, void *context)
{
    struct transit *transit = context;
    struct http_reader *client = transit->exchange->client;
    struct buffer *body = &client->message.body;
    struct error err;
    if (!transit->exchange->answered && !http_invite_body(client))
        return CURL_READFUNC_ABORT;
    while (!body->size && !client->message.complete) {
        if (!client->unread.size && poll(&(struct pollfd){.fd = client->fd, .events = POLLIN}, 1, 0) <= 0) {
            transit->exchange->dial->paused = true;
            return CURL_READFUNC_PAUSE;
        }
        if (!http_read_more(client, &err))
            return CURL_READFUNC_ABORT;
    }
    size_t size = (size_t)min64((int64_t)(one * room), (int64_t)(body->size - transit->sent_bytes));
    if (!ledger_spend(transit->exchange->ledger, TO_SERVER, size))
        return CURL_READFUNC_ABORT;
    memcpy(out, buffer_text(body) + transit->sent_bytes, size);
    if (transit->exchange->service)
        transit->exchange->watcher.request(transit->exchange->watcher.context, out, size);
    transit->sent_bytes += size;
    if (transit->sent_bytes == body->size) {
        buffer_resize(body, 0);
        transit->sent_bytes = 0;
    }
    return size;
}

/* The response. */

static bool passes_to_client(const struct transit *transit, const char *name)
{
    /* A service's body is decoded, so that it can be scrubbed; and its cookie could be as good as the credential. */
    bool withheld = strcasecmp(name, "Content-Encoding") == 0 || strcasecmp(name, "Set-Cookie") == 0;
    return http_passes_on(&transit->response, name) && !(transit->exchange->service && withheld);
}

/* The server's Content-Length, if that is the length of the body that we pass on; else NULL. */
static const char *body_length(const struct transit *transit)
{
    const struct http_message *response = &transit->response;
    bool recoded = http_header(response, "Transfer-Encoding") || transit->exchange->watcher.changes_length ||
                   transit->links.from || (transit->exchange->service && http_header(response, "Content-Encoding"));
    return recoded ? NULL : http_header(response, "Content-Length");
}

/* Changes the links in a package index's redirect now, and those in its page as that comes. */
static void start_rewriting_links(struct transit *transit)
{
    const struct service *service = transit->exchange->service;
    if (!service || !service->links_from)
        return;
    transit->links = (struct link_rewriter){.from = service->links_from, .to = service->links_to};
    for (size_t i = 0; i < transit->response.values.count; i++) {
        OWNED_MEMORY char *value = transit->response.values.items[i];
        struct buffer changed = {0};
        links_rewrite(&transit->links, value, strlen(value), true, &changed);
        transit->response.values.items[i] = buffer_take(&changed);
    }
    const char *type = http_header(&transit->response, "Content-Type");
    if (!type || !(strcasestr(type, "html") || strcasestr(type, "json")))
        transit->links.from = NULL;
}

static bool send_head(struct transit *transit)
{
    start_rewriting_links(transit);
    struct exchange *exchange = transit->exchange;
    const struct http_message *request = &exchange->client->message, *response = &transit->response;
    const char *length = body_length(transit);
    transit->chunked = !length && http_has_body(request, response->status) && !request->old;
    exchange->reusable = request->keep_alive;

    struct buffer *head = &transit->head;
    for (size_t i = 0; i < response->names.count; i++)
        if (passes_to_client(transit, response->names.items[i]))
            buffer_printf(head, "%s: %s\r\n", response->names.items[i], response->values.items[i]);
    scrub(transit->secrets, head->data, head->size);
    if (exchange->service && !exchange->watcher.head(exchange->watcher.context, response, head))
        return false;
    if (length)
        buffer_printf(head, "Content-Length: %s\r\n", length);
    if (transit->chunked)
        buffer_add(head, "Transfer-Encoding: chunked\r\n");
    buffer_add(head, exchange->reusable ? "\r\n" : "Connection: close\r\n\r\n");
    scrub(transit->secrets, head->data, head->size);
    exchange->answered = true;
    return write_all(exchange->client->fd, head->data, head->size);
}

static bool take_head_line(struct transit *transit, const char *line)
{
    struct http_message *response = &transit->response;
    if (!transit->head.size) {
        const char *status = strchrnul(line, ' ');
        response->status = (int)strtol(status, NULL, 10);
        buffer_printf(&transit->head, "HTTP/1.1%s\r\n", status);
    } else if (*line) {
        const char *colon = strchrnul(line, ':');
        OWNED_MEMORY char *name = xstrndup(line, (size_t)(colon - line));
        if (*colon && http_is_token(name)) {
            strings_add(&response->names, name);
            strings_add(&response->values, colon + 1 + strspn(colon + 1, " \t"));
        }
    } else if (response->status >= 200) {
        return send_head(transit);
    } else {
        forget_head(transit);
    }
    transit->head_bytes += strlen(line);
    return transit->head_bytes < HEAD_MAX_BYTES && response->names.count < HEADERS_MAX;
}

static size_t on_response_line(char *data, size_t one, size_t size, void *context)
{
    struct transit *transit = context;
    OWNED_MEMORY char *line = xstrndup(data, one * size);
    line[strcspn(line, "\r\n")] = '\0';
    /* Lines after the head are trailers, which are dropped. */
    bool taken = ledger_spend(transit->exchange->ledger, TO_CLIENT, size) &&
                 (transit->exchange->answered || take_head_line(transit, line));
    return taken ? size : 0;
}

static bool send_scrubbed(struct transit *transit, bool at_end)
{
    struct buffer *body = &transit->undecided;
    scrub(transit->secrets, body->data, body->size);
    size_t ready = body->size - (at_end ? 0 : scrub_undecided(transit->secrets, body->data, body->size));
    const struct exchange *exchange = transit->exchange;
    OWNED(buffer) struct buffer watched = {0};
    if (exchange->service) {
        OWNED(buffer) struct buffer linked = {0};
        links_rewrite(&transit->links, buffer_text(body), ready, at_end, &linked);
        exchange->watcher.body(exchange->watcher.context, buffer_text(&linked), linked.size, at_end, &watched);
    }
    bool sent =
        http_write_body(exchange->client->fd, transit->chunked, buffer_text(exchange->service ? &watched : body),
                        exchange->service ? watched.size : ready);
    buffer_consume(body, ready);
    return sent;
}

static size_t on_response_body(char *data, size_t one, size_t size, void *context)
{
    struct transit *transit = context;
    if (!ledger_spend(transit->exchange->ledger, TO_CLIENT, one * size))
        return 0;
    buffer_append(&transit->undecided, data, size);
    return send_scrubbed(transit, false) ? size : 0;
}

static void set_options(CURL *curl, struct transit *transit)
{
    const struct http_message *request = &transit->exchange->client->message;
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    if (same_text(request->method, "HEAD")) {
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    } else if (request->chunked || request->length_bytes >= 0) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->length_bytes);
    }
    /* This also makes libcurl decode what a server compresses unasked, and fail where it cannot. */
    if (transit->exchange->service)
        curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, on_connected);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, transit);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_request_body);
    curl_easy_setopt(curl, CURLOPT_READDATA, transit);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_response_line);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transit);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_response_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transit);
}

bool exchange_run(struct exchange *exchange, struct error *err)
{
    const struct upstream *upstream = &exchange->dial->rules->upstream;
    OWNED(strings) struct strings secrets = {0};
    OWNED(transit) struct transit transit = {.exchange = exchange, .secrets = &secrets};
    if (exchange->service)
        strings_extend(&secrets, (const char *const *)exchange->service->secrets.items);
    if (upstream_serves(upstream, &exchange->url.endpoint) && !exchange->url.tls) {
        if (upstream->user && same_text(exchange->client->message.method, "TRACE"))
            return error_invalid(err, "TRACE could make the upstream proxy echo its credential");
        strings_extend(&secrets, (const char *const *)upstream->secrets.items);
    }
    if (!dial_aim(exchange->dial, &exchange->url, exchange->service, err))
        return false;
    OWNED(header_list) struct curl_slist *headers = request_headers(&transit);
    curl_easy_setopt(exchange->dial->curl, CURLOPT_HTTPHEADER, headers);
    set_options(exchange->dial->curl, &transit);

    bool done = dial_perform(exchange->dial, err);
    dial_end(exchange->dial);
    if (!done) {
        /* libcurl may quote the server; and a transfer that was cut at the limit fails for that reason. */
        scrub(transit.secrets, err->message, strlen(err->message));
        ledger_check_bytes(exchange->ledger, err);
        return false;
    }
    if (!exchange->answered)
        return error_transient(err, "the server closed the connection without a whole answer");
    exchange->reusable &= send_scrubbed(&transit, true) && http_end_body(exchange->client->fd, transit.chunked) &&
                          exchange->client->message.complete;
    return true;
}
