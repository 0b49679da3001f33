/* The part of the ledger that is about service calls: their rates, and the link to the host, which holds the budgets
 * and the transcript. Safe from several threads. */
#pragma once

#include "jobs/result/service_call.h"
#include "runtimes/gateway/ledger.h"

struct call_ledger;

/* Borrows `events`, and the non-blocking socket of runtimes/attempt/call_message.h. */
struct call_ledger *call_ledger_new(const struct rules *rules, struct ledger *events, int host_fd);
void call_ledger_free(struct call_ledger *ledger);

/* Waits for the rate of the port's service, and then numbers and counts the call. A budget's refusal is an
 * ERROR_INVALID. It gives up when the client does. After a success, call_ledger_end must follow. */
MUST_CHECK bool call_ledger_begin(struct call_ledger *ledger, const struct port *port, int client_fd,
                                  struct service_call *call, struct error *err);
void call_ledger_end(struct call_ledger *ledger, struct service_call *call);
/* Whether a call has begun, and the host has yet to hear of its end. */
bool call_ledger_is_open(const struct call_ledger *ledger);
/* In a replay: numbers the call, and asks what its answer was. */
MUST_CHECK bool call_ledger_recall(struct call_ledger *ledger, struct service_call *call, struct service_call *answer,
                                   struct error *err);

/* Whether the port's API takes the option that makes a stream state its usage, as far as its replies have shown. */
enum usage_option { USAGE_OPTION_UNTRIED, USAGE_OPTION_TAKEN, USAGE_OPTION_REFUSED };
_Atomic enum usage_option *call_ledger_usage_option(struct call_ledger *ledger, const struct port *port);

/* What all calls share: the memory for requests that are read whole, and the size of the attempt's transcript. */
enum call_room { ROOM_REQUESTS, ROOM_TRANSCRIPT };

/* Takes room if there is that much. A negative size gives it back. */
bool call_ledger_take_room(struct call_ledger *ledger, enum call_room room, int64_t size_bytes);
