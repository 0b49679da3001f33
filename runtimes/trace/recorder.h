/* Turns the messages of one sandbox into the traces of its jobs. It does no input or output, and any bytes are safe.
 * One thread uses it at a time. */
#pragma once

#include "jobs/base/json.h"
#include "jobs/result/findings.h"
#include "jobs/result/trace.h"

/* The sandbox's restrictions ("walls") that a trace can show a process running into. */
enum wall { WALL_READ_ONLY, WALL_NETWORK, WALL_NOT_EXECUTABLE, WALL_PIDS, WALL_COUNT };

/* The last time that a process ran into a restriction and then failed. */
struct wall_met {
    int64_t order; /* greater for a later one; 0 if there was none */
    char *target;  /* the path or the address, which has passed the guardrails; or NULL */
};

/* All that was recorded for one job. Starts as {0}. */
struct recording {
    struct trace trace;
    struct findings findings;
    char *blocked; /* why a guardrail rejects the job, or NULL */
    struct wall_met walls[WALL_COUNT];
};

/* What the host knows of a job that has ended. */
struct job_ending {
    const json_t *destinations; /* of struct gateway_link, or NULL */
    int exit_code;              /* negative if there is none. It ends a session's step, whose process lives on. */
};

struct recorder;

/* Successful reads are recorded only within `watched_folders`. Both arguments are copied. */
struct recorder *recorder_new(const struct strings *watched_folders, const json_t *guardrails);
void recorder_read(struct recorder *recorder, const uint8_t *message, size_t size);
/* Whether the guest's first mark has come, which shows that gVisor traces the sandbox. */
bool recorder_has_started(const struct recorder *recorder);
/* The command to record if a waiting interpreter takes the next job, since no program is started then. */
void recorder_expect_command(struct recorder *recorder, const struct strings *argv);
/* Gives all that has happened since the last call. */
void recorder_take(struct recorder *recorder, const struct job_ending *ending, struct recording *out);
void recorder_free(struct recorder *recorder);
DEFINE_OWNED(recorder, struct recorder, recorder_free)

void recording_cleanup(struct recording *recording);
