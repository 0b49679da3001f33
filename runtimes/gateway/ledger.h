/* The record of one gateway, and the limits that its connections share. Safe from several threads. */
#pragma once

#include "runtimes/channel/frame.h"
#include "runtimes/gateway/rules.h"
#include "runtimes/gateway/tunnel.h"

/* The limit on events of each kind, so that one kind cannot crowd out another. Later events are only counted. */
enum { LEDGER_EVENTS_MAX = 1000 };

enum event_kind { EVENT_ALLOWED, EVENT_REFUSED, EVENT_FAILED, EVENT_FETCHED, EVENT_LIMIT, EVENT_WAITED, EVENT_SUMMARY };

struct ledger;

struct ledger *ledger_new(const struct rules *rules, struct error *err);
void ledger_free(struct ledger *ledger);
DEFINE_OWNED(ledger, struct ledger, ledger_free)

void ledger_note(struct ledger *ledger, enum event_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);
/* Notes why `place` was not reached: a refusal for an ERROR_INVALID, else a failure. Then puts "sandbatch refused
 * PLACE" or the like in front of the message, which is for the job. Returns false. */
bool ledger_turn_down(struct ledger *ledger, const char *place, struct error *err);
/* For a traced job: records that a stream reached `place`, or why it did not. This adds no event. */
void ledger_note_destination(struct ledger *ledger, uint32_t stream, const char *place, const struct error *failure);
/* Notes the first refusal by a budget, for the job's reason and cause. */
void ledger_note_budget(struct ledger *ledger, const char *place, const char *why);
/* Notes the totals, if there was any decision. */
void ledger_sum_up(struct ledger *ledger);
/* Readable while events wait, and when a connection has ended. */
int ledger_fd(const struct ledger *ledger);
/* Queues the events that wait. */
void ledger_send(struct ledger *ledger, struct channel *channel);

/* These count open connections. ledger_enter returns the new count. */
int64_t ledger_enter(struct ledger *ledger);
void ledger_leave(struct ledger *ledger);
int64_t ledger_connections(struct ledger *ledger);
/* Waits for one of the policy's max_connections seats. False if the client goes first. */
bool ledger_take_seat(struct ledger *ledger, int client_fd);
void ledger_give_seat(struct ledger *ledger);
/* Readable while someone waits for a seat. */
int ledger_queue_fd(const struct ledger *ledger);
/* Counts bytes that are about to pass; false from the first that would pass the limit. The context is the ledger. */
bool ledger_spend(void *context, enum direction direction, size_t size);
/* An ERROR_INVALID once the limit on bytes has been reached. */
bool ledger_check_bytes(struct ledger *ledger, struct error *err);
