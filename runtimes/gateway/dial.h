/* Every connection that the gateway makes goes through here. libcurl resolves the name, and asks us for a socket for
 * each address that it wants to try: so the address that is checked is the one that is connected to.
 * An upstream proxy resolves the name itself, so there we can check only what it resolves to here. */
#pragma once

#include <curl/curl.h>
#include <sys/socket.h>

#include "runtimes/gateway/rules.h"

/* How long a silent server is waited for once its client has stopped writing. */
enum { HALF_CLOSED_LIMIT_MS = 60 * 1000 };

/* Starts as {.rules = ..., .client_fd = ...}. It keeps connections open from one transfer to the next. */
struct dial {
    const struct rules *rules;
    int client_fd;    /* a transfer is given up when this socket's peer goes */
    uint32_t stream;  /* the number of the client's stream, or 0 */
    CURL *curl;       /* for the caller's own options, after dial_aim */
    bool sends_login; /* set before dial_aim: without TLS, the address must then be a private one */
    bool paused;      /* set by a read callback that pauses until the client has sent more */
    int failure;      /* why the last transfer failed, as an errno such as ETIMEDOUT; or 0 */

    CURLM *multi;
    const struct service *service;
    bool proxied;
    bool exposes_login;
    bool tried;      /* some address passed the check */
    const char *bar; /* the class of a refused address, such as "private" */
    char reason[CURL_ERROR_SIZE];
};

/* Checks the host's name, and prepares a transfer. `service` is NULL unless the URL is that service's. */
MUST_CHECK bool dial_aim(struct dial *dial, const struct url *url, const struct service *service, struct error *err);
/* NULL if the transfer that was prepared may go to this address; otherwise its class, such as "private". */
const char *dial_address_bar(const struct dial *dial, const struct address *address);
/* Runs the transfer. A refused address is an ERROR_INVALID, and a failure that may pass an ERROR_TRANSIENT. */
MUST_CHECK bool dial_perform(struct dial *dial, struct error *err);
/* Checks the host and opens a plain TCP connection. Returns the socket, which the dial still owns, or -1. */
int dial_connect(struct dial *dial, const struct endpoint *endpoint, struct error *err);
/* The HTTP status for a request that failed with that error. */
int dial_status(const struct dial *dial, const struct error *err);
/* The address that the last transfer went to. */
const char *dial_address(const struct dial *dial);
/* Forgets the transfer, so that none of its callbacks is called again. */
void dial_end(struct dial *dial);
void dial_cleanup(struct dial *dial);
