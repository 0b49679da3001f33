/* What the operator chose for one MCP server. No call changes any of it. */
#pragma once

#include "batch/client/client.h"
#include "jobs/base/clock.h"

#define MCP_WAIT_MS (50 * SECOND_MS)
enum { MCP_CALLS_MAX = 64 };

struct mcp_settings {
    struct envelope envelope;    /* the policy, the runtime and the image are always pinned */
    const struct policy *policy; /* as it was at the start, for describing; each job loads its own */
    const char *folder;          /* what relative host paths start from, or NULL */
    /* The caller under `serve`, which owns the store and the worker. NULL if this server has its own. */
    const struct caller *host;
    bool keeps_no_sandboxes;
    bool keeps_processes; /* every step of a kept sandbox does */
    const char *user;     /* of the kept sandboxes, or NULL */
    bool only_reads;
    bool makes_tools;
    size_t calls_max; /* under way at once */
    int64_t wait_ms;  /* the longest that a call waits for its job */
    int64_t slots;
    int64_t warm;
    struct strings preload;
    json_t *installers;        /* see installers.h */
    struct submission *sample; /* what the pinned names and `policy` belong to */
    struct job sample_job;
};

/* Sets the envelope's policy, runtime and image to their defaults where they are unset, and fills in `policy` and
 * `installers`. The struct must not move afterwards. */
MUST_CHECK bool mcp_settings_complete(struct mcp_settings *settings, struct error *err);
/* Frees `policy` and `installers`. */
void mcp_settings_cleanup(struct mcp_settings *settings);
