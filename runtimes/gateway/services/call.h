/* One request of a job to a service: checked, counted, sent on and recorded; or, in a replay, answered from the record.
 * What the gateway itself has to say is a JSON error, in a form that OpenAI's and Anthropic's SDKs both show. */
#pragma once

#include "runtimes/gateway/exchange.h"
#include "runtimes/gateway/services/call_ledger.h"

/* `exchange` has its client, with the head read, its dial and its ledger. Says whether another request may follow. */
bool call_serve(struct call_ledger *calls, const struct rules *rules, const struct port *port,
                struct exchange *exchange);
