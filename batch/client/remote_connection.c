#include "batch/client/remote_connection.h"

#define CURL_DISABLE_TYPECHECK /* its macros call the functions by name */
#include <ctype.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "batch/output/error_output.h"
#include "batch/output/notice.h"
#include "jobs/base/clock.h"
#include "jobs/base/signals.h"
#include "jobs/base/text.h"
#include "jobs/base/units.h"
#include "jobs/policy/network_rules.h"

/* For how long a request is sent again: to a server that has been reached before, to one that has not, and once a
 * signal has asked the command to end. */
#define PATIENCE_MS (2 * MINUTE_MS)
#define FIRST_PATIENCE_MS (2 * SECOND_MS)
#define SIGNALLED_PATIENCE_MS (3 * SECOND_MS)
#define TELL_AFTER_MS (10 * SECOND_MS)
#define REPLY_HEAD_BYTES_MAX GIB
enum { PAUSE_MS = 200, CONNECT_SECONDS = 15, SILENT_READ_SECONDS = 120, SILENT_CHANGE_SECONDS = 600 };

/* Linking libcurl would add about 8 ms to the start of every local command, so it is loaded on demand. */
static void *libcurl;
#define CURL(name) ((__typeof__(&curl_##name))dlsym(libcurl, "curl_" #name))
#define SET(connection, option, value) CURL(easy_setopt)((connection)->easy, CURLOPT_##option, value)

struct remote_connection {
    char *label; /* the URL, for messages */
    char *base;  /* what a route is appended to */
    CURL *easy;
    CURLM *multi;
    struct curl_slist *headers;
    bool was_reached;
    char problem[CURL_ERROR_SIZE];
};

static bool is_loopback(const char *host)
{
    struct address address;
    if (same_text(host, "localhost")) /* libcurl asks no resolver about this name */
        return true;
    /* By its spelling, since address_class also counts an address that only carries a loopback one, as NAT64's do. */
    return address_parse(host, &address) &&
           (starts_with(address_text(&address).text, "127.") || same_text(address_text(&address).text, "::1"));
}

/* No message quotes the URL before it is known to hold no password. */
static bool use_url(struct remote_connection *connection, const char *text, struct error *err)
{
    struct url url = {0};
    connection->label = xstrdup(text);
    if (starts_with(text, "unix:")) {
        connection->base = xstrdup("http://localhost");
        SET(connection, UNIX_SOCKET_PATH, text + strlen("unix:"));
    } else if (strchr(text, '@')) {
        return error_invalid(err, "the server's URL must hold no token; put that in SANDBATCH_TOKEN or a file");
    } else if (!url_parse(text, &url, err) || strpbrk(url.rest, "?#")) {
        return error_invalid(err,
                             "the server's URL must be like https://HOST/PATH, http://127.0.0.1:8080 or unix:PATH");
    } else if (!url.tls && !is_loopback(url.endpoint.host)) {
        return error_invalid(err, "%s is not loopback, so the token would cross the network in the clear; use https://",
                             url.endpoint.host);
    } else {
        connection->base =
            xasprintf("%s://%s%.*s", url.tls ? "https" : "http", endpoint_text(&url.endpoint, url.tls ? 443 : 80).text,
                      (int)strlen(url.rest) - ends_with(url.rest, "/"), url.rest);
    }
    if (!url.tls || is_loopback(url.endpoint.host))
        SET(connection, PROXY, "");
    return true;
}

static bool use_token(struct remote_connection *connection, const char *given, struct error *err)
{
    given += utf8_bom_size(given);
    given += strspn(given, " \t\r\n");
    size_t size = 0;
    while (isgraph((unsigned char)given[size]))
        size++;
    if (!size || size > 1024 || given[size + strspn(given + size, " \t\r\n")])
        return error_as(err, CODE_UNAUTHENTICATED, "the token must be one word, as `sandbatch token add` printed it");
    OWNED_MEMORY char *authorization = xasprintf("Authorization: Bearer %.*s", (int)size, given);
    connection->headers = CURL(slist_append)(NULL, authorization);
    connection->headers = CURL(slist_append)(connection->headers, "Content-Type: application/octet-stream");
    SET(connection, HTTPHEADER, connection->headers);
    return true;
}

DEFINE_OWNED(remote_connection, struct remote_connection, remote_disconnect)

struct remote_connection *remote_connect(const struct remote_settings *settings, struct error *err)
{
    libcurl = dlopen("libcurl.so.4", RTLD_LAZY);
    if (!libcurl) {
        error_set(err, "%s; install libcurl4", dlerror());
        return NULL;
    }
    OWNED(remote_connection) struct remote_connection *connection = xcalloc(1, sizeof(*connection));
    connection->easy = CURL(easy_init)();
    connection->multi = CURL(multi_init)();
    SET(connection, ERRORBUFFER, connection->problem);
    SET(connection, USERAGENT, "sandbatch/" SANDBATCH_VERSION);
    SET(connection, NOSIGNAL, 1L);
    SET(connection, CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    SET(connection, TCP_KEEPALIVE, 1L);
    SET(connection, TCP_KEEPIDLE, 15L);
    SET(connection, TCP_KEEPINTVL, 5L);
    SET(connection, LOW_SPEED_LIMIT, 1L);
    if (settings->ca_file) {
        SET(connection, CAINFO, settings->ca_file);
        SET(connection, CAPATH, NULL);
    }
    if (!use_url(connection, settings->url, err) || !use_token(connection, settings->token, err))
        return NULL;
    return TAKE(connection);
}

void remote_disconnect(struct remote_connection *connection)
{
    if (!connection)
        return;
    CURL(easy_cleanup)(connection->easy);
    CURL(multi_cleanup)(connection->multi);
    CURL(slist_free_all)(connection->headers);
    free(connection->label);
    free(connection->base);
    free(connection);
}

/* A request over all its tries. */
struct exchange {
    struct remote_connection *connection;
    struct remote_request *request;
    struct error *err;
    struct buffer body;
    bool sink_failed;
    int64_t signalled_ms;     /* when a signal was first seen to be pending, or 0 */
    struct buffer first_head; /* of the reply whose data the sink has begun to get */
    size_t given_bytes;       /* to the sink, in all tries */

    /* Of the current try. */
    long status;
    struct buffer head; /* or the whole body, unless the status is 200 */
    bool has_head;
    size_t data_bytes;
};

static void exchange_cleanup(struct exchange *exchange)
{
    buffer_cleanup(&exchange->body);
    buffer_cleanup(&exchange->first_head);
    buffer_cleanup(&exchange->head);
}

/* Passes over what an earlier try has given to the sink. */
static bool take_data(struct exchange *exchange, const char *data, size_t size)
{
    const size_t known = (size_t)min64((int64_t)size, (int64_t)(exchange->given_bytes - exchange->data_bytes));
    const bool is_first = !exchange->data_bytes;
    exchange->data_bytes += size;
    if (is_first && !exchange->given_bytes)
        buffer_append(&exchange->first_head, exchange->head.data, exchange->head.size);
    else if (is_first && !same_text(exchange->first_head.data, exchange->head.data))
        return error_set(exchange->err, "what was being read has changed on the server; ask for it again");
    exchange->given_bytes += size - known;
    const struct remote_request *request = exchange->request;
    return known == size || !request->sink ||
           request->sink(request->context, data + known, size - known, exchange->err);
}

static size_t on_reply(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    struct exchange *exchange = context;
    size_t used = 0;
    CURL(easy_getinfo)(exchange->connection->easy, CURLINFO_RESPONSE_CODE, &exchange->status);
    while (used < size && !exchange->has_head) {
        const char *end = memchr(data + used, '\n', size - used);
        const size_t piece = end ? (size_t)(end + 1 - data) - used : size - used;
        buffer_append(&exchange->head, data + used, piece);
        used += piece;
        exchange->has_head = end && message_head_size(exchange->head.data, exchange->head.size);
    }
    if ((int64_t)exchange->head.size > REPLY_HEAD_BYTES_MAX)
        exchange->sink_failed = !error_set(exchange->err, "the server's answer is larger than the limit of 1G");
    else if (used < size && exchange->status == 200)
        exchange->sink_failed = !take_data(exchange, data + used, size - used);
    return exchange->sink_failed ? 0 : size;
}

/* Whether to stop waiting for the server now. */
static bool must_give_up(struct exchange *exchange)
{
    struct remote_request *request = exchange->request;
    request->stopped = request->stop_fd && fd_ready(request->stop_fd, POLLIN, 0);
    if (!exchange->signalled_ms && signals_pending())
        exchange->signalled_ms = clock_steady_ms();
    return request->stopped ||
           (exchange->signalled_ms && clock_steady_ms() > exchange->signalled_ms + SIGNALLED_PATIENCE_MS);
}

static CURLcode try_once(struct exchange *exchange)
{
    struct remote_connection *connection = exchange->connection;
    struct curl_waitfd stop = {exchange->request->stop_fd, CURL_WAIT_POLLIN, 0};
    buffer_cleanup(&exchange->head);
    exchange->has_head = false;
    exchange->data_bytes = 0;
    connection->problem[0] = '\0';
    CURL(multi_add_handle)(connection->multi, connection->easy);
    int running = 0;
    while (CURL(multi_perform)(connection->multi, &running) == CURLM_OK && running && !must_give_up(exchange))
        CURL(multi_poll)(connection->multi, &stop, stop.fd ? 1 : 0, PAUSE_MS, NULL);
    const CURLMsg *done = CURL(multi_info_read)(connection->multi, &running);
    const CURLcode result = done ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
    long sent_bytes = 0;
    CURL(easy_getinfo)(connection->easy, CURLINFO_REQUEST_SIZE, &sent_bytes);
    CURL(easy_getinfo)(connection->easy, CURLINFO_RESPONSE_CODE, &exchange->status);
    connection->was_reached |= sent_bytes > 0;
    CURL(multi_remove_handle)(connection->multi, connection->easy);
    return result;
}

static void explain_status(const struct exchange *exchange, struct error *err)
{
    const char *label = exchange->connection->label;
    OWNED(json) json_t *refusal = json_loadb(buffer_text(&exchange->head), exchange->head.size, 0, NULL);
    if (exchange->status / 100 == 3)
        error_invalid(err, "%s answers with a redirect, which the token must not follow; give the server's own URL",
                      label);
    else if (!error_from_record(refusal, err))
        error_set(err, "%s answered with HTTP status %ld, and not as sandbatch does", label, exchange->status);
    else if (exchange->status == 404 && starts_with(err->message, "there is no route"))
        error_invalid(err, "%s has no route for the command line; check the URL's path, or upgrade the server", label);
}

enum outcome { ANSWERED, REFUSED, WORTH_ANOTHER_TRY };

/* Sets the error, unless the answer is whole. */
static enum outcome judge(const struct exchange *exchange, CURLcode result, struct message *reply, struct error *err)
{
    const struct remote_connection *connection = exchange->connection;
    const char *problem = *connection->problem ? connection->problem : CURL(easy_strerror)(result);
    if (exchange->sink_failed)
        return REFUSED;
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
        error_set(err, "cannot trust %s: %s; SANDBATCH_CA_FILE names the certificates to trust", connection->label,
                  problem);
        return REFUSED;
    }
    if (exchange->status >= 300 && (result == CURLE_OK || exchange->head.size)) {
        explain_status(exchange, err);
        return exchange->status >= 502 && exchange->status <= 504 ? WORTH_ANOTHER_TRY : REFUSED;
    }
    if (result != CURLE_OK) {
        error_transient(err, "no answer from %s: %s", connection->label,
                        result == CURLE_ABORTED_BY_CALLBACK ? "a signal ended the wait" : problem);
        return WORTH_ANOTHER_TRY;
    }
    if (!message_read(buffer_text(&exchange->head), exchange->head.size, REPLY_HEAD_BYTES_MAX, reply, err)) {
        error_prefix(err, "the answer of %s", connection->label);
        return REFUSED;
    }
    /* A proxy may end a reply by closing the connection, and then only this shows that it was cut short. */
    if ((int64_t)exchange->data_bytes == json_integer_at(reply->head, "data_bytes", 0))
        return ANSWERED;
    error_transient(err, "the answer of %s was cut short", connection->label);
    return WORTH_ANOTHER_TRY;
}

static void prepare(struct exchange *exchange)
{
    struct remote_connection *connection = exchange->connection;
    const struct remote_request *request = exchange->request;
    OWNED(json) json_t *head = request->head;
    if (request->changes) {
        char key[33];
        random_hex(key, sizeof(key) - 1);
        message_set(head, "request", json_string(key));
    }
    message_append_head(&exchange->body, head);
    buffer_append(&exchange->body, request->size ? request->data : "", request->size);
    OWNED_MEMORY char *url =
        xasprintf("%s/v1/cli/%s/%s", connection->base, request->changes ? "change" : "read", request->operation);
    SET(connection, URL, url);
    SET(connection, POSTFIELDS, exchange->body.data);
    SET(connection, POSTFIELDSIZE_LARGE, (curl_off_t)exchange->body.size);
    SET(connection, LOW_SPEED_TIME, (long)(request->changes ? SILENT_CHANGE_SECONDS : SILENT_READ_SECONDS));
    SET(connection, WRITEFUNCTION, on_reply);
    SET(connection, WRITEDATA, exchange);
}

json_t *remote_send(struct remote_connection *connection, struct remote_request *request, struct error *err)
{
    OWNED(exchange) struct exchange exchange = {.connection = connection, .request = request, .err = err};
    prepare(&exchange);
    int64_t failing_since_ms = 0;
    for (bool told = false;;) {
        OWNED(message) struct message reply = {0};
        const enum outcome outcome = judge(&exchange, try_once(&exchange), &reply, err);
        if (outcome != WORTH_ANOTHER_TRY)
            return outcome == ANSWERED ? TAKE(reply.head) : NULL;
        failing_since_ms = failing_since_ms ? failing_since_ms : clock_steady_ms();
        const int64_t failing_ms = clock_steady_ms() - failing_since_ms;
        if (must_give_up(&exchange) || failing_ms > (connection->was_reached ? PATIENCE_MS : FIRST_PATIENCE_MS))
            break;
        if (!told && failing_ms > TELL_AFTER_MS) {
            notice("%s; trying again for up to %s", err->message, duration_text(PATIENCE_MS).text);
            told = true;
        }
        poll(NULL, 0, PAUSE_MS);
    }
    if (request->changes && connection->was_reached && exchange.status != 503)
        error_prefix(err, "`%s` may or may not have been carried out", request->operation);
    return NULL;
}
