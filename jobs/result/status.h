/* The words for where a job stands and why. Their names are public: scripts match on them. */
#pragma once

#include <stdbool.h>

enum status {
    STATUS_QUEUED,
    STATUS_HELD,
    STATUS_RUNNING,
    STATUS_SUCCEEDED,
    STATUS_FAILED,
    STATUS_TIMEOUT,
    STATUS_OOM,
    STATUS_CANCELLED,
    STATUS_REJECTED,
    STATUS_SKIPPED,
    STATUS_ERROR,
    STATUS_INTERRUPTED, /* attempts only */
    STATUS_COUNT,
};

const char *status_name(enum status status);
bool status_parse(const char *name, enum status *status);
/* True once a job with this status can never change. */
bool status_is_final(enum status status);

/* Each reason_code, with its meaning. docs/results.md lists the same. */
#define REASONS(X)                                                                                         \
    X(NONE, "", "nothing needs explaining")                                                                \
    X(WAITING_FOR_WORKER, "waiting_for_worker", "no worker has had room for the job yet")                  \
    X(WAITING_FOR_NEEDS, "waiting_for_needs", "a job that it needs has not finished")                      \
    X(WAITING_FOR_OVERLAP, "waiting_for_overlap", "the schedule's earlier run has not finished")           \
    X(WAITING_TO_RETRY, "waiting_to_retry", "an attempt ended badly and the next is not due yet")          \
    X(AWAITING_APPROVAL, "awaiting_approval", "the policy asks for approval first")                        \
    X(EXITED, "exited", "the command exited with code 0")                                                  \
    X(EXIT_CODE, "exit_code", "the command exited with another code")                                      \
    X(SIGNAL, "signal", "a signal ended the command")                                                      \
    X(COMMAND_NOT_FOUND, "command_not_found", "the command is not in the image or the pack")               \
    X(NOT_EXECUTABLE, "not_executable", "the command may not be executed")                                 \
    X(COMPILE_FAILED, "compile_failed", "the script did not compile")                                      \
    X(CASE_FAILED, "case_failed", "one of the job's cases did not pass")                                   \
    X(ARTIFACT_LIMIT, "artifact_limit", "out/ held more than the limit allows")                            \
    X(PATCH_FAILED, "patch_failed", "changes.patch could not be made")                                     \
    X(STATE_LIMIT, "state_limit", "the state folder held more than the limit allows")                      \
    X(SANDBOX_DIED, "sandbox_died", "the sandbox ended or broke its channel while the job ran")            \
    X(TIME_LIMIT, "time_limit", "the job ran past its time-out")                                           \
    X(MEMORY_LIMIT, "memory_limit", "the kernel killed the job at its memory limit")                       \
    X(CANCELLED, "cancelled", "someone cancelled the job")                                                 \
    X(REPLACED, "replaced", "a newer firing, or a repair, replaced the job")                               \
    X(GUARDRAIL, "guardrail", "a guardrail blocked an input or an output")                                 \
    X(REVIEWER, "reviewer", "a reviewer rejected the job")                                                 \
    X(NEED_FAILED, "need_failed", "a job that it needs did not succeed")                                   \
    X(SETUP_FAILED, "setup_failed", "its set-up could not be built or used")                               \
    X(NOT_NEEDED, "not_needed", "it was to run only after a failure, and there was none")                  \
    X(OVERLAP, "overlap", "the schedule's earlier run had not finished")                                   \
    X(MISSED, "missed", "no worker was there for these firings, and catch_up passed them over")            \
    X(INVALID_MANIFEST, "invalid_manifest", "a schedule's manifest was no longer valid")                   \
    X(INVALID_INPUT, "invalid_input", "a url or from input could not be sanitised or packed")              \
    X(FETCH_FAILED, "fetch_failed", "a url input or a repository could not be fetched")                    \
    X(IMAGE_UNAVAILABLE, "image_unavailable", "the image could not be found or pulled")                    \
    X(START_FAILED, "start_failed", "the sandbox could not be started")                                    \
    X(UNSCHEDULABLE, "unschedulable", "the cluster had no node for the pod")                               \
    X(QUOTA_EXCEEDED, "quota_exceeded", "the namespace's quota refused the pod")                           \
    X(EVICTED, "evicted", "the cluster evicted the pod")                                                   \
    X(SANDBOX_REMOVED, "sandbox_removed", "something other than sandbatch removed the sandbox")            \
    X(RUNTIME_UNREACHABLE, "runtime_unreachable", "the Docker daemon or the cluster's API did not answer") \
    X(SANDBOX_CLOSED, "sandbox_closed", "the kept sandbox was closed before the step ran")                 \
    X(WORKER_DIED, "worker_died", "the worker died during the attempt")                                    \
    X(WORKER_STOPPED, "worker_stopped", "the worker was told to stop during the attempt")                  \
    X(DISK_FULL, "disk_full", "the store's disk had no room for its inputs or its result")                 \
    X(INTERNAL, "internal", "sandbatch itself failed")

enum reason {
#define X(id, name, meaning) REASON_##id,
    REASONS(X)
#undef X
        REASON_COUNT,
};

/* NULL for REASON_NONE. */
const char *reason_name(enum reason reason);

enum start_mode { START_UNKNOWN, START_COLD, START_WARM, START_SNAPSHOT, START_REUSED };

/* NULL for START_UNKNOWN. */
const char *start_mode_name(enum start_mode mode);
