/* One call of a tool, on a thread of its own. */
#pragma once

#include "batch/input/attachments.h"
#include "batch/mcp/answer.h"
#include "batch/mcp/engine.h"
#include "batch/mcp/protocol.h"

/* The calls under way, and what wakes them. */
struct calls {
    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t changed;
    struct call *newest;
    bool closing;
};

struct call {
    const struct mcp_settings *settings;
    struct engine *engine;
    struct calls *calls;
    struct protocol *protocol;
    struct exchange *exchange;
    const json_t *toolbox;
    const char *name;
    const json_t *arguments; /* checked against the tool's schema before the tool sees them */
    int64_t began_ms;
    int wake_fd; /* readable when the call may have to stop */
    struct answer answer;

    /* Guarded by the lock. */
    bool in_line; /* see call_await_turn */
    bool done;
    pthread_t thread;
    struct call *older;
};

/* False for a call that could not be carried out; a job that failed is an answer. */
typedef bool tool_fn(struct call *call, struct error *err);

/* Wakes every waiting call, so that it checks whether it was cancelled. With `closing`, all calls stop. */
void calls_wake(struct calls *calls, bool closing);

/* A model may send write_file and run_command together, and expects them to run in that order. So a call waits here
 * until each older call has queued its job. */
void call_await_turn(struct call *call);
void call_leave_line(struct call *call);

enum wait_kind {
    WAIT_FOR_OWN,   /* the job ends with the call if that is cancelled; one that is held is not waited for */
    WAIT_FOR_OTHER, /* the job is left alone */
};

/* Reports progress until the job has ended, the call is cancelled, or the call has lasted `wait_ms` or as long as
 * any may. */
MUST_CHECK bool call_wait(struct call *call, int64_t id, enum wait_kind kind, int64_t wait_ms, struct job_state *out,
                          struct error *err);

/* Arguments, which may be missing. */
const char *call_text(const struct call *call, const char *key, const char *fallback);
int64_t call_integer(const struct call *call, const char *key, int64_t fallback);
/* The argument job_id. A job in another scope gives the same error as one that does not exist. */
MUST_CHECK bool call_job_id(const struct call *call, int64_t *id, struct error *err);
/* A manifest with what the arguments timeout_seconds, memory_mb and allow_hosts ask for. */
json_t *call_manifest(const struct call *call);
