/* Collects the rows of one trace within its limits, and passes their text through the guardrails. */
#pragma once

#include "jobs/base/json.h"
#include "jobs/result/findings.h"
#include "jobs/result/trace.h"

/* Each group has limits of its own, so that a flood of one cannot push out another. */
enum row_group {
    ROWS_PROCESSES,
    ROWS_READS,
    ROWS_SEARCHES, /* reads that found nothing where programs look for libraries, locales and modules */
    ROWS_FAILED_READS,
    ROWS_WRITES,
    ROWS_CONNECTIONS,
    ROW_GROUP_COUNT,
};

enum { GROUP_ROWS_MAX = 20000 };

/* Starts as {.guardrails = ...}. */
struct rows {
    const json_t *guardrails; /* borrowed */
    struct trace trace;
    struct findings findings;
    char *blocked; /* why a guardrail rejects the job, or NULL */

    json_t *access_places; /* what makes an access distinct -> its index */
    struct {
        int64_t count, text_bytes, left_out;
    } groups[ROW_GROUP_COUNT];
    int64_t shortened;
};

enum { NO_ROW = -1 };

/* Adds a process that has not ended and has no text yet. Gives its index, or NO_ROW past the limit. */
int rows_add_process(struct rows *rows, int pid, int parent_pid, int64_t started_ms);
/* Gives a process its text, once. */
void rows_describe_process(struct rows *rows, int index, const char *path, const struct strings *argv, const char *cwd);
/* Counts an access, which adds a row if it is the first of its kind. `error` may be NULL. */
void rows_count_access(struct rows *rows, int pid, enum access_kind kind, const char *target, const char *error,
                       int64_t time_ms);
/* The text as a row would hold it. The caller frees it. */
char *rows_guard_text(struct rows *rows, const char *text);
/* Removes the newest process and the accesses of its pid. */
void rows_withdraw_last_process(struct rows *rows);
/* Adds a finding for each limit that was passed. */
void rows_report_limits(struct rows *rows);
void rows_cleanup(struct rows *rows);
