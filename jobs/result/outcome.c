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

void outcome_set_error(struct outcome *outcome, const struct error *err)
{
    outcome_set(outcome, STATUS_ERROR, err->code == CODE_DISK_FULL ? REASON_DISK_FULL : REASON_INTERNAL, "%s",
                err->message);
    outcome->transient = err->kind == ERROR_TRANSIENT;
}

void outcome_copy_verdict(struct outcome *whole, const struct outcome *run)
{
    free(whole->reason);
    whole->reason = xstrdup(run->reason);
    whole->status = run->status;
    whole->reason_code = run->reason_code;
    whole->cause = run->cause;
    whole->transient = run->transient;
    whole->exit_code = run->exit_code;
    whole->signal = run->signal;
}

static void add_measure(int64_t *sum, int64_t more)
{
    if (more != UNMEASURED)
        *sum = max64(*sum, 0) + more;
}

static void add_stream(struct output *whole, const struct output *run)
{
    buffer_append(&whole->kept, buffer_text(&run->kept), run->kept.size);
    add_measure(&whole->total_bytes, run->total_bytes);
    whole->truncated |= run->truncated;
}

void outcome_add_output(struct outcome *whole, const struct outcome *run)
{
    add_stream(&whole->out, &run->out);
    add_stream(&whole->err, &run->err);
}

static bool has_finding(const struct findings *list, const struct finding *wanted)
{
    for (const struct finding *each = list->items; each && each < list->items + list->count; each++)
        if (same_text(each->source, wanted->source) && same_text(each->kind, wanted->kind))
            return true;
    return false;
}

void outcome_add_run(struct outcome *whole, const struct outcome *run)
{
    enum { FINDINGS_MAX = 1000 };
    for (size_t i = 0; i < run->findings.count && whole->findings.count < FINDINGS_MAX; i++)
        if (!has_finding(&whole->findings, &run->findings.items[i]))
            findings_extend(&whole->findings, &(struct findings){&run->findings.items[i], 1});
    add_measure(&whole->compile_ms, run->compile_ms);
    add_measure(&whole->run_ms, run->run_ms);
    add_measure(&whole->cpu_ms, run->cpu_ms);
    if (run->started) {
        add_measure(&whole->out.total_bytes, 0);
        add_measure(&whole->err.total_bytes, 0);
        whole->started = true;
    }
    if (whole->start_mode != START_UNKNOWN) { /* the peak of them all is known only if each one's is */
        const bool known = whole->peak_memory_bytes != UNMEASURED && run->peak_memory_bytes != UNMEASURED;
        whole->peak_memory_bytes = known ? max64(whole->peak_memory_bytes, run->peak_memory_bytes) : UNMEASURED;
        return;
    }
    whole->peak_memory_bytes = run->peak_memory_bytes;
    whole->start_mode = run->start_mode;
    whole->startup_ms = run->startup_ms;
    json_decref(whole->enforced);
    whole->enforced = json_deep_copy(run->enforced);
    free(whole->image_digest);
    whole->image_digest = xstrdup(run->image_digest);
}

void outcome_cleanup(struct outcome *outcome)
{
    for (size_t i = 0; i < outcome->case_count; i++) {
        free(outcome->cases[i].name);
        free(outcome->cases[i].reason);
        free(outcome->cases[i].stdout_text);
        free(outcome->cases[i].stderr_text);
    }
    free(outcome->cases);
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
