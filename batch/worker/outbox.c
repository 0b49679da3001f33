/* A sender is a thread that claims the due entries of one kind, one after another, until none is left. Usually there is
 * one for deliveries and one for hooks, so each kind is sent in order. When every running sender of a kind has spent a
 * second on its entry, another starts, so that a slow hook or a slow disk does not hold up other jobs. */
#include "batch/worker/outbox.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "batch/output/job_record.h"
#include "batch/output/notice.h"
#include "batch/output/record.h"
#include "batch/worker/background.h"
#include "batch/worker/delivery.h"
#include "batch/worker/internal.h"
#include "jobs/base/clock.h"
#include "jobs/base/process.h"
#include "store/queue/outbox.h"

#define HOOK_TIMEOUT_MS MINUTE_MS
#define SLOW_MS SECOND_MS
#define AFTER_FAILURE_MS (10 * SECOND_MS)
enum { SENDERS_MAX = 16 }; /* of each kind */

struct sender {
    struct worker *worker;
    enum outbox_kind kind;
    struct background *thread; /* NULL while it is idle */
    _Atomic int64_t since_ms;  /* when it began its current entry */
    struct outbox_entry entry; /* claimed, with no result in the store yet */
    bool timed_out;            /* its last hook did */
};

struct outbox {
    struct worker *worker;
    struct sender senders[OUTBOX_KIND_COUNT][SENDERS_MAX];
    int64_t paused_until_ms; /* after the store has failed */
    bool hook_timed_out;
};

static bool run_hook(const struct worker *worker, const char *target, const json_t *record, struct error *err)
{
    OWNED(buffer) struct buffer input = {0};
    record_append_json(&input, record);
    buffer_add(&input, "\n");

    const char *const *command = *target ? (const char *const[]){"/bin/sh", "-c", target, NULL}
                                         : (const char *const *)worker->config->on_finish.items;
    OWNED_MEMORY char *program = program_find(command[0]);
    if (!program)
        return error_set(err, "there is no program %s; correct on_finish in config.yaml", command[0]);
    OWNED(strings) struct strings argv = {0};
    strings_add(&argv, program);
    strings_extend(&argv, command + 1);
    OWNED(process_result) struct process_result result = {0};
    if (!process_run(&argv, NULL, &input, HOOK_TIMEOUT_MS, &result, err))
        return false;
    return result.exit_code == 0 || error_set(err, "%s exited with code %d%s%.500s", command[0], result.exit_code,
                                              result.err.size ? ": " : "", buffer_text(&result.err));
}

static bool record_failure(struct store *store, const struct outbox_entry *entry, const char *why, struct error *err)
{
    notice("%s failed for job %lld, and will be run again: %s",
           entry->kind == OUTBOX_HOOK ? "on_finish" : "the delivery", (long long)entry->job_id, why);
    return store_outbox_failed(store, entry, why, err);
}

/* Adds `last_of_run` to a job's record and, if it is true, the `run` and whether that has paused its schedule. */
static bool describe_run(struct store *store, int64_t job_id, json_t *record, struct error *err)
{
    OWNED(json) json_t *runs = json_array();
    if (!store_run_ended_by(store, job_id, record_add_to_array, runs, err))
        return false;
    json_t *run = json_array_get(runs, 0);
    json_object_set_new(record, "last_of_run", json_boolean(run));
    json_object_set_new(record, "schedule_paused", json_boolean(json_integer_at(run, "schedule_paused", 0)));
    json_object_del(run, "schedule_paused");
    json_object_set(record, "run", run ? run : json_null());
    return true;
}

/* Here and in send_delivery, false means that the store failed. */
static bool send_hook(struct sender *sender, struct error *err)
{
    struct store *store = sender->worker->store;
    const struct outbox_entry *entry = &sender->entry;
    struct error why;
    bool delivered;
    OWNED(json) json_t *record = job_record(store, entry->job_id, JOB_ROW_ONLY, &why);
    if (!record || !delivery_describe(store, entry->job_id, record, &delivered, &why) ||
        !describe_run(store, entry->job_id, record, &why))
        return record_failure(store, entry, why.message, err);
    /* A hook that heard of a success now would find an older job's files at `latest`. An alert must not wait. */
    bool must_wait = !delivered && same_text(json_text_at(record, "status"), status_name(STATUS_SUCCEEDED));
    if (!must_wait && !run_hook(sender->worker, entry->target, record, &why)) {
        sender->timed_out = why.kind == ERROR_TRANSIENT;
        return record_failure(store, entry, why.message, err);
    }
    if (!delivered)
        return store_outbox_postpone(store, entry, err);
    return store_outbox_done(store, entry, err);
}

static bool send_delivery(struct sender *sender, struct error *err)
{
    struct store *store = sender->worker->store;
    struct error why;
    if (!delivery_write(store, sender->entry.job_id, sender->entry.target, &why))
        return record_failure(store, &sender->entry, why.message, err);
    return store_outbox_done(store, &sender->entry, err);
}

static bool send_entries(void *context, struct error *err)
{
    struct sender *sender = context;
    struct worker *worker = sender->worker;
    struct outbox_entry *entry = &sender->entry;
    sender->timed_out = false;
    while (worker->stop != WORKER_INTERRUPT && !sender->timed_out) {
        if (!entry->job_id && !store_outbox_claim(worker->store, sender->kind, worker->owner->name, entry, err))
            return false;
        if (!entry->job_id)
            break;
        sender->since_ms = clock_steady_ms();
        if (!(sender->kind == OUTBOX_HOOK ? send_hook : send_delivery)(sender, err))
            return false;
        outbox_entry_cleanup(entry);
    }
    return true;
}

static void pause_after(struct outbox *outbox, const struct error *err)
{
    notice("%s", err->message);
    outbox->paused_until_ms = clock_steady_ms() + AFTER_FAILURE_MS;
}

static void reap_senders(struct outbox *outbox)
{
    for (enum outbox_kind kind = 0; kind < OUTBOX_KIND_COUNT; kind++) {
        for (struct sender *sender = outbox->senders[kind]; sender < outbox->senders[kind] + SENDERS_MAX; sender++) {
            if (sender->thread && background_done(sender->thread)) {
                struct error err;
                if (!background_join(TAKE(sender->thread), &err))
                    pause_after(outbox, &err);
                outbox->hook_timed_out |= sender->timed_out;
            }
        }
    }
}

/* Starts a sender if one is needed now, and otherwise lowers *wake_ms to when one may be. */
static bool start_sender(struct outbox *outbox, enum outbox_kind kind, int64_t *wake_ms, struct error *err)
{
    struct worker *worker = outbox->worker;
    struct sender *idle = NULL;
    int64_t start_ms = outbox->paused_until_ms, due_epoch_ms = 0;
    for (struct sender *sender = outbox->senders[kind]; sender < outbox->senders[kind] + SENDERS_MAX; sender++) {
        if (sender->thread)
            start_ms = max64(start_ms, sender->since_ms + SLOW_MS);
        else if (!idle || sender->entry.job_id)
            idle = sender;
    }
    if (!idle || worker->stop == WORKER_INTERRUPT)
        return true;
    if (!idle->entry.job_id && !store_outbox_next_ms(worker->store, kind, &due_epoch_ms, err))
        return false;
    if (due_epoch_ms == NEVER_MS)
        return true;

    const int64_t wait_ms = due_epoch_ms - clock_now_ms(), now_ms = clock_steady_ms();
    start_ms = max64(start_ms, now_ms + wait_ms);
    *wake_ms = min64(*wake_ms, start_ms > now_ms ? start_ms : now_ms + SLOW_MS);
    if (start_ms > now_ms)
        return true;
    idle->worker = worker;
    idle->kind = kind;
    idle->since_ms = now_ms;
    idle->thread = background_start(send_entries, idle, worker->wake_fd, err);
    return idle->thread != NULL;
}

static void send_kind(struct outbox *outbox, enum outbox_kind kind, int64_t *wake_ms)
{
    struct error err;
    if (start_sender(outbox, kind, wake_ms, &err))
        return;
    pause_after(outbox, &err);
    *wake_ms = min64(*wake_ms, outbox->paused_until_ms);
}

struct outbox *outbox_new(struct worker *worker)
{
    struct outbox *outbox = xcalloc(1, sizeof(*outbox));
    outbox->worker = worker;
    return outbox;
}

void outbox_send_due(struct outbox *outbox, int64_t *wake_ms)
{
    reap_senders(outbox);
    send_kind(outbox, OUTBOX_DELIVERY, wake_ms);
    send_kind(outbox, OUTBOX_HOOK, wake_ms);
}

static bool any_sender_runs(const struct outbox *outbox)
{
    for (size_t i = 0; i < SENDERS_MAX; i++)
        if (outbox->senders[OUTBOX_DELIVERY][i].thread || outbox->senders[OUTBOX_HOOK][i].thread)
            return true;
    return false;
}

void outbox_finish(struct outbox *outbox)
{
    const int wake_fd = outbox->worker->wake_fd;
    outbox->paused_until_ms = 0;
    outbox->hook_timed_out = false;
    for (;;) {
        int64_t wake_ms = clock_steady_ms() + SLOW_MS;
        reap_senders(outbox);
        send_kind(outbox, OUTBOX_DELIVERY, &wake_ms);
        if (!outbox->hook_timed_out) /* An ending worker does not wait a minute for each job's hook. */
            send_kind(outbox, OUTBOX_HOOK, &wake_ms);
        if (!any_sender_runs(outbox))
            break;
        if (poll(&(struct pollfd){wake_fd, POLLIN, 0}, 1, clock_poll_timeout(wake_ms)) > 0)
            eventfd_read(wake_fd, &(eventfd_t){0});
    }
    for (size_t i = 0; i < SENDERS_MAX; i++) {
        outbox_entry_cleanup(&outbox->senders[OUTBOX_DELIVERY][i].entry);
        outbox_entry_cleanup(&outbox->senders[OUTBOX_HOOK][i].entry);
    }
    free(outbox);
}
