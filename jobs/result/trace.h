/* What one attempt of a traced job did: made by runtimes/trace/, recorded by store/. All text is valid UTF-8 that has
 * passed the guardrails. */
#pragma once

#include "jobs/base/memory.h"

/* One program that was started. A process that replaces its program has one for each. */
struct traced_process {
    int pid;
    int parent_pid; /* 0 for a job's own command */
    char *path;     /* these three are NULL if gVisor could not report them */
    char *argv;     /* a JSON array */
    char *cwd;
    int64_t started_ms;  /* since the epoch */
    int64_t duration_ms; /* negative if its end was not seen */
    int exit_code;       /* negative unless it exited */
    int signal;          /* or 0 */
};

enum access_kind { ACCESS_READ, ACCESS_WRITE, ACCESS_CONNECT };

struct traced_access {
    int pid; /* 0 if it is not known */
    enum access_kind kind;
    char *target;
    char *error; /* ENOENT, gateway_refused, ...; NULL for a success */
    int64_t count;
    int64_t first_ms; /* since the epoch */
};

/* Starts as {0}. */
struct trace {
    struct traced_process *processes;
    size_t process_count;
    struct traced_access *accesses;
    size_t access_count;
};

/* As the view `accesses` has it. */
const char *access_kind_name(enum access_kind kind);
void traced_process_cleanup(struct traced_process *process);
void traced_access_cleanup(struct traced_access *access);
/* Moves the rows of `part` to the end of `whole`, and gives roughly how much memory they take. */
int64_t trace_move(struct trace *whole, struct trace *part);
void trace_cleanup(struct trace *trace);
