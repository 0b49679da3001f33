#include "batch/worker/case_runner.h"

#include <stdlib.h>
#include <string.h>

#include "batch/worker/build.h"
#include "batch/worker/slot_sandbox.h"
#include "jobs/base/exact_tar.h"
#include "jobs/base/text.h"
#include "jobs/guardrails/guardrails.h"
#include "jobs/manifest/cases.h"
#include "jobs/packing/tar_reader.h"
#include "runtimes/attempt/artifacts.h"

/* The cases share limits.stdout and limits.stderr, but each keeps at least this much. */
#define KEPT_BYTES_LEAST KIB
/* Output that is longer than four times the expected, and this, is wrong without being compared. */
#define COMPARED_SLACK_BYTES (16 * MIB)
/* Once the traces of a job's cases come to this, the later ones are left out. */
#define TRACE_BYTES_MAX (32 * MIB)

struct runner {
    struct slot *slot;
    const struct attempt *attempt;
    const struct profile *profile;
    struct outcome *outcome; /* the job's */
    struct pack files;       /* the job's pack, without its cases */
    struct build build;      /* {0} for a job with no compiler */
    struct tar_reader cases;
    size_t count;
    struct tar *inputs; /* holds each case's stdin, as a part of a pack */
    int64_t artifacts_bytes;
    bool dropped_artifacts;
    int64_t trace_bytes;
    size_t bad_count;
    size_t first_bad; /* its place among the outcome's cases */
    const char *first_bad_cause;
};

static void runner_cleanup(struct runner *runner)
{
    build_cleanup(&runner->build);
    tar_reader_cleanup(&runner->cases);
    tar_free(runner->inputs);
}

struct test_case {
    char *name;
    struct blob input;
    struct buffer expected;
    struct buffer printed; /* before guardrails and limits */
    bool printed_too_much;
};

static void test_case_cleanup(struct test_case *test)
{
    free(test->name);
    buffer_cleanup(&test->expected);
    buffer_cleanup(&test->printed);
}

/* The path of the next file, or NULL at the end and after a failure. */
static const char *next_file(struct tar_reader *reader)
{
    while (tar_reader_next(reader))
        if (archive_entry_filetype(reader->entry) == AE_IFREG)
            return archive_entry_pathname(reader->entry);
    return NULL;
}

static bool cannot_read(struct error *err)
{
    return error_as(err, CODE_DAMAGED, "the job's cases cannot be read from its pack; submit it again");
}

static bool open_cases(struct runner *runner, struct error *err)
{
    struct blob part = {0};
    if (!pack_take_cases(&runner->files, &part, err))
        return false;
    runner->cases.blob = part;
    OWNED(tar_reader) struct tar_reader counter = {.blob = part};
    size_t files = 0;
    while (next_file(&counter))
        files++;
    runner->count = files / 2;
    return (files && files % 2 == 0 && !counter.failed) || cannot_read(err);
}

static bool read_case(struct runner *runner, struct test_case *test, struct error *err)
{
    const char *path = next_file(&runner->cases);
    if (!path || !starts_with(path, PACK_CASES_FOLDER "/") || !ends_with(path, ".in"))
        return cannot_read(err);
    path += strlen(PACK_CASES_FOLDER "/");
    test->name = xstrndup(path, strlen(path) - strlen(".in"));
    struct sha256_ctx unused;
    sha256_init(&unused);
    tar_begin(runner->inputs, &unused);
    if (!tar_member_stream(runner->cases.tar, tar_stage, runner->inputs, err) ||
        !tar_add_staged(runner->inputs, PACK_STDIN_PATH, false, err) || !tar_cut(runner->inputs, &test->input, err))
        return false;
    if (!next_file(&runner->cases))
        return cannot_read(err);
    return tar_member_stream(runner->cases.tar, sink_to_buffer, &test->expected, err);
}

static bool keep_printed(void *context, const void *data, size_t size, struct error *err)
{
    (void)err;
    struct test_case *test = context;
    test->printed_too_much |= test->printed.size + size > 4 * test->expected.size + COMPARED_SLACK_BYTES;
    if (!test->printed_too_much)
        buffer_append(&test->printed, data, size);
    return true;
}

static int64_t share_of(const struct runner *runner, int64_t limit_bytes)
{
    return max64(limit_bytes / (int64_t)runner->count, min64(limit_bytes, KEPT_BYTES_LEAST));
}

static void run_case(struct runner *runner, struct test_case *test, struct outcome *ran)
{
    struct spec spec = *runner->attempt->spec;
    spec.compile = (struct strings){0};
    spec.has_stdin = true;
    spec.limits.stdout_bytes = share_of(runner, spec.limits.stdout_bytes);
    spec.limits.stderr_bytes = share_of(runner, spec.limits.stderr_bytes);
    const struct pack pack = {.parts = {pack_joined(&runner->files), runner->build.files, test->input},
                              .part_count = 3,
                              .footprint_bytes = runner->files.footprint_bytes + runner->build.files.size_bytes,
                              .file_count = runner->files.file_count};
    struct attempt attempt = *runner->attempt;
    attempt.spec = &spec;
    attempt.pack = &pack;
    attempt.live_paths[LIVE_STDOUT] = attempt.live_paths[LIVE_STDERR] = NULL;
    attempt.raw_stdout = keep_printed;
    attempt.raw_stdout_context = test;
    const bool is_last = runner->outcome->case_count + 1 == runner->count;
    slot_run_in_pool(runner->slot, &attempt, runner->profile, is_last && !spec.shared, ran);
}

/* Each goes in a folder with the case's name, while limits.artifacts has room. */
static bool keep_artifacts(struct runner *runner, const char *name, const struct outcome *ran, struct error *err)
{
    struct outcome *outcome = runner->outcome;
    for (size_t i = 0; i < ran->artifact_count; i++) {
        const struct artifact *file = &ran->artifacts[i];
        if (runner->artifacts_bytes + file->blob.size_bytes > runner->attempt->spec->limits.artifacts_bytes ||
            outcome->artifact_count == ARTIFACT_FILES_MAX) {
            if (!runner->dropped_artifacts)
                findings_add(&outcome->findings, "out", "artifact_limit", "left_out",
                             "the cases' files pass limits.artifacts or 10000 files in all, first in case %s", name);
            runner->dropped_artifacts = true;
            continue;
        }
        if (!outcome->spool)
            outcome->spool = spool_new(runner->slot->worker->config->tmp_folder);
        if (!blob_stream(&file->blob, spool_write, outcome->spool, err))
            return false;
        runner->artifacts_bytes += file->blob.size_bytes;
        *APPEND(outcome->artifacts, outcome->artifact_count) =
            (struct artifact){path_join(name, file->path), spool_cut(outcome->spool), file->executable};
    }
    return true;
}

static void keep_trace(struct runner *runner, struct outcome *ran)
{
    if (runner->trace_bytes >= TRACE_BYTES_MAX)
        return;
    runner->trace_bytes += trace_move(&runner->outcome->trace, &ran->trace);
    if (runner->trace_bytes >= TRACE_BYTES_MAX)
        findings_add(&runner->outcome->findings, "trace", "trace_limit", "warned",
                     "the cases' traces come to %s, so any case after the first %zu has none",
                     size_text(TRACE_BYTES_MAX).text, runner->outcome->case_count + 1);
}

static char *find_difference(const struct runner *runner, const struct test_case *test)
{
    if (test->printed_too_much)
        return xasprintf("it printed far more than the expected %s", size_text((int64_t)test->expected.size).text);
    struct comparison how = cases_comparison(runner->attempt->spec);
    how.quotes = !guardrails_enforce(runner->attempt->policy->guardrails); /* they have not seen these bytes */
    return output_difference(&how, &test->expected, &test->printed);
}

static char *valid_text(const struct buffer *bytes)
{
    struct buffer text = {0};
    text_append_valid(&text, buffer_text(bytes), bytes->size);
    return buffer_take(&text);
}

static void record_case(struct runner *runner, const struct test_case *test, const struct outcome *ran)
{
    struct outcome *outcome = runner->outcome;
    struct case_result *result = APPEND(outcome->cases, outcome->case_count);
    *result = (struct case_result){.name = xstrdup(test->name),
                                   .run_ms = ran->run_ms,
                                   .stdout_text = valid_text(&ran->out.kept),
                                   .stderr_text = valid_text(&ran->err.kept)};
    if (ran->status == STATUS_SUCCEEDED) {
        result->reason = find_difference(runner, test);
        result->verdict = result->reason ? "wrong_answer" : "passed";
    } else {
        result->reason = xstrdup(ran->reason);
        result->verdict = status_name(ran->status);
    }
    if (!result->reason || runner->bad_count++)
        return;
    runner->first_bad = outcome->case_count - 1;
    runner->first_bad_cause = ran->cause;
    outcome_copy_verdict(outcome, ran); /* for its exit code and signal */
    outcome_add_output(outcome, ran);
}

/* Any other status is no verdict on the program: a cancellation, a guardrail's block or a fault of the runtime. */
static bool is_verdict(enum status status)
{
    return status == STATUS_SUCCEEDED || status == STATUS_FAILED || status == STATUS_TIMEOUT || status == STATUS_OOM;
}

/* False if the job cannot go on. It then has its verdict. */
static bool next_case(struct runner *runner)
{
    struct outcome *outcome = runner->outcome;
    const int64_t most_ms = runner->attempt->policy->max.timeout_ms;
    if (outcome->run_ms >= most_ms) {
        outcome_set(outcome, STATUS_TIMEOUT, REASON_TIME_LIMIT,
                    "after %zu of %zu cases it had run for the %s that its policy's max.timeout allows a job; spread "
                    "the cases over jobs",
                    outcome->case_count, runner->count, duration_text(most_ms).text);
        return false;
    }
    OWNED(test_case) struct test_case test = {0};
    OWNED(outcome) struct outcome ran = outcome_blank();
    struct error err;
    if (!read_case(runner, &test, &err)) {
        outcome_set_error(outcome, &err);
        return false;
    }
    run_case(runner, &test, &ran);
    outcome_add_run(outcome, &ran);
    keep_trace(runner, &ran);
    if (!is_verdict(ran.status)) {
        outcome_copy_verdict(outcome, &ran);
        return false;
    }
    record_case(runner, &test, &ran);
    if (keep_artifacts(runner, test.name, &ran, &err))
        return true;
    outcome_set_error(outcome, &err);
    return false;
}

static void sum_up(const struct runner *runner)
{
    struct outcome *outcome = runner->outcome;
    if (!runner->bad_count) {
        outcome->exit_code = 0;
        outcome_set(outcome, STATUS_SUCCEEDED, REASON_EXITED, "%zu of %zu cases passed", runner->count, runner->count);
        return;
    }
    const struct case_result *first = &outcome->cases[runner->first_bad];
    OWNED(buffer) struct buffer count = {0};
    buffer_printf(&count, "%zu of %zu cases passed", outcome->case_count - runner->bad_count, runner->count);
    if (outcome->case_count < runner->count)
        buffer_printf(&count, ", and fail_fast left out %zu", runner->count - outcome->case_count);
    outcome_set(outcome, STATUS_FAILED, REASON_CASE_FAILED, "%s; case \"%s\": %s", count.data, first->name,
                first->reason);
    outcome->cause = runner->first_bad_cause;
}

void cases_run(struct slot *slot, const struct attempt *attempt, const struct profile *profile, struct outcome *outcome)
{
    OWNED(runner)
    struct runner runner = {.slot = slot,
                            .attempt = attempt,
                            .profile = profile,
                            .outcome = outcome,
                            .files = *attempt->pack,
                            .inputs = tar_new(slot->worker->config->tmp_folder)};
    struct error err;
    if (!open_cases(&runner, &err)) {
        outcome_set_error(outcome, &err);
        return;
    }
    if (attempt->spec->compile.count) {
        build_make(slot, attempt, profile, &runner.build);
        keep_trace(&runner, &runner.build.compiled);
        if (!build_report(&runner.build, attempt, outcome))
            return;
    }
    const bool fail_fast = json_is_true(json_object_get(attempt->spec->cases, "fail_fast"));
    while (outcome->case_count < runner.count && !(fail_fast && runner.bad_count))
        if (!next_case(&runner))
            return;
    sum_up(&runner);
}
