/* Any bytes as a manifest: either a refusal, or jobs that survive storing. */
#include <stdlib.h>
#include <string.h>

#include "jobs/manifest/submission.h"

static void check_job(const struct submission *submission, size_t index)
{
    struct error err;
    OWNED(job) struct job job = submission_job(submission, index);
    OWNED(json) json_t *json = spec_to_json(job.spec);
    OWNED_MEMORY char *text = json_compact(json);
    OWNED(spec) struct spec *restored = spec_restore(text, &err);
    OWNED(json) json_t *again = restored ? spec_to_json(restored) : NULL;
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    if (!json_equal(json, again) || !pack_stream(&job.pack, sink_to_sha256, &sha256, &err) ||
        !same_text(digest_finish(&sha256).hex, job.pack.sha256.hex) ||
        job.spec->limits.memory_bytes > job.policy->max.memory_bytes)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char home[] = "/nonexistent", tmp_folder[] = "/tmp";
    OWNED(json) json_t *settings = json_object();
    struct config config = {.home = home, .tmp_folder = tmp_folder, .json = settings};
    struct envelope envelope = {.config = &config, .policy = "open"};
    struct error err;
    OWNED(submission) struct submission *submission = submission_new(&envelope);
    /* With no folder and no allowed path, it can read no file. */
    if (submission_add_text(submission, "fuzz", NULL, (const char *)data, size, &err) &&
        submission_finish(submission, &err)) {
        check_job(submission, 0);
        check_job(submission, submission_count(submission) - 1);
    } else if (err.kind != ERROR_INVALID || !starts_with(err.message, "fuzz:")) {
        abort();
    }
    return 0;
}
