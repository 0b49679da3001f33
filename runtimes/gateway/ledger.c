#include "runtimes/gateway/ledger.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "jobs/base/text.h"
#include "jobs/base/units.h"

enum { DETAIL_MAX_BYTES = 1000 };

static const char *const kind_names[] = {
    [EVENT_ALLOWED] = "gateway_allowed", [EVENT_REFUSED] = "gateway_refused", [EVENT_FAILED] = "gateway_failed",
    [EVENT_FETCHED] = "fetched",         [EVENT_LIMIT] = "gateway_limit",     [EVENT_SUMMARY] = "gateway_summary",
};

struct ledger {
    int64_t max_bytes;
    int wake_fd;
    _Atomic int64_t connections;
    _Atomic int64_t counts[COUNT_OF(kind_names)];
    atomic_bool exhausted;

    pthread_mutex_t lock; /* for the rest */
    int64_t bytes[2];     /* by direction */
    struct channel waiting;
};

struct ledger *ledger_new(const struct rules *rules, struct error *err)
{
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0) {
        error_errno(err, "making an eventfd");
        return NULL;
    }
    struct ledger *ledger = xcalloc(1, sizeof(*ledger));
    ledger->max_bytes = rules->max_bytes;
    ledger->wake_fd = wake_fd;
    pthread_mutex_init(&ledger->lock, NULL);
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    close(ledger->wake_fd);
    channel_cleanup(&ledger->waiting);
    pthread_mutex_destroy(&ledger->lock);
    free(ledger);
}

static void queue(struct ledger *ledger, enum event_kind kind, const char *refused, const char *detail)
{
    OWNED(buffer) struct buffer inert = {0};
    text_append_inert(&inert, detail, strnlen(detail, DETAIL_MAX_BYTES), false);
    OWNED(buffer) struct buffer fields = {0};
    fields_add(&fields, "kind", "%s", kind_names[kind]);
    fields_add(&fields, "detail", "%s", buffer_text(&inert));
    if (refused)
        fields_add(&fields, "refused", "%s", refused);

    pthread_mutex_lock(&ledger->lock);
    channel_send(&ledger->waiting, FRAME_GATEWAY_EVENT, 0, fields.data, fields.size);
    pthread_mutex_unlock(&ledger->lock);
    eventfd_write(ledger->wake_fd, 1);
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
    va_list arguments;
    va_start(arguments, format);
    OWNED_MEMORY char *detail = xvasprintf(format, arguments);
    va_end(arguments);
    note(ledger, kind, NULL, detail);
}

bool ledger_turn_down(struct ledger *ledger, const char *place, struct error *err)
{
    bool refused = err->kind == ERROR_INVALID;
    OWNED_MEMORY char *detail = xasprintf("%s: %s", place, err->message);
    note(ledger, refused ? EVENT_REFUSED : EVENT_FAILED, refused ? place : NULL, detail);
    return error_wrap(err, "sandbatch %s %s", refused ? "refused" : "could not reach", place);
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
