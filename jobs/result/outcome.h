/* How one attempt ended: made by runtimes/, recorded by store/. */
#pragma once

#include "jobs/base/blob.h"
#include "jobs/base/json.h"
#include "jobs/result/findings.h"
#include "jobs/result/state_content.h"
#include "jobs/result/status.h"
#include "jobs/result/trace.h"

/* A number that was not measured; NULL in the store. */
#define UNMEASURED (-1)

struct output {
    struct buffer kept;  /* everything, or the head, a line that says how much is missing, and the tail */
    int64_t total_bytes; /* all that the job wrote; UNMEASURED if it never started */
    bool truncated;
};

struct artifact {
    char *path; /* below out/: unique, valid UTF-8, and path_is_plain */
    struct blob blob;
    bool executable;
};

struct case_result {
    char *name;
    const char *verdict; /* static: passed, wrong_answer, failed, timeout or oom */
    char *reason;        /* NULL if it passed */
    int64_t run_ms;
    char *stdout_text; /* both are valid UTF-8 */
    char *stderr_text;
};

struct outcome {
    enum status status;
    enum reason reason_code;
    char *reason;
    const char *cause; /* static: the wall that `reason` names, as docs/results.md lists them; or NULL */
    bool transient;    /* a fault of the runtime that may not last: try again, and do not charge the job's retries */
    bool started;      /* the command may have run, and so may have used its network access */
    int exit_code;     /* or UNMEASURED */
    int signal;        /* or 0 */
    struct output out;
    struct output err;
    struct artifact *artifacts;
    size_t artifact_count;
    struct spool *spool;   /* holds the artifacts */
    char *result;          /* out/result.json when it is valid JSON, else NULL */
    json_t *changed_files; /* of changes.patch, each with path, change, added_lines and removed_lines; or NULL */
    struct case_result *cases;
    size_t case_count;
    bool has_state;
    bool state_always;          /* it is kept whatever the job did, and not only after a success */
    struct state_content state; /* in the spool too */
    struct findings findings;
    struct trace trace; /* empty unless the job is traced */
    json_t *enforced;   /* control -> mechanism, or NULL */
    char *image_digest;
    char *image_stamps; /* JSON, by which a replay tells that the image has changed; or NULL */
    enum start_mode start_mode;
    int64_t startup_ms;
    int64_t compile_ms;
    int64_t run_ms;
    int64_t cpu_ms;
    int64_t peak_memory_bytes;
    int64_t lost_sandbox; /* the kept sandbox that ended with this step, or 0 */
};

/* An outcome with nothing measured. */
struct outcome outcome_blank(void);
/* Sets or replaces the verdict, which has no cause yet. */
void outcome_set(struct outcome *outcome, enum status status, enum reason code, const char *reason_format, ...)
    PRINTF_LIKE(4, 5);
/* The verdict for a failure of the host's own. */
void outcome_set_error(struct outcome *outcome, const struct error *err);

/* These three make one outcome of an attempt that ran several commands, each with an outcome of its own. */
void outcome_copy_verdict(struct outcome *whole, const struct outcome *run);
void outcome_add_output(struct outcome *whole, const struct outcome *run);
/* Adds its times and its new findings. The start and the sandbox that are recorded are the first run's. */
void outcome_add_run(struct outcome *whole, const struct outcome *run);

void outcome_cleanup(struct outcome *outcome);
