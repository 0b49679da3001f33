/* Puts jobs in the queue. */
#pragma once

#include "jobs/submission.h"
#include "store/store.h"

struct submit_options {
    const char *scope; /* or NULL */
    int64_t sandbox;   /* the kept sandbox whose steps these are, or 0 */
};

/* All or nothing. Appends an id for each job, in order; a known `key` gives the id that it has. */
bool store_submit(struct store *store, const struct submission *submission, const struct submit_options *options,
                  struct ids *out, struct error *err);
