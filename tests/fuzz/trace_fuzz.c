/* What a sandbox's kernel can send as its trace. The input is messages, each after a byte with its size; a size of 0
 * ends a job. */
#include <stdlib.h>
#include <string.h>

#include "jobs/base/text.h"
#include "runtimes/trace/recorder.h"

static void check_text(const char *text)
{
    if (text && !text_is_valid(text, strlen(text)))
        abort();
}

static void end_job(struct recorder *recorder)
{
    OWNED(json) json_t *destinations = json_pack("{s[{ss sn}]}", "1", "target", "example.test:443", "error");
    OWNED(recording) struct recording recording = {0};
    recorder_take(recorder, &(struct job_ending){destinations, 1}, &recording);
    for (size_t i = 0; i < recording.trace.process_count; i++) {
        const struct traced_process *process = &recording.trace.processes[i];
        OWNED(json) json_t *argv = json_loads(process->argv ? process->argv : "[]", 0, NULL);
        if (!json_is_array(argv))
            abort();
        check_text(process->path);
        check_text(process->cwd);
    }
    for (size_t i = 0; i < recording.trace.access_count; i++)
        check_text(recording.trace.accesses[i].target);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED(strings) struct strings folders = {0};
    strings_add(&folders, "/workspace");
    OWNED(json) json_t *guardrails = json_pack("{ss}", "secrets", "redact");
    OWNED(recorder) struct recorder *recorder = recorder_new(&folders, guardrails);
    recorder_expect_command(recorder, &folders);
    for (size_t at = 0; at < size;) {
        const size_t claimed = data[at++], length = claimed < size - at ? claimed : size - at;
        if (length)
            recorder_read(recorder, data + at, length);
        else
            end_job(recorder);
        at += length;
    }
    end_job(recorder);
    return 0;
}
