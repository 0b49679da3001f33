/* What runs an MCP server's jobs: the store, the workers and the kept sandboxes, each started when it is first needed.
 * With a `host` in its settings it has only the kept sandboxes. Safe from several threads once it is open. */
#pragma once

#include <stdatomic.h>

#include "batch/client/results.h"
#include "batch/mcp/helpers.h"
#include "batch/mcp/settings.h"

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
    struct client for_calls;
    struct client for_queue; /* so that submitted jobs never keep a call waiting */
    struct caller caller;    /* its client is `for_calls`, or the host's */

    struct sweeper sweeper;
    atomic_bool has_adopted;

    pthread_mutex_t lock; /* guards the next two */
    struct named_sandbox kept[KEPT_SANDBOXES_MAX];
    struct worker **ending; /* the workers of sandboxes that were closed or lost */
    size_t ending_count;
    json_t *lost; /* name -> why that sandbox was lost, until a call has been told */
};

void engine_init(struct engine *engine, const struct mcp_settings *settings);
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
/* Whether packages have been installed in that sandbox. With `installing`, it first records that they have. */
bool engine_has_packages(struct engine *engine, const char *name, bool installing);
/* *was_open is false if no open sandbox had that name. */
MUST_CHECK bool engine_close_sandbox(struct engine *engine, const char *name, bool *was_open, struct error *err);

/* Starts the sweeper, and labels a job as this server's. */
MUST_CHECK bool engine_adopt(struct engine *engine, json_t *manifest, struct error *err);
