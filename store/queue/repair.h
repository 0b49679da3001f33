/* Runs jobs again together with everything downstream of them, so that no result depends on a replaced job. */
#pragma once

#include "jobs/base/buffer.h"
#include "store/tokens/tokens.h"

/* Borrowed throughout. */
struct repair {
    /* Either a run, of which it takes the jobs that did not succeed and those that rest on a replaced one; or jobs. */
    int64_t run_id;
    const struct ids *ids;
    const struct token *token; /* whose quota the new jobs count against, or NULL */
    /* Asked about each job before anything changes. False refuses the whole repair. */
    bool (*permits)(const void *context, int64_t id, struct error *err);
    const void *context;
};

struct repaired {
    struct ids originals;
    struct ids copies;       /* in the same order */
    struct strings left_out; /* a line for each job that should have run again, and cannot */
};

void repaired_cleanup(struct repaired *repaired);

/* All or nothing. A job downstream gathers its inputs afresh, and with a run every job does. One that has yet to end is
 * cancelled, and replaced like the others. */
MUST_CHECK bool store_repair(struct store *store, const struct repair *repair, struct repaired *out, struct error *err);
/* For new retries: adds a line for each that has older inputs than its needs now give, or that leaves jobs behind
 * which used its original's result. */
MUST_CHECK bool store_retry_advice(struct store *store, const struct ids *ids, struct strings *out, struct error *err);
