/* What runs an MCP server's jobs: the store, the workers and the kept sandboxes, each started when it is first needed.
 * Safe from several threads once it is open. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "batch/mcp/helpers.h"
#include "batch/mcp/settings.h"
#include "batch/worker/worker.h"
#include "store/connection/bell.h"

enum { KEPT_SANDBOXES_MAX = 4 };

struct named_sandbox {
    char *name; /* NULL while the place is free */
    int64_t id;
    struct worker *worker;
    bool has_packages;
};

struct engine {
    const struct mcp_settings *settings;
    struct server_name name;
    struct store *store;
    struct bell *bell; /* BELL_RESULT, for the server's loop */

    pthread_mutex_t lock; /* guards all below */
    struct sweeper sweeper;
    struct worker *for_calls;
    /* Submitted jobs have a worker of their own, and so a focus of their own, so that they never keep a call waiting.
     */
    struct store *queue_store;
    struct worker *for_queue;
    struct ids attended; /* sorted */
    struct named_sandbox kept[KEPT_SANDBOXES_MAX];
};

struct engine engine_blank(const struct mcp_settings *settings);
/* Opens the store and the bell, unless they are open. For the server's own thread. */
MUST_CHECK bool engine_open(struct engine *engine, struct error *err);
/* Cancels the calls' jobs, leaves submitted ones queued, and waits until every sandbox is gone. */
void engine_cleanup(struct engine *engine);

/* Submits a call's job, for a fresh sandbox. Adds a label to the manifest. */
MUST_CHECK bool engine_run(struct engine *engine, json_t *manifest, struct request request, int64_t *id,
                           struct error *err);
/* Runs the scope's unfinished submitted jobs here, unless `sandbatch work` is there to do it. */
MUST_CHECK bool engine_attend_queue(struct engine *engine, struct error *err);

/* Submits a step to the sandbox of that name, and opens it if need be. If an earlier one of that name was lost,
 * `lost` gets the reason. */
MUST_CHECK bool engine_step(struct engine *engine, const char *name, json_t *changes, struct request step, int64_t *id,
                            struct buffer *lost, struct error *err);
/* Notes, if `installing`, and says whether packages have been installed in that sandbox. */
bool engine_has_packages(struct engine *engine, const char *name, bool installing);
/* Sets *was_open. */
MUST_CHECK bool engine_close_sandbox(struct engine *engine, const char *name, bool *was_open, struct error *err);

/* Whether a worker has stopped by itself. */
bool worker_has_ended(const struct worker *worker);
/* Starts the sweeper, and labels a job as this server's. The lock must be held. */
MUST_CHECK bool engine_adopt(struct engine *engine, json_t *manifest, struct error *err);
