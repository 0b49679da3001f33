/* Runs one job in a sandbox that waits for it. The same on every runtime and in every start mode. */
#pragma once

#include "jobs/packing/pack.h"
#include "runtimes/attempt/gateway_link.h"
#include "runtimes/attempt/terminal.h"
#include "runtimes/sandbox/sandbox.h"

/* What other processes can see of a running attempt, each in a file: the head of each stream as it arrives, and the
 * bytes of memory in use, as a decimal number. That one appears after a moment, where the runtime measures it. */
enum live_file { LIVE_STDOUT, LIVE_STDERR, LIVE_MEMORY, LIVE_FILE_COUNT };

/* Borrowed throughout. */
struct attempt {
    int64_t job_id;
    int64_t number;
    const struct spec *spec;
    const struct policy *policy;
    const struct pack *pack;
    int64_t began_ms;                  /* steady: when the job was claimed */
    int stop_fd;                       /* once readable, the job is stopped and its outcome is `cancelled`; or -1 */
    int interrupt_fd;                  /* once readable, the job gets no more of its limits.grace; or -1 */
    char *live_paths[LIVE_FILE_COUNT]; /* each may be NULL */
    struct event_sink events;
    struct terminal *terminal; /* or NULL. It shows all the output at once, before guardrails and limits. */
    int calls_fd;              /* the gateway's end of call_message.h, or 0 for a job without services */
    bool only_compiles;        /* its artifacts are then what the compiler wrote in /workspace, unscanned */
    sink_fn *raw_stdout;       /* or NULL. It too gets the bytes before guardrails and limits. */
    void *raw_stdout_context;
};

/* Always gives a verdict in `out`, which starts blank. Afterwards box->idle says whether nothing of the job can be
 * running and the guest could take another; if not, the caller must destroy the sandbox before the job runs again. */
void attempt_run(const struct attempt *attempt, struct sandbox *box, struct outcome *out);
/* Records how much of each stream is the compiler's, if any is. */
void attempt_note_compiler_output(const struct attempt *attempt, int64_t out_bytes, int64_t err_bytes);
