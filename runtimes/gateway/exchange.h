/* One HTTP request of a job, sent on through libcurl, and its response. Both bodies stream, also at the same time.
 * No redirect is followed. */
#pragma once

#include "runtimes/gateway/dial.h"
#include "runtimes/gateway/http.h"
#include "runtimes/gateway/ledger.h"

struct exchange {
    struct http_reader *client; /* with the request's head read */
    struct dial *dial;
    struct ledger *ledger;
    struct url url;
    const struct service *service; /* or NULL */
    const char *label;             /* the request, as events name it */

    /* What happened. */
    bool answered; /* the client has had the head of a response */
    bool reusable; /* its connection can carry another request */
};

/* Errors are those of dial_aim and dial_perform. */
MUST_CHECK bool exchange_run(struct exchange *exchange, struct error *err);
