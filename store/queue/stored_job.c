#include "store/queue/stored_job.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store/queue/lifecycle.h"

/* What 1.0.0 stored has no digest. */
static bool check_digest(const char *text, const char *sha256, const char *what, struct error *err)
{
    return !sha256 || (text && same_text(digest_of(text, strlen(text)).hex, sha256)) ||
           error_as(err, CODE_DAMAGED,
                    "its %s is damaged: it does not match its SHA-256; submit the job again, or restore the store from "
                    "a backup",
                    what);
}

bool stored_job_read(struct store *store, int64_t id, struct stored_job *out, struct error *err)
{
    OWNED(cursor) struct cursor row = db_query(store, SQL_stored_job, ARGS(INT(id, id)), err);
    if (!cursor_next(&row))
        return !row.failed && no_such_job(id, err);
    *out = (struct stored_job){
        .id = id,
        .policy_id = cursor_int(&row, "policy_id"),
        .pack = cursor_pack(&row),
        .scope = xstrdup(cursor_text(&row, "scope")),
        .run_id = cursor_int(&row, "run_id"),
        .reuse.kind = (enum reuse_kind)cursor_int(&row, "reuse_kind"),
    };
    snprintf(out->reuse.key, sizeof(out->reuse.key), "%s", cursor_text(&row, "reuse_key"));
    const char *spec = cursor_text(&row, "spec"), *policy = cursor_text(&row, "policy");
    if (!check_digest(spec, cursor_text(&row, "spec_sha256"), "spec", err) ||
        !check_digest(policy, cursor_text(&row, "policy_sha256"), "policy", err))
        return false;
    out->spec = spec_restore(spec, err);
    if (!out->spec)
        return false;
    out->policy = policy_restore(policy ? policy : "", err);
    return out->policy != NULL;
}

bool stored_job_ungather(struct store *store, struct stored_job *job, struct error *err)
{
    OWNED(cursor) struct cursor row = db_query(store, SQL_job_before_gathering, ARGS(INT(id, job->id)), err);
    if (!cursor_next(&row))
        return !row.failed;
    if (!check_digest(cursor_text(&row, "spec"), cursor_text(&row, "spec_sha256"), "spec", err))
        return false;
    job->pack = cursor_pack(&row);
    spec_free(job->spec);
    job->spec = spec_restore(cursor_text(&row, "spec"), err);
    return job->spec != NULL;
}

static const char *why_files_are_missing(const struct job_row *job, bool lacks_setup)
{
    if (!job->has_pack)
        return "it ended before its files were stored";
    if (job->sandbox)
        return "it was a step of a kept sandbox, whose files are not stored";
    if (lacks_setup)
        return "its set-up has not succeeded; debug that job instead";
    return job->ungathered ? "its url and from inputs have not been gathered" : NULL;
}

bool store_read_job(struct store *store, int64_t id, struct stored_job *out, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(job_row) struct job_row job = {0};
    int64_t unbuilt_setup = 0;
    if (!txn_read(store, &txn, err) || !job_row_read(store, id, &job, err) ||
        !db_integer(store, SQL_unbuilt_setup, ARGS(INT(id, id)), &unbuilt_setup, err))
        return false;
    const char *why = why_files_are_missing(&job, unbuilt_setup);
    if (why)
        return error_invalid(err, "the files of job %" PRId64 " cannot be had: %s", id, why);
    return stored_job_read(store, id, out, err);
}

void stored_job_cleanup(struct stored_job *job)
{
    spec_cleanup(&job->spec);
    policy_cleanup(&job->policy);
    free(job->scope);
}
