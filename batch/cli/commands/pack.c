#include "batch/cli/pack_export.h"

static bool run(struct invocation *call, struct error *err)
{
    OWNED(submission) struct submission *submission = invocation_submission(call, err);
    if (!submission)
        return false;
    OWNED(findings) struct findings findings = {0};
    submission_findings(submission, &findings);
    invocation_notice(call, &findings);
    int64_t count = (int64_t)submission_count(submission), number = 1;
    if (count > 1 && !flag_given(call, "job"))
        return error_invalid(err, "%s holds %d jobs; choose one with --job N, counting from 1 as `check` lists them",
                             call->arguments.items[0], (int)count);
    if (!flag_integer(call, "job", 1, count, &number, err))
        return false;

    OWNED(job) struct job job = submission_job(submission, (size_t)number - 1);
    if (job.rejection) {
        call->exit_code = EXIT_JOB_FAILED;
        return error_invalid(err, "%s would be rejected, so it has no pack: %s", job.spec->name, job.rejection);
    }
    if (job.spec->needs_gathering)
        notice("url and from inputs are added when the job runs, so this pack lacks them");
    return pack_export(&job.pack, flag_text(call, "output"), err);
}

const struct command command_pack = {
    .name = "pack",
    .group = GROUP_PREPARE,
    .arguments = "FILE",
    .summary = "Write the tar that a job's sandbox would receive",
    .description = "The same files always give the same bytes, whose SHA-256 is the job's pack_sha256.",
    .least_arguments = 1,
    .most_arguments = 1,
    .flag_sets = FLAGS_ENVELOPE,
    .flags = (const struct flag[]){{"output", 'o', "FILE", "where to write the tar (default: stdout)"},
                                   {"job", 0, "N", "which of the manifest's jobs, counting from 1"},
                                   {0}},
    .run = run,
};
