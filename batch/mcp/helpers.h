/* Work that the server gives to another copy of this program, `sandbatch mcp --helper ROLE`. */
#pragma once

#include "batch/client/client.h"
#include "jobs/base/process.h"

/* Each job that a call made has this label, with its server's name. Those jobs end with that server. */
#define CALL_LABEL "mcp_server"

struct server_name {
    char text[32];
};

struct server_name server_name_make(void);
/* Cancels that server's unfinished calls. */
MUST_CHECK bool calls_cancel(const struct caller *caller, const char *server, struct error *err);

/* A process that waits for the server to be killed, and then cancels its calls and sweeps its sandboxes. */
struct sweeper {
    pthread_mutex_t lock;
    struct process process;
    int lifeline_fd;
};

/* Does nothing if it has been started. `sweeper` starts as {0}. */
MUST_CHECK bool sweeper_start(struct sweeper *sweeper, const struct envelope *envelope, const char *server,
                              struct error *err);
/* For a server that has cleaned up by itself. */
void sweeper_cleanup(struct sweeper *sweeper);

/* Runs a model's SQL on the scope's results, or on all without one, and gives {columns, rows, truncated}. */
json_t *query_apart(const struct envelope *envelope, const char *sql, int64_t max_rows, struct error *err);

/* What the helper process runs: the sweeper or the query, by `role`. */
MUST_CHECK bool helper_run(const struct caller *caller, const char *role, struct error *err);
