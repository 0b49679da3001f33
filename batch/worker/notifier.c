#include "batch/worker/notifier.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "batch/cli/command.h"
#include "batch/output/job_record.h"
#include "batch/output/record.h"
#include "jobs/base/clock.h"
#include "jobs/base/process.h"
#include "jobs/base/thread.h"
#include "store/connection/bell.h"
#include "store/queue/outbox.h"

#define COMMAND_LIMIT_MS MINUTE_MS
#define AFTER_FAILURE_MS (5 * SECOND_MS)

struct notifier {
    const struct config *config;
    struct store *store;
    const char *owner;
    struct bell *bell;
    int ending_fd;
    atomic_bool at_once;
    pthread_t thread;
    int64_t held_id; /* claimed, and not yet settled in the store */
};

static bool tell(const struct notifier *notifier, int64_t job_id, struct error *err)
{
    OWNED(json) json_t *record = job_record(notifier->store, job_id, err);
    if (!record)
        return false;
    OWNED(buffer) struct buffer input = {0};
    record_append_json(&input, record);
    buffer_add(&input, "\n");

    char *const *command = notifier->config->on_finish.items;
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

/* Stops early if the command hangs, as the next would too. Says when to go on. */
static bool deliver_due(struct notifier *notifier, int64_t *next_ms, struct error *err)
{
    while (!notifier->at_once) {
        if (!notifier->held_id && !store_outbox_claim(notifier->store, notifier->owner, &notifier->held_id, err))
            return false;
        if (!notifier->held_id)
            break;
        struct error why;
        bool told = tell(notifier, notifier->held_id, &why);
        if (!told)
            notice("on_finish failed for job %lld, and will be run again: %s", (long long)notifier->held_id,
                   why.message);
        if (!(told ? store_outbox_done(notifier->store, notifier->held_id, err)
                   : store_outbox_failed(notifier->store, notifier->held_id, why.message, err)))
            return false;
        notifier->held_id = 0;
        if (!told && why.kind == ERROR_TRANSIENT)
            break;
    }
    return store_outbox_next_ms(notifier->store, next_ms, err);
}

static void *notify(void *argument)
{
    struct notifier *notifier = argument;
    struct pollfd watched[] = {{notifier->ending_fd, POLLIN, 0}, {bell_fd(notifier->bell), POLLIN, 0}};
    for (;;) {
        struct error err;
        int64_t next_ms;
        bell_clear(notifier->bell);
        if (!deliver_due(notifier, &next_ms, &err)) {
            notice("%s", err.message);
            next_ms = clock_now_ms() + AFTER_FAILURE_MS;
        }
        if (watched[0].revents)
            return NULL;
        poll(watched, COUNT_OF(watched), (int)max64(min64(next_ms - clock_now_ms(), MINUTE_MS), 0));
    }
}

static void notifier_free(struct notifier *notifier)
{
    bell_cleanup(&notifier->bell);
    fd_cleanup(&notifier->ending_fd);
    free(notifier);
}

DEFINE_OWNED(notifier, struct notifier, notifier_free)

struct notifier *notifier_start(const struct config *config, struct store *store, const char *owner, struct error *err)
{
    OWNED(notifier) struct notifier *notifier = xcalloc(1, sizeof(*notifier));
    notifier->config = config;
    notifier->store = store;
    notifier->owner = owner;
    notifier->ending_fd = eventfd(0, EFD_CLOEXEC);
    bool started = (notifier->ending_fd >= 0 || error_errno(err, "cannot prepare on_finish")) &&
                   (notifier->bell = bell_listen(config->home, BELL_WORK, err)) &&
                   thread_start(&notifier->thread, notify, notifier, err);
    return started ? TAKE(notifier) : NULL;
}

void notifier_finish(struct notifier *notifier, bool at_once)
{
    notifier->at_once = at_once;
    eventfd_write(notifier->ending_fd, 1);
    pthread_join(notifier->thread, NULL);
    notifier_free(notifier);
}
