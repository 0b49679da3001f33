#include "runtimes/gateway/dial.h"

#include <errno.h>
#include <llhttp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <string.h>

#include "jobs/base/clock.h"
#include "jobs/base/files.h"

enum { BUFFER_BYTES = 128 * 1024 };

const char *dial_address_bar(const struct dial *dial, const struct address *address)
{
    if (dial->service)
        return service_may_be_at(dial->service, address) ? NULL : "public";
    if (dial->exposes_login && !address_class(address))
        return "public";
    return rules_address_bar(dial->rules, address);
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *wanted)
{
    struct dial *dial = context;
    struct address address;
    if (purpose != CURLSOCKTYPE_IPCXN || !address_of_socket(&wanted->addr, &address))
        return CURL_SOCKET_BAD;
    const char *bar = dial->proxied ? NULL : dial_address_bar(dial, &address);
    if (bar) {
        dial->bar = bar;
        return CURL_SOCKET_BAD;
    }
    dial->tried = true;
    return socket(wanted->family, wanted->socktype | SOCK_CLOEXEC, wanted->protocol);
}

static void set_options(struct dial *dial)
{
    CURL *curl = dial->curl;
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, dial);
    /* A proxy from the host's environment would connect to addresses that we never see. */
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, dial->reason);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)dial->rules->connect_timeout_ms);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
}

static bool set_authorities(const struct dial *dial, struct error *err)
{
    const struct buffer *certificates = &dial->rules->certificates;
    struct curl_blob blob = {certificates->data, certificates->size, CURL_BLOB_NOCOPY};
    /* The blob takes the place of the host's bundle, but Debian's libcurl also looks in a folder. */
    if (dial->rules->only_certificates)
        curl_easy_setopt(dial->curl, CURLOPT_CAPATH, NULL);
    return !blob.len || curl_easy_setopt(dial->curl, CURLOPT_CAINFO_BLOB, &blob) == CURLE_OK ||
           error_set(err, "this libcurl cannot take the policy's ca_file; use one that is built with OpenSSL");
}

static bool refuse_address(const struct dial *dial, struct error *err)
{
    if (dial->service)
        return error_invalid(err, "its address is public, so its url in the policy must start with https://");
    if (dial->exposes_login && (!dial->bar || same_text(dial->bar, "public")))
        return error_invalid(err, "its address is public, so its login is sent only to an https:// URL");
    /* The address itself is left out: a job could map the host's network by asking for names. */
    return error_invalid(err, "its address is %s, and is not in the policy's network.private", dial->bar);
}

/* The proxy may take any of the name's addresses. A name that only the proxy can resolve counts as public. */
static bool check_for_proxy(struct dial *dial, const struct url *url, struct error *err)
{
    struct addrinfo *found = NULL;
    struct address address;
    if (dial->service && (url->tls || !dial->service->has_credential))
        return true;
    if (getaddrinfo(url->endpoint.host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return (!dial->service && !dial->exposes_login) || refuse_address(dial, err);
    for (const struct addrinfo *each = found; each && !dial->bar; each = each->ai_next)
        if (address_of_socket(each->ai_addr, &address))
            dial->bar = dial_address_bar(dial, &address);
    freeaddrinfo(found);
    return !dial->bar || refuse_address(dial, err);
}

static void set_proxy(const struct dial *dial)
{
    const struct upstream *upstream = &dial->rules->upstream;
    curl_easy_setopt(dial->curl, CURLOPT_PROXY, upstream->url);
    curl_easy_setopt(dial->curl, CURLOPT_NOPROXY, ""); /* not the environment's */
    curl_easy_setopt(dial->curl, CURLOPT_PROXYUSERNAME, upstream->user);
    curl_easy_setopt(dial->curl, CURLOPT_PROXYPASSWORD, upstream->password);
    curl_easy_setopt(dial->curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
}

bool dial_aim(struct dial *dial, const struct url *url, const struct service *service, struct error *err)
{
    if (!service && !rules_check_host(dial->rules, &url->endpoint, err))
        return false;
    dial_end(dial);
    if (!dial->multi)
        dial->multi = curl_multi_init();
    dial->curl = curl_easy_init();
    if (!dial->multi || !dial->curl)
        return error_set(err, "libcurl could not start");
    dial->service = service;
    dial->exposes_login = dial->sends_login && !url->tls;
    dial->tried = dial->paused = false;
    dial->failure = 0;
    dial->bar = NULL;
    dial->reason[0] = '\0';
    set_options(dial);
    dial->proxied = upstream_serves(&dial->rules->upstream, &url->endpoint);
    if ((url->tls && !set_authorities(dial, err)) || (dial->proxied && !check_for_proxy(dial, url, err)))
        return false;
    if (dial->proxied)
        set_proxy(dial);

    /* Built from the host that was checked, so that libcurl cannot read another out of it. */
    OWNED_MEMORY char *text =
        xasprintf("%s://%s%s%s", url->tls ? "https" : "http", endpoint_text(&url->endpoint, 0).text,
                  url->rest[0] == '/' ? "" : "/", url->rest);
    return curl_easy_setopt(dial->curl, CURLOPT_URL, text) == CURLE_OK || error_set(err, "libcurl rejects the URL");
}

static bool client_has_gone(const struct dial *dial, int64_t silent_ms)
{
    return fd_ready(dial->client_fd, silent_ms > HALF_CLOSED_LIMIT_MS ? POLLRDHUP : 0, 0);
}

static CURLcode transfer(struct dial *dial)
{
    if (curl_multi_add_handle(dial->multi, dial->curl) != CURLM_OK)
        return CURLE_FAILED_INIT;
    int64_t active_ms = clock_steady_ms();
    for (int running, ready; curl_multi_perform(dial->multi, &running) == CURLM_OK;) {
        if (!running) {
            CURLMsg *done = curl_multi_info_read(dial->multi, &(int){0});
            return done ? done->data.result : CURLE_FAILED_INIT;
        }
        if (client_has_gone(dial, clock_steady_ms() - active_ms))
            return CURLE_ABORTED_BY_CALLBACK;
        struct curl_waitfd client = {.fd = dial->client_fd, .events = dial->paused ? CURL_WAIT_POLLIN : 0};
        if (curl_multi_poll(dial->multi, &client, 1, SECOND_MS, &ready) != CURLM_OK)
            break;
        if (ready)
            active_ms = clock_steady_ms();
        if (dial->paused && client.revents) {
            dial->paused = false;
            curl_easy_pause(dial->curl, CURLPAUSE_CONT);
        }
    }
    return CURLE_FAILED_INIT;
}

static bool is_transient(CURLcode code)
{
    static const CURLcode codes[] = {
        CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_RESOLVE_PROXY, CURLE_COULDNT_CONNECT, CURLE_OPERATION_TIMEDOUT,
        CURLE_PARTIAL_FILE,         CURLE_GOT_NOTHING,           CURLE_SEND_ERROR,      CURLE_RECV_ERROR,
        CURLE_SSL_CONNECT_ERROR,
    };
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (code == codes[i])
            return true;
    return false;
}

bool dial_perform(struct dial *dial, struct error *err)
{
    CURLcode code = transfer(dial);
    if (code == CURLE_OK)
        return true;
    long failure = 0;
    curl_easy_getinfo(dial->curl, CURLINFO_OS_ERRNO, &failure);
    dial->failure = code == CURLE_OPERATION_TIMEDOUT ? ETIMEDOUT : (int)failure;
    if (dial->bar && !dial->tried)
        return refuse_address(dial, err);
    if (code == CURLE_ABORTED_BY_CALLBACK || code == CURLE_WRITE_ERROR)
        return error_set(err, "the job's connection closed before the exchange was over");
    error_format(err, is_transient(code) ? ERROR_TRANSIENT : ERROR_SYSTEM, 0, "%s%s",
                 dial->reason[0] ? dial->reason : curl_easy_strerror(code),
                 code == CURLE_PEER_FAILED_VERIFICATION ? " (the policy's ca_file says whom to trust)" : "");
    return dial->proxied ? error_wrap(err, "through config.yaml's upstream_proxy") : false;
}

int dial_connect(struct dial *dial, const struct endpoint *endpoint, struct error *err)
{
    if (!dial_aim(dial, &(struct url){.endpoint = *endpoint, .rest = ""}, NULL, err))
        return -1;
    curl_easy_setopt(dial->curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(dial->curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(dial->curl, CURLOPT_FRESH_CONNECT, 1L);
    if (!dial_perform(dial, err))
        return -1;
    curl_socket_t fd = CURL_SOCKET_BAD;
    curl_easy_getinfo(dial->curl, CURLINFO_ACTIVESOCKET, &fd);
    if (fd == CURL_SOCKET_BAD)
        error_transient(err, "the connection closed at once");
    return fd;
}

int dial_status(const struct dial *dial, const struct error *err)
{
    return err->kind == ERROR_INVALID   ? HTTP_STATUS_FORBIDDEN
           : dial->failure == ETIMEDOUT ? HTTP_STATUS_GATEWAY_TIMEOUT
                                        : HTTP_STATUS_BAD_GATEWAY;
}

const char *dial_address(const struct dial *dial)
{
    const char *address = NULL;
    curl_easy_getinfo(dial->curl, CURLINFO_PRIMARY_IP, &address);
    return address ? address : "";
}

void dial_end(struct dial *dial)
{
    if (dial->multi && dial->curl)
        curl_multi_remove_handle(dial->multi, dial->curl);
    curl_easy_cleanup(TAKE(dial->curl));
}

void dial_cleanup(struct dial *dial)
{
    dial_end(dial);
    if (dial->multi)
        curl_multi_cleanup(TAKE(dial->multi));
}
