/* All that a sandbox can send during an attempt: frames, fields, output and the tar of out/. */

#include <stdlib.h>
#include <string.h>

#include "jobs/base/text.h"
#include "tests/unit/support/scripted_sandbox.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 64 * KIB)
        return 0;
    OWNED(outcome) struct outcome outcome = play_recording(data, size, "/tmp");
    if (!status_is_final(outcome.status) || !text_is_valid(outcome.reason, strlen(outcome.reason)) ||
        outcome.out.kept.size > KIB + 64)
        abort();
    for (size_t i = 0; i < outcome.artifact_count; i++)
        if (!path_is_plain(outcome.artifacts[i].path) ||
            !text_is_valid(outcome.artifacts[i].path, strlen(outcome.artifacts[i].path)))
            abort();
    return 0;
}
