#include "jobs/result/status.h"

#include "jobs/base/buffer.h"

static const char *const status_names[STATUS_COUNT] = {
    "queued", "held",      "running",  "succeeded", "failed", "timeout",
    "oom",    "cancelled", "rejected", "skipped",   "error",  "interrupted",
};

const char *status_name(enum status status)
{
    return status_names[status];
}

bool status_parse(const char *name, enum status *status)
{
    for (enum status candidate = 0; candidate < STATUS_COUNT; candidate++) {
        if (same_text(name, status_names[candidate])) {
            *status = candidate;
            return true;
        }
    }
    return false;
}

bool status_is_final(enum status status)
{
    return status >= STATUS_SUCCEEDED && status <= STATUS_ERROR;
}

const char *reason_name(enum reason reason)
{
#define X(id, name, meaning) name,
    static const char *const names[] = {REASONS(X)};
#undef X
    return reason == REASON_NONE ? NULL : names[reason];
}

const char *start_mode_name(enum start_mode mode)
{
    static const char *const names[] = {NULL, "cold", "warm", "snapshot", "reused"};
    return names[mode];
}
