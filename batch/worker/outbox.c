/* Tells the operator's on_finish command of each finished job, at least once. */

#include "store/queue/outbox.h"
#include "batch/output/job_record.h"
#include "batch/output/notice.h"
#include "batch/output/record.h"
#include "batch/worker/internal.h"
#include "jobs/base/clock.h"
#include "jobs/base/process.h"

#define COMMAND_LIMIT_MS MINUTE_MS

static bool run_hook(const struct worker *worker, int64_t job_id, struct error *err)
{
    OWNED(json) json_t *record = job_record(worker->store, job_id, err);
    if (!record)
        return false;
    OWNED(buffer) struct buffer input = {0};
    record_append_json(&input, record);
    buffer_add(&input, "\n");

    char *const *command = worker->config->on_finish.items;
    OWNED_MEMORY char *program = program_find(command[0]);
    if (!program)
        return error_set(err, "there is no program %s; correct on_finish in config.yaml", command[0]);
    OWNED(strings) struct strings argv = {0};
    strings_add(&argv, program);
    strings_extend(&argv, (const char *const *)command + 1);
    OWNED(process_result) struct process_result result = {0};
    return process_run(&argv, NULL, &input, COMMAND_LIMIT_MS, &result, err) &&
           (result.exit_code == 0 || error_set(err, "%s exited with code %d%s%.500s", command[0], result.exit_code,
                                               result.err.size ? ": " : "", buffer_text(&result.err)));
}

bool outbox_send_due(void *context, struct error *err)
{
    struct worker *worker = context;
    int64_t *id = &worker->outbox_claimed_id;
    while (worker->stop != WORKER_INTERRUPT) {
        if (!*id && !store_outbox_claim(worker->store, worker->owner->name, id, err))
            return false;
        if (!*id)
            break;
        struct error why;
        bool sent = run_hook(worker, *id, &why);
        if (!sent)
            notice("on_finish failed for job %lld, and will be run again: %s", (long long)*id, why.message);
        if (!(sent ? store_outbox_done(worker->store, *id, err)
                   : store_outbox_failed(worker->store, *id, why.message, err)))
            return false;
        *id = 0;
        if (!sent && why.kind == ERROR_TRANSIENT)
            break; /* it hung, and a worker that is ending should not sit that out for every job */
    }
    return true;
}
