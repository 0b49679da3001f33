/* One HTTP request of a job, sent on through libcurl, and its response. Both bodies stream, also at the same time.
 * No redirect is followed. */
#pragma once

#include "runtimes/gateway/dial.h"
#include "runtimes/gateway/http.h"
#include "runtimes/gateway/ledger.h"

/* Sees a service's exchange go by. What it sees of the response is scrubbed. */
struct exchange_watcher {
    void *context;
    void (*request)(void *context, const char *data, size_t size);
    /* `head` lacks the headers of its framing, and its empty line. False drops the response before the client has
     * seen any of it, and the exchange fails. */
    bool (*head)(void *context, const struct http_message *response, const struct buffer *head);
    /* Appends what the client is to get to `out`. */
    void (*body)(void *context, const char *data, size_t size, bool at_end, struct buffer *out);
    bool changes_length;
};

struct exchange {
    struct http_reader *client; /* with the request's head read */
    struct dial *dial;
    struct ledger *ledger;
    struct url url;
    const struct service *service;   /* or NULL */
    const char *label;               /* the request, as events name it */
    struct exchange_watcher watcher; /* set for a service */

    /* What happened. */
    bool connected; /* the server may have had the request */
    bool answered;  /* the client has had the head of a response */
    bool reusable;  /* its connection can carry another request */
};

/* Errors are those of dial_aim and dial_perform. */
MUST_CHECK bool exchange_run(struct exchange *exchange, struct error *err);
