#include "store/queue/next_attempt.h"

#include "jobs/base/clock.h"

/* Doubling stops here, unless the first back-off is longer still. */
#define BACKOFF_MAX_MS DAY_MS

static int64_t doubled(int64_t first_ms, int64_t times)
{
    int64_t delay_ms = first_ms;
    for (; times > 0 && delay_ms > 0 && delay_ms < BACKOFF_MAX_MS; times--)
        delay_ms = min64(delay_ms * 2, BACKOFF_MAX_MS);
    return delay_ms;
}

struct next_attempt next_attempt_decide(const struct job_row *job, const struct outcome *outcome)
{
    if (job->sandbox || outcome->status == STATUS_SUCCEEDED || outcome->status == STATUS_CANCELLED ||
        outcome->status == STATUS_REJECTED)
        return (struct next_attempt){0};

    bool interrupted = outcome->status == STATUS_INTERRUPTED;
    bool blameless = interrupted || outcome->transient;
    bool has_retries = job->retried < job->retries.max;
    struct next_attempt retry = {
        .again = true, .charged = true, .delay_ms = doubled(job->retries.backoff_ms, job->retried)};

    /* It may have acted on the world, and only its author can say that doing so twice is safe. */
    if (blameless && outcome->started && job->uses_gateway)
        return has_retries ? retry
                           : (struct next_attempt){
                                 .why_not = "it had network access, so it runs again only if its retries allow"};
    if (blameless && job->free_attempts < (interrupted ? INTERRUPTED_ATTEMPTS_MAX : TRANSIENT_ATTEMPTS_MAX))
        return (struct next_attempt){.again = true,
                                     .delay_ms = interrupted ? 0 : doubled(SECOND_MS, job->free_attempts)};
    if (has_retries && (job->retries.on & (1U << outcome->status | (unsigned)interrupted << STATUS_ERROR)))
        return retry;
    return (struct next_attempt){.why_not = blameless ? "it has been tried again as often as is allowed" : NULL};
}
