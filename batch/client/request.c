#include "batch/client/request.h"

struct submission *request_prepare(const struct envelope *envelope, const json_t *manifest, struct request request,
                                   struct error *err)
{
    OWNED_MEMORY char *text = json_compact(manifest);
    request.manifest = text;
    OWNED(submission) struct submission *submission = submission_new(envelope);
    return submission_add_request(submission, &request, err) && submission_finish(submission, err) ? TAKE(submission)
                                                                                                   : NULL;
}
