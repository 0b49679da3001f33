/* Private to store/: a manifest's `key`, which makes submitting the same job twice give the first one's id. The jobs of
 * a matrix share their key, and are told apart by their order. */
#pragma once

#include "jobs/manifest/submission.h"
#include "store/connection/db.h"

/* The keys of one submission. Starts with only the first three members set. */
struct keys {
    struct store *store;
    const char *scope;
    int64_t newest_before; /* the last job before this submission */
    json_t *uses;        /* key -> {document, seen: its jobs in that document so far, known: its jobs stored before} */
    int64_t conflict_id; /* after a refusal: the stored job that has the key and other content, or 0 */
};

void keys_cleanup(struct keys *keys);

/* Sets *index to the job's place among those with its key, and *id if that job is stored already. Other content under
 * the same key is an ERROR_INVALID. Needs a transaction. */
MUST_CHECK bool keys_match(struct keys *keys, const struct job *job, const char *content_sha256, int64_t *index,
                           int64_t *id, struct error *err);
/* After the last job: refuses a key that now has fewer jobs than it had. */
MUST_CHECK bool keys_check_counts(const struct keys *keys, struct error *err);
/* If keys_match refused this job for its content, makes the error name the settings and files that differ. It reads
 * both packs, so give up the write lock first if possible. */
void keys_explain_conflict(const struct keys *keys, const struct job *job, struct error *err);
