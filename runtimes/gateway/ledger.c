#include "runtimes/gateway/ledger.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "jobs/base/text.h"
#include "jobs/base/units.h"

enum { DETAIL_MAX_BYTES = 1000 };

static const char *const kind_names[] = {
    [EVENT_ALLOWED] = "gateway_allowed", [EVENT_REFUSED] = "gateway_refused", [EVENT_FAILED] = "gateway_failed",
    [EVENT_FETCHED] = "fetched",         [EVENT_LIMIT] = "gateway_limit",     [EVENT_WAITED] = "gateway_waited",
    [EVENT_SUMMARY] = "gateway_summary",
};

struct ledger {
    int64_t max_bytes;
    int64_t max_connections;
    bool trace;
    int wake_fd;
    int seats_fd; /* a semaphore: the free seats */
    int queue_fd; /* another: those who wait for one */
    _Atomic int64_t connections;
    _Atomic int64_t counts[COUNT_OF(kind_names)];
    atomic_bool exhausted, crowded, over_budget;

    pthread_mutex_t lock; /* for the rest */
    int64_t bytes[2];     /* by direction */
    struct channel waiting;
};

struct ledger *ledger_new(const struct rules *rules, struct error *err)
{
    OWNED(ledger) struct ledger *ledger = xcalloc(1, sizeof(*ledger));
    ledger->max_bytes = rules->max_bytes;
    ledger->max_connections = rules->max_connections;
    ledger->trace = rules->trace;
    ledger->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    ledger->seats_fd = eventfd((unsigned)rules->max_connections, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    ledger->queue_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    pthread_mutex_init(&ledger->lock, NULL);
    if (ledger->wake_fd >= 0 && ledger->seats_fd >= 0 && ledger->queue_fd >= 0)
        return TAKE(ledger);
    error_errno(err, "making an eventfd");
    return NULL;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    fd_cleanup(&ledger->wake_fd);
    fd_cleanup(&ledger->seats_fd);
    fd_cleanup(&ledger->queue_fd);
    channel_cleanup(&ledger->waiting);
    pthread_mutex_destroy(&ledger->lock);
    free(ledger);
}

static void queue_fields(struct ledger *ledger, const struct buffer *fields)
{
    pthread_mutex_lock(&ledger->lock);
    channel_send(&ledger->waiting, FRAME_GATEWAY_EVENT, 0, fields->data, fields->size);
    pthread_mutex_unlock(&ledger->lock);
    eventfd_write(ledger->wake_fd, 1);
}

static void queue(struct ledger *ledger, enum event_kind kind, const char *refused, const char *detail)
{
    OWNED(buffer) struct buffer inert = {0};
    text_append_inert(&inert, detail, strnlen(detail, DETAIL_MAX_BYTES), false);
    OWNED(buffer) struct buffer fields = {0};
    fields_add(&fields, "kind", "%s", kind_names[kind]);
    fields_add(&fields, "detail", "%s", buffer_text(&inert));
    if (refused)
        fields_add(&fields, kind == EVENT_LIMIT ? "over_budget" : "refused", "%s", refused);
    queue_fields(ledger, &fields);
}

static void note(struct ledger *ledger, enum event_kind kind, const char *refused, const char *detail)
{
    int64_t count = ++ledger->counts[kind];
    if (count <= LEDGER_EVENTS_MAX)
        queue(ledger, kind, refused, detail);
    if (count == LEDGER_EVENTS_MAX + 1) {
        OWNED_MEMORY char *text =
            xasprintf("%s events after the first %d are only counted", kind_names[kind], LEDGER_EVENTS_MAX);
        queue(ledger, EVENT_LIMIT, NULL, text);
    }
}

void ledger_note(struct ledger *ledger, enum event_kind kind, const char *format, ...)
{
    OWNED_MEMORY char *detail = FORMAT_ARGUMENTS(format);
    note(ledger, kind, NULL, detail);
}

bool ledger_turn_down(struct ledger *ledger, const char *place, struct error *err)
{
    bool refused = err->kind == ERROR_INVALID;
    OWNED_MEMORY char *detail = xasprintf("%s: %s", place, err->message);
    note(ledger, refused ? EVENT_REFUSED : EVENT_FAILED, refused ? place : NULL, detail);
    return error_wrap(err, "sandbatch %s %s", refused ? "refused" : "could not reach", place);
}

void ledger_note_destination(struct ledger *ledger, uint32_t stream, const char *place, const struct error *failure)
{
    if (!ledger->trace)
        return;
    OWNED(buffer) struct buffer fields = {0};
    fields_add(&fields, "stream", "%" PRIu32, stream);
    fields_add(&fields, "destination", "%s", place);
    if (failure)
        fields_add(&fields, "error", "%s", kind_names[failure->kind == ERROR_INVALID ? EVENT_REFUSED : EVENT_FAILED]);
    queue_fields(ledger, &fields);
}

void ledger_note_budget(struct ledger *ledger, const char *place, const char *why)
{
    OWNED_MEMORY char *detail = xasprintf("%s: %s", place, why);
    if (!atomic_exchange(&ledger->over_budget, true))
        note(ledger, EVENT_LIMIT, detail, detail);
}

void ledger_sum_up(struct ledger *ledger)
{
    int64_t allowed = ledger->counts[EVENT_ALLOWED], refused = ledger->counts[EVENT_REFUSED];
    int64_t failed = ledger->counts[EVENT_FAILED];
    pthread_mutex_lock(&ledger->lock);
    int64_t sent = ledger->bytes[TO_SERVER], received = ledger->bytes[TO_CLIENT];
    pthread_mutex_unlock(&ledger->lock);
    if (allowed || refused || failed)
        ledger_note(ledger, EVENT_SUMMARY,
                    "%" PRId64 " allowed, %" PRId64 " refused, %" PRId64 " failed; %" PRId64 " bytes sent, %" PRId64
                    " received",
                    allowed, refused, failed, sent, received);
}

int ledger_fd(const struct ledger *ledger)
{
    return ledger->wake_fd;
}

void ledger_send(struct ledger *ledger, struct channel *channel)
{
    eventfd_read(ledger->wake_fd, &(eventfd_t){0});
    pthread_mutex_lock(&ledger->lock);
    buffer_append(&channel->outgoing, buffer_text(&ledger->waiting.outgoing), ledger->waiting.outgoing.size);
    buffer_cleanup(&ledger->waiting.outgoing);
    pthread_mutex_unlock(&ledger->lock);
}

int64_t ledger_enter(struct ledger *ledger)
{
    return ++ledger->connections;
}

void ledger_leave(struct ledger *ledger)
{
    /* Under the lock, so that whoever sees no connection left may free the ledger. */
    pthread_mutex_lock(&ledger->lock);
    ledger->connections--;
    eventfd_write(ledger->wake_fd, 1);
    pthread_mutex_unlock(&ledger->lock);
}

int64_t ledger_connections(struct ledger *ledger)
{
    pthread_mutex_lock(&ledger->lock);
    int64_t connections = ledger->connections;
    pthread_mutex_unlock(&ledger->lock);
    return connections;
}

bool ledger_take_seat(struct ledger *ledger, int client_fd)
{
    eventfd_t one;
    if (eventfd_read(ledger->seats_fd, &one) == 0)
        return true;
    if (!atomic_exchange(&ledger->crowded, true))
        ledger_note(ledger, EVENT_LIMIT, "connections waited at the policy's network.max_connections, %" PRId64,
                    ledger->max_connections);
    eventfd_write(ledger->queue_fd, 1);
    struct pollfd fds[] = {{.fd = ledger->seats_fd, .events = POLLIN}, {.fd = client_fd}};
    bool seated = false;
    while (!seated && poll(fds, COUNT_OF(fds), -1) > 0 && !fds[1].revents)
        seated = eventfd_read(ledger->seats_fd, &one) == 0;
    eventfd_read(ledger->queue_fd, &one);
    return seated;
}

void ledger_give_seat(struct ledger *ledger)
{
    eventfd_write(ledger->seats_fd, 1);
}

int ledger_queue_fd(const struct ledger *ledger)
{
    return ledger->queue_fd;
}

bool ledger_spend(void *context, enum direction direction, size_t size)
{
    struct ledger *ledger = context;
    pthread_mutex_lock(&ledger->lock);
    bool fits =
        !ledger->exhausted && (int64_t)size <= ledger->max_bytes - ledger->bytes[TO_SERVER] - ledger->bytes[TO_CLIENT];
    if (fits)
        ledger->bytes[direction] += (int64_t)size;
    pthread_mutex_unlock(&ledger->lock);
    if (!fits && !atomic_exchange(&ledger->exhausted, true))
        ledger_note(ledger, EVENT_LIMIT, "connections were cut at the policy's network.max_bytes of %s",
                    size_text(ledger->max_bytes).text);
    return fits;
}

bool ledger_check_bytes(struct ledger *ledger, struct error *err)
{
    return !ledger->exhausted || error_invalid(err, "the job has used up the policy's network.max_bytes of %s",
                                               size_text(ledger->max_bytes).text);
}
