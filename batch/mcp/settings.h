/* What the operator chose for one MCP server. No call changes any of it. */
#pragma once

#include "jobs/manifest/submission.h"

struct mcp_settings {
    struct envelope envelope;    /* the policy, the runtime, the image and the scope are always pinned */
    const struct policy *policy; /* as it was at the start, for describing; each job loads its own */
    const char *folder;          /* what relative host paths start from, or NULL */
    bool makes_tools;
    int64_t wait_ms; /* the longest that a call waits for its job */
    int64_t slots;
    int64_t warm;
    struct strings preload;
    json_t *installers; /* see installers.h */
};
