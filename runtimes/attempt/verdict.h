/* Says how an attempt ended, from what was seen. Pure, so that a table can test it. */
#pragma once

#include "jobs/manifest/spec.h"
#include "runtimes/attempt/relay.h"
#include "runtimes/sandbox/backend.h"
#include "runtimes/trace/recorder.h"

/* What the host saw of one job. Strings are borrowed, and NULL when there is nothing to say. */
struct observed {
    bool compiling; /* all this is about the compiler, and the command has not run */
    bool started;
    bool timed_out;
    bool stopped;
    bool exited;     /* the guest reported the command's end; the next five come from the guest */
    int exit_code;   /* or UNMEASURED */
    int signal;      /* or 0 */
    int start_errno; /* why the command could not be started, or 0 */
    const char *full_mount;
    bool met_pids_limit;
    bool files_on_disk;
    const char *unpack_problem; /* why the guest could not unpack the job's files */
    enum relay_end end;         /* RELAY_OPEN when the sandbox kept to the protocol throughout */
    const char *fault;          /* what the guest or the runtime said when it did not */
    bool over_artifact_limit;
    const char *blocked; /* by a guardrail */
    const char *refused_host;
    const char *over_budget;
    const char *last_error_line;
    const struct wall_met *walls; /* a traced job's, one for each enum wall */
};

/* Sets the status, the reason, its cause, `transient`, the exit code and the signal. `out` has the output already. */
void verdict_judge(const struct observed *seen, const struct evidence *evidence, const struct spec *spec,
                   const struct policy *policy, struct outcome *out);
