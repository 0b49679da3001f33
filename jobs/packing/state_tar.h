/* Turns a tar that nobody trusts into a state that is safe to unpack anywhere: every name is plain, comes once and lies
 * in a folder that came before it, and a hard link leads to an earlier file. No byte of a file is changed. */
#pragma once

#include <archive.h>

#include "jobs/base/json.h"
#include "jobs/result/findings.h"
#include "jobs/result/state_content.h"

enum { STATE_FILES_MAX = 100000, STATE_PATH_BYTES_MAX = 2048 };

struct state_intake {
    struct spool *spool; /* takes the content */
    int64_t limit_bytes;
    const json_t *guardrails; /* a policy's, or NULL */
    struct findings *findings;
    bool in_state_folder; /* set by state_take_again */

    struct state_content content;
    bool over_limit; /* set with the ERROR_INVALID that says so */
    char *blocked;   /* why a guardrail refuses the state, for the caller to free; or NULL */
};

/* A tar that is malformed, or passes a limit, is an ERROR_INVALID. */
MUST_CHECK bool state_take(struct state_intake *intake, struct archive *tar, struct error *err);
/* The same for a whole tar in memory whose members are below STATE_FOLDER already, as the command line sends it. */
MUST_CHECK bool state_take_again(struct state_intake *intake, const void *data, size_t size, struct error *err);
/* The same for a folder of the host, or for one file, which becomes all that the state holds. */
MUST_CHECK bool state_take_path(struct state_intake *intake, const char *path, const char *tmp_folder,
                                struct error *err);
