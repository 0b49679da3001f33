/* Works through the store's outbox: delivers the artifacts of finished jobs, and tells hooks of them. */

#include "store/queue/outbox.h"
#include "batch/output/job_record.h"
#include "batch/output/notice.h"
#include "batch/output/record.h"
#include "batch/worker/delivery.h"
#include "batch/worker/internal.h"
#include "jobs/base/clock.h"
#include "jobs/base/process.h"

#define COMMAND_LIMIT_MS MINUTE_MS

static bool run_hook(const struct worker *worker, const struct outbox_entry *entry, struct error *err)
{
    OWNED(json) json_t *record = job_record(worker->store, entry->job_id, err);
    if (!record)
        return false;
    OWNED(buffer) struct buffer input = {0};
    record_append_json(&input, record);
    buffer_add(&input, "\n");

    const char *const *command = *entry->target ? (const char *const[]){"/bin/sh", "-c", entry->target, NULL}
                                                : (const char *const *)worker->config->on_finish.items;
    OWNED_MEMORY char *program = program_find(command[0]);
    if (!program)
        return error_set(err, "there is no program %s; correct on_finish in config.yaml", command[0]);
    OWNED(strings) struct strings argv = {0};
    strings_add(&argv, program);
    strings_extend(&argv, command + 1);
    OWNED(process_result) struct process_result result = {0};
    return process_run(&argv, NULL, &input, COMMAND_LIMIT_MS, &result, err) &&
           (result.exit_code == 0 || error_set(err, "%s exited with code %d%s%.500s", command[0], result.exit_code,
                                               result.err.size ? ": " : "", buffer_text(&result.err)));
}

bool outbox_send_due(void *context, struct error *err)
{
    struct worker *worker = context;
    struct outbox_entry *entry = &worker->outbox_entry;
    while (worker->stop != WORKER_INTERRUPT) {
        if (!entry->job_id && !store_outbox_claim(worker->store, worker->owner->name, entry, err))
            return false;
        if (!entry->job_id)
            break;
        struct error why;
        bool is_hook = entry->kind == OUTBOX_HOOK;
        bool sent =
            is_hook ? run_hook(worker, entry, &why) : delivery_write(worker->store, entry->job_id, entry->target, &why);
        if (!sent)
            notice("%s failed for job %lld, and will be run again: %s", is_hook ? "on_finish" : "the delivery",
                   (long long)entry->job_id, why.message);
        if (!(sent ? store_outbox_done(worker->store, entry, err)
                   : store_outbox_failed(worker->store, entry, why.message, err)))
            return false;
        outbox_entry_cleanup(entry);
        if (!sent && is_hook && why.kind == ERROR_TRANSIENT)
            break; /* it hung, and a worker that is ending should not sit that out for every job */
    }
    return true;
}
