/* Any bytes as what a command line sends: either a refusal, or jobs whose packs can be read. */
#include <stdlib.h>

#include "jobs/manifest/sent_files.h"
#include "jobs/manifest/submission.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char home[] = "/nonexistent", tmp_folder[] = "/tmp";
    OWNED(json) json_t *settings = json_object();
    struct config config = {.home = home, .tmp_folder = tmp_folder, .json = settings};
    struct envelope envelope = {.config = &config, .policy = "open", .remote = true};
    struct error err;
    OWNED(message) struct message message = {0};
    OWNED(submission) struct submission *submission = submission_new(&envelope);
    if (!message_read((const char *)data, size, SENT_HEAD_BYTES_MAX, &message, &err) ||
        !submission_add_sent(submission, &message, &err) || !submission_finish(submission, &err)) {
        if (err.kind != ERROR_INVALID)
            abort();
        return 0;
    }
    OWNED(job) struct job job = submission_job(submission, 0);
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    if (!pack_stream(&job.pack, sink_to_sha256, &sha256, &err) ||
        !same_text(digest_finish(&sha256).hex, job.pack.sha256.hex))
        abort();
    return 0;
}
