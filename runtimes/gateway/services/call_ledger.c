#include "runtimes/gateway/services/call_ledger.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "jobs/base/clock.h"
#include "jobs/base/files.h"
#include "jobs/base/thread.h"
#include "jobs/base/units.h"
#include "runtimes/attempt/call_message.h"

#define ROOM_BYTES (128 * MIB)
enum { ASK_AGAIN_MS = 50 };

/* The calls of one service pass it one at a time. */
struct turnstile {
    pthread_mutex_t lock;
    int64_t *free_ms; /* a ring: for each of the last rate.calls calls, the steady time at which it stops counting */
    int64_t passed;
    _Atomic enum usage_option usage_option;
};

struct call_ledger {
    const struct rules *rules;
    struct ledger *events;
    struct turnstile *turnstiles; /* one for each port */
    _Atomic int64_t sequence;
    _Atomic int64_t open_calls;
    _Atomic int64_t room_bytes[2];

    pthread_mutex_t sending_lock;
    struct channel sending;
    pthread_mutex_t asking_lock; /* from a question to its answer */
    struct channel answers;
};

struct call_ledger *call_ledger_new(const struct rules *rules, struct ledger *events, int host_fd)
{
    struct call_ledger *ledger = xcalloc(1, sizeof(*ledger));
    ledger->rules = rules;
    ledger->events = events;
    ledger->sending = ledger->answers = (struct channel){.in_fd = host_fd, .out_fd = host_fd};
    pthread_mutex_init(&ledger->sending_lock, NULL);
    pthread_mutex_init(&ledger->asking_lock, NULL);
    ledger->turnstiles = xcalloc(rules->port_count + 1, sizeof(*ledger->turnstiles));
    for (size_t i = 0; i < rules->port_count; i++) {
        const struct service *service = rules->ports[i].service;
        pthread_mutex_init(&ledger->turnstiles[i].lock, NULL);
        if (service && service->rate.calls)
            ledger->turnstiles[i].free_ms = xcalloc((size_t)service->rate.calls, sizeof(int64_t));
    }
    return ledger;
}

void call_ledger_free(struct call_ledger *ledger)
{
    if (!ledger)
        return;
    for (size_t i = 0; i < ledger->rules->port_count; i++)
        free(ledger->turnstiles[i].free_ms);
    free(ledger->turnstiles);
    channel_cleanup(&ledger->sending);
    channel_cleanup(&ledger->answers);
    free(ledger);
}

static bool tell(struct call_ledger *ledger, struct service_call *call, enum call_news news)
{
    LOCKED(&ledger->sending_lock);
    call->facts.news = news;
    return call_message_send(&ledger->sending, call);
}

static bool ask(struct call_ledger *ledger, struct service_call *call, enum call_news news, struct service_call *answer,
                struct error *err)
{
    LOCKED(&ledger->asking_lock);
    enum frame_status status = tell(ledger, call, news) ? FRAME_MISSING : FRAME_BROKEN;
    struct frame frame;
    while (status == FRAME_MISSING && channel_await(&ledger->answers, -1, NEVER_MS, &frame, err))
        status = call_message_take(answer, &frame);
    return status == FRAME_FOUND || error_set(err, "the store cannot record the call");
}

/* A client that has given up looks like one that has half-closed, which is believed only of one that has hardly waited:
 * a call that nobody reads still costs. */
static bool pause_until(int client_fd, int64_t since_ms, int64_t until_ms, struct error *err)
{
    bool waits_long = max64(until_ms, clock_steady_ms()) - since_ms > SECOND_MS;
    return !fd_ready(client_fd, waits_long ? POLLRDHUP : 0, clock_poll_timeout(until_ms)) ||
           error_set(err, "the job's connection closed while the call waited");
}

static bool await_budget(struct call_ledger *ledger, int client_fd, int64_t since_ms, struct service_call *call,
                         struct error *err)
{
    bool has_waited = false;
    do {
        OWNED(service_call) struct service_call answer = {0};
        call->facts.started_ms = clock_now_ms();
        if (!ask(ledger, call, CALL_ASKS, &answer, err))
            return false;
        if (answer.facts.news != CALL_WAITS)
            return answer.facts.news == CALL_GOES || error_invalid(err, "%s", buffer_text(&answer.problem));
        if (!has_waited)
            ledger_note(ledger->events, EVENT_WAITED,
                        "service %s: call %lld waits, because the estimates for the calls under way fill %s",
                        buffer_text(&call->service), (long long)call->facts.sequence, buffer_text(&answer.problem));
        has_waited = true;
    } while (pause_until(client_fd, since_ms, clock_steady_ms() + ASK_AGAIN_MS, err));
    return false;
}

bool call_ledger_begin(struct call_ledger *ledger, const struct port *port, int client_fd, struct service_call *call,
                       struct error *err)
{
    const struct rate *rate = &port->service->rate;
    struct turnstile *turnstile = &ledger->turnstiles[port - ledger->rules->ports];
    int64_t since_ms = clock_steady_ms();
    LOCKED(&turnstile->lock);
    int64_t *free_ms = rate->calls ? &turnstile->free_ms[turnstile->passed % rate->calls] : NULL;
    if ((free_ms || port->has_budget) && !pause_until(client_fd, since_ms, free_ms ? *free_ms : 0, err))
        return false;
    call->facts.sequence = ++ledger->sequence;
    call->facts.started_ms = clock_now_ms();
    if (!port->has_budget)
        tell(ledger, call, CALL_BEGINS);
    else if (!await_budget(ledger, client_fd, since_ms, call, err))
        return false;
    if (free_ms)
        *free_ms = clock_steady_ms() + rate->period_ms;
    turnstile->passed++;
    ledger->open_calls++;
    return true;
}

void call_ledger_end(struct call_ledger *ledger, struct service_call *call)
{
    tell(ledger, call, CALL_ENDS); /* if the host has gone, the estimate stands */
    ledger->open_calls--;
}

bool call_ledger_is_open(const struct call_ledger *ledger)
{
    return ledger->open_calls > 0;
}

bool call_ledger_recall(struct call_ledger *ledger, struct service_call *call, struct service_call *answer,
                        struct error *err)
{
    call->facts.sequence = ++ledger->sequence;
    call->facts.started_ms = clock_now_ms();
    return ask(ledger, call, CALL_RECALLS, answer, err);
}

_Atomic enum usage_option *call_ledger_usage_option(struct call_ledger *ledger, const struct port *port)
{
    return &ledger->turnstiles[port - ledger->rules->ports].usage_option;
}

bool call_ledger_take_room(struct call_ledger *ledger, enum call_room room, int64_t size_bytes)
{
    if (atomic_fetch_add(&ledger->room_bytes[room], size_bytes) + size_bytes <= ROOM_BYTES || size_bytes <= 0)
        return true;
    ledger->room_bytes[room] -= size_bytes;
    return false;
}
