/* Any bytes as a request of /run_code: either a refusal, or one job that fetches only by plain paths. */
#include <stdlib.h>

#include "batch/http/run_code.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char home[] = "/nonexistent", tmp_folder[] = "/tmp";
    OWNED(json) json_t *settings = json_object();
    struct config config = {.home = home, .tmp_folder = tmp_folder, .json = settings};
    const struct envelope envelope = {.config = &config, .policy = "open", .remote = true};
    OWNED(json) json_t *request = json_loadb((const char *)data, size, JSON_ALLOW_NUL, NULL);
    if (!request)
        return 0;
    struct error err;
    OWNED(submission) struct submission *submission = run_code_prepare(&envelope, request, &err);
    if (submission ? submission_count(submission) != 1 : err.kind != ERROR_INVALID)
        abort();
    OWNED(job) struct job job = submission ? submission_job(submission, 0) : (struct job){0};
    for (size_t i = 0; job.spec && i < job.spec->artifacts.count; i++)
        if (!path_is_plain(job.spec->artifacts.items[i] + (*job.spec->artifacts.items[i] == '/')))
            abort();
    return 0;
}
