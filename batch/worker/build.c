#include "batch/worker/build.h"

#include <stdlib.h>

#include "batch/worker/slot_sandbox.h"

/* The compiler's output is kept besides the program's. */
#define COMPILER_OUTPUT_BYTES_MAX MIB

static bool pack_files(struct build *build, struct error *err)
{
    struct sha256_ctx unused;
    sha256_init(&unused);
    tar_begin(build->tar, &unused);
    for (size_t i = 0; i < build->compiled.artifact_count; i++) {
        const struct artifact *file = &build->compiled.artifacts[i];
        if (!blob_stream(&file->blob, tar_stage, build->tar, err) ||
            !tar_add_staged(build->tar, file->path, file->executable, err))
            return false;
    }
    return tar_cut(build->tar, &build->files, err);
}

void build_make(struct slot *slot, const struct attempt *attempt, const struct profile *profile, struct build *out)
{
    struct spec spec = *attempt->spec;
    spec.limits.artifacts_bytes = spec.limits.disk_bytes;
    spec.limits.stdout_bytes = min64(spec.limits.stdout_bytes, COMPILER_OUTPUT_BYTES_MAX);
    spec.limits.stderr_bytes = min64(spec.limits.stderr_bytes, COMPILER_OUTPUT_BYTES_MAX);
    struct attempt compiling = *attempt;
    compiling.spec = &spec;
    compiling.only_compiles = true;
    *out = (struct build){.compiled = outcome_blank(), .tar = tar_new(slot->worker->config->tmp_folder)};
    struct outcome *compiled = &out->compiled;
    slot_run_in_pool(slot, &compiling, profile, false, compiled);

    struct error err;
    if (compiled->status == STATUS_SUCCEEDED && !pack_files(out, &err))
        outcome_set_error(compiled, &err);
    while (compiled->artifact_count)
        free(compiled->artifacts[--compiled->artifact_count].path);
    spool_free(TAKE(compiled->spool));
}

bool build_report(const struct build *build, const struct attempt *attempt, struct outcome *outcome)
{
    const struct outcome *compiled = &build->compiled;
    outcome_copy_verdict(outcome, compiled);
    outcome_add_output(outcome, compiled);
    outcome_add_run(outcome, compiled);
    if (compiled->status != STATUS_SUCCEEDED)
        return false;
    outcome->cpu_ms = UNMEASURED; /* that is for the program's time */
    attempt_note_compiler_output(attempt, (int64_t)compiled->out.kept.size, (int64_t)compiled->err.kept.size);
    return true;
}

void build_cleanup(struct build *build)
{
    outcome_cleanup(&build->compiled);
    tar_free(TAKE(build->tar));
}
