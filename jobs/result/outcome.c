#include "jobs/result/outcome.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/text.h"

struct outcome outcome_blank(void)
{
    return (struct outcome){
        .status = STATUS_ERROR,
        .reason_code = REASON_INTERNAL,
        .exit_code = UNMEASURED,
        .out.total_bytes = UNMEASURED,
        .err.total_bytes = UNMEASURED,
        .startup_ms = UNMEASURED,
        .compile_ms = UNMEASURED,
        .run_ms = UNMEASURED,
        .cpu_ms = UNMEASURED,
        .peak_memory_bytes = UNMEASURED,
    };
}

void outcome_set(struct outcome *outcome, enum status status, enum reason code, const char *reason_format, ...)
{
    OWNED_MEMORY char *text = FORMAT_ARGUMENTS(reason_format);

    /* A reason may quote a command name or a runtime's message. */
    struct buffer reason = {0};
    text_append_inert(&reason, text, strlen(text), false);
    free(outcome->reason);
    outcome->reason = buffer_take(&reason);
    outcome->status = status;
    outcome->reason_code = code;
    outcome->cause = NULL;
}

void outcome_cleanup(struct outcome *outcome)
{
    free(outcome->reason);
    buffer_cleanup(&outcome->out.kept);
    buffer_cleanup(&outcome->err.kept);
    for (size_t i = 0; i < outcome->artifact_count; i++)
        free(outcome->artifacts[i].path);
    free(outcome->artifacts);
    spool_free(outcome->spool);
    free(outcome->result);
    findings_cleanup(&outcome->findings);
    trace_cleanup(&outcome->trace);
    json_decref(outcome->enforced);
    json_decref(outcome->changed_files);
    free(outcome->image_digest);
    free(outcome->image_stamps);
    *outcome = outcome_blank();
}
