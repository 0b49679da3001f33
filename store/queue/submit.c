/* Queues a submission in one transaction: each job with its pack, findings and set-up, and then the needs between
 * them, since a job may name one that comes later. */
#include "store/queue/submit.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store/blobs/blobs.h"
#include "store/queue/cache.h"
#include "store/queue/enqueue.h"
#include "store/queue/keys.h"
#include "store/queue/outbox.h"
#include "store/queue/sandboxes.h"

enum {
    STAGED_JOBS_MAX = 256, /* large content past these is rare, and is written inside the transaction */
};

/* One submission on its way in. */
struct intake {
    struct store *store;
    const struct submission *submission;
    const struct submit_options *options;
    const char *scope;
    int64_t run_id; /* 0 until the first new job */
    struct ids ids;
    json_t *named; /* name -> [id], for the names that are needed */
    struct keys keys;
    struct ids dependants;
    json_t *needs; /* for each dependant, the names that its manifest gave */

    /* The jobs of a matrix repeat these, so the last ones that were looked up are remembered. */
    const struct policy *policy;
    int64_t policy_id;
    int64_t setup_id;
    size_t setup_document;
    char *setup_image;
    struct cache_memo cache;
};

static void intake_cleanup(struct intake *intake)
{
    ids_cleanup(&intake->ids);
    ids_cleanup(&intake->dependants);
    json_decref(intake->named);
    keys_cleanup(&intake->keys);
    json_decref(intake->needs);
    free(intake->setup_image);
    cache_memo_cleanup(&intake->cache);
}

/* Sets intake->policy_id. */
static bool put_policy(struct intake *intake, const struct policy *policy, struct error *err)
{
    if (policy == intake->policy)
        return true;
    intake->policy = policy;
    intake->policy_id = 0;
    if (!db_integer(intake->store, SQL_policy_find, ARGS(TEXT(json, policy->text)), &intake->policy_id, err))
        return false;
    if (intake->policy_id)
        return true;
    struct digest sha256 = digest_of(policy->text, strlen(policy->text));
    return db_integer(intake->store, SQL_policy_insert, ARGS(TEXT(json, policy->text), TEXT(sha256, sha256.hex)),
                      &intake->policy_id, err);
}

/* Fills in the row's policy and pack, and stores the job. What a guardrail has blocked is not kept. */
static bool put_job(struct intake *intake, const struct job *job, struct new_job *row,
                    const struct submit_options *options, int64_t *id, struct error *err)
{
    struct store *store = intake->store;
    if (!put_policy(intake, job->policy, err))
        return false;
    row->policy_id = intake->policy_id;
    row->pack = job->rejection ? NULL : &job->pack;
    if (!job_create(store, row, options, id, err) || !findings_put(store, *id, 0, &job->findings, err))
        return false;
    if (job->rejection)
        return job_end(store, *id,
                       (struct status_change){STATUS_REJECTED, reason_name(REASON_GUARDRAIL), job->rejection}, err);
    return pack_put(store, *id, &job->pack, err);
}

static struct digest content_digest(const char *spec_json, const struct pack *pack)
{
    OWNED_MEMORY char *both = xasprintf("%s%s", pack->sha256.hex, spec_json);
    return digest_of(both, strlen(both));
}

/* It is the same job whether a flag or its manifest named the image. */
static struct digest keyed_content_digest(const struct job *job)
{
    struct spec spec = *job->spec;
    spec.image_pinned = false;
    OWNED_MEMORY char *spec_json = spec_text(&spec);
    return content_digest(spec_json, &job->pack);
}

/* Moves intake->setup_id on to the next set-up of the job's chain: one that is stored or on its way, or else a new job.
 */
static bool provide_next_setup(struct intake *intake, const struct job *job, size_t index, struct error *err)
{
    struct store *store = intake->store;
    const int64_t before_id = intake->setup_id;
    const struct image_lookup *images = &intake->options->images;
    OWNED(job) struct job build = submission_setup(intake->submission, job, index);
    OWNED_MEMORY char *image_id = images->identify ? images->identify(images->config, build.spec) : NULL;
    OWNED_MEMORY char *spec_json = spec_text(build.spec);
    OWNED_MEMORY char *all = xasprintf("%s%s%s", spec_json, build.policy->text, intake->scope);
    const struct digest key = content_digest(all, &build.pack);
    intake->setup_id = 0;
    if (!db_integer(store, SQL_setup_find,
                    ARGS(TEXT(key, key.hex), TEXT(image_id, image_id), INT(before_id, before_id)), &intake->setup_id,
                    err))
        return false;
    if (intake->setup_id)
        return true;
    /* Later runs will share it, so it is not part of this run, its firing or its kept sandbox. */
    const struct submit_options apart = {.scope = intake->options->scope, .token = intake->options->token};
    struct new_job row = {.spec = build.spec, .spec_json = spec_json, .has_needs = before_id && !build.rejection};
    build.spec->priority = job->spec->priority;
    if (!put_job(intake, &build, &row, &apart, &intake->setup_id, err) ||
        !db_run(store, SQL_setup_insert, ARGS(INT(id, intake->setup_id), TEXT(key, key.hex), TEXT(image_id, image_id)),
                err))
        return false;
    if (!row.has_needs)
        return true;
    ids_add(&intake->dependants, intake->setup_id);
    json_array_append_new(intake->needs, json_array());
    return db_run(store, SQL_setup_use, ARGS(INT(id, intake->setup_id), INT(setup_id, before_id)), err);
}

/* Sets intake->setup_id to the last set-up of the job's chain. */
static bool provide_setup(struct intake *intake, const struct job *job, struct error *err)
{
    if (intake->setup_document == job->document && same_text(intake->setup_image, job->spec->image))
        return true;
    free(intake->setup_image);
    intake->setup_image = xstrdup(job->spec->image);
    intake->setup_document = job->document;
    intake->setup_id = 0;
    for (size_t i = 0; i < submission_setup_count(intake->submission, job); i++)
        if (!provide_next_setup(intake, job, i, err))
            return false;
    return true;
}

/* Leaves *setup_id at 0 for a job that uses none. A kept sandbox's steps all have the set-up of its first. */
static bool choose_setup(struct intake *intake, const struct job *job, int64_t *setup_id, struct error *err)
{
    if (job->rejection)
        return true;
    if (job->spec->setup) {
        if (!provide_setup(intake, job, err))
            return false;
        *setup_id = intake->setup_id;
    }
    if (!intake->options->sandbox)
        return true;
    return db_integer(intake->store, SQL_setup_of_sandbox,
                      ARGS(INT(id, intake->options->sandbox), INT_IF(*setup_id, setup_id, *setup_id)), setup_id, err);
}

static struct reuse_group reuse_group_of(const struct intake *intake, const struct job *job)
{
    if (!job->spec->shared)
        return (struct reuse_group){REUSE_NONE, ""};
    const struct token *token = intake->options->token;
    struct reuse_group group = {token && token->shared ? REUSE_TOKEN : REUSE_SUBMISSION, ""};
    if (group.kind == REUSE_TOKEN)
        snprintf(group.key, sizeof(group.key), "token %" PRId64, token->id);
    else if (job->spec->params)
        snprintf(group.key, sizeof(group.key), "run %" PRId64 " matrix %zu", intake->run_id, job->document);
    else
        snprintf(group.key, sizeof(group.key), "run %" PRId64, intake->run_id);
    return group;
}

static bool put_new_job(struct intake *intake, const struct job *job, struct new_job *row, int64_t *id,
                        struct error *err)
{
    const char *manifest =
        intake->options->manifest ? intake->options->manifest : submission_sources(intake->submission);
    if (!intake->run_id && !run_create(intake->store, intake->options, manifest, &intake->run_id, err))
        return false;
    int64_t setup_id = 0;
    if (!choose_setup(intake, job, &setup_id, err))
        return false;
    row->run_id = intake->run_id;
    row->reuse = reuse_group_of(intake, job);
    row->has_needs = !job->rejection && (setup_id || job->spec->needs.count || job->spec->cache);
    if (!put_job(intake, job, row, intake->options, id, err))
        return false;
    if (row->has_needs && job->spec->cache && !cache_add(intake->store, *id, job, intake->options, &intake->cache, err))
        return false;
    if (row->has_needs) {
        ids_add(&intake->dependants, *id);
        json_array_append_new(intake->needs, json_from_strings(&job->spec->needs));
    }
    return !setup_id || db_run(intake->store, SQL_setup_use, ARGS(INT(id, *id), INT(setup_id, setup_id)), err);
}

static bool take_job(struct intake *intake, const struct job *job, struct error *err)
{
    OWNED_MEMORY char *spec_json = spec_text(job->spec);
    struct new_job row = {.spec = job->spec, .spec_json = spec_json};
    struct digest content;
    int64_t id = 0;
    if (job->spec->key) {
        content = keyed_content_digest(job);
        row.key_digest = content.hex;
        if (!keys_match(&intake->keys, job, content.hex, &row.key_index, &id, err))
            return false;
    }
    if (!id && !put_new_job(intake, job, &row, &id, err))
        return false;
    if (!outbox_add(intake->store, id, OUTBOX_DELIVERY, intake->options->deliver, err) ||
        !outbox_add(intake->store, id, OUTBOX_HOOK, intake->options->on_finish, err))
        return false;
    ids_add(&intake->ids, id);
    if (submission_needs(intake->submission, job->spec->name))
        json_append_at(intake->named, job->spec->name, json_integer(id));
    return true;
}

static bool put_need(struct intake *intake, int64_t id, const char *name, int64_t needed_id, struct error *err)
{
    return db_run(intake->store, SQL_need_insert, ARGS(INT(job_id, id), TEXT(name, name), INT(needed_id, needed_id)),
                  err);
}

/* A name in this submission, or else the id of an earlier job. An id in this submission could close a cycle. */
static bool link_need(struct intake *intake, int64_t id, const char *name, int64_t newest_before, struct error *err)
{
    const json_t *named = json_object_get(intake->named, name);
    for (size_t i = 0; i < json_array_size(named); i++) {
        if (!put_need(intake, id, name, json_integer_value(json_array_get(named, i)), err))
            return false;
    }
    if (named)
        return true;
    int64_t typed, found = 0;
    if (integer_parse(name, 1, newest_before, &typed, err) &&
        !db_integer(intake->store, SQL_job_in_scope, ARGS(INT(id, typed), TEXT(scope, intake->scope)), &found, err))
        return false;
    if (found)
        return put_need(intake, id, name, found, err);
    error_invalid(err, "needs: \"%s\" is neither a name in this submission nor the id of a job in the same scope",
                  name);
    submission_blame_need(intake->submission, name, err);
    return false;
}

static bool link_needs(struct intake *intake, int64_t newest_before, struct error *err)
{
    for (size_t i = 0; i < intake->dependants.count; i++) {
        const json_t *names = json_array_get(intake->needs, i);
        for (size_t k = 0; k < json_array_size(names); k++) {
            if (!link_need(intake, intake->dependants.items[i], json_string_value(json_array_get(names, k)),
                           newest_before, err))
                return false;
        }
    }
    return jobs_check_needs(intake->store, &intake->dependants, err);
}

bool submission_stage(struct store *store, const struct submission *submission, struct error *err)
{
    OWNED(staging) struct staging staging = {.store = store};
    for (size_t i = 0, document = SIZE_MAX; i < submission_count(submission) && i < STAGED_JOBS_MAX; i++) {
        OWNED(job) struct job job = submission_job(submission, i);
        if (job.rejection)
            continue;
        for (size_t k = 0; job.document != document && k < submission_setup_count(submission, &job); k++) {
            OWNED(job) struct job build = submission_setup(submission, &job, k);
            if (!pack_stage(&staging, &build.pack, err))
                return false;
        }
        document = job.document;
        if (!pack_stage(&staging, &job.pack, err))
            return false;
    }
    return true;
}

bool store_submit(struct store *store, const struct submission *submission, const struct submit_options *options,
                  struct ids *out, struct error *err)
{
    OWNED(intake)
    struct intake intake = {
        .store = store,
        .submission = submission,
        .options = options,
        .scope = options->scope ? options->scope : "",
        .named = json_object(),
        .keys = {.store = store, .scope = options->scope ? options->scope : ""},
        .needs = json_array(),
    };
    OWNED(txn) struct txn txn = {0};
    int64_t newest_before = 0;
    if ((!txn_is_open(store) && !submission_stage(store, submission, err)) || !txn_write(store, &txn, err) ||
        !db_integer(store, SQL_newest_job, NULL, &newest_before, err))
        return false;
    if (options->sandbox && !store_sandbox_use(store, options->sandbox, options->scope, err))
        return false;
    intake.keys.newest_before = newest_before;
    for (size_t i = 0; i < submission_count(submission); i++) {
        OWNED(job) struct job job = submission_job(submission, i);
        if (!take_job(&intake, &job, err)) {
            if (intake.keys.conflict_id <= newest_before) /* else the other job is part of this transaction */
                txn_cleanup(&txn);
            keys_explain_conflict(&intake.keys, &job, err);
            return false;
        }
    }
    if (!keys_check_counts(&intake.keys, err) || !link_needs(&intake, newest_before, err) ||
        !token_admit_jobs(store, options->token, newest_before, err) || !txn_commit(&txn, err))
        return false;
    for (size_t i = 0; i < intake.ids.count; i++) {
        ids_add(out, intake.ids.items[i]);
        if (options->created && intake.ids.items[i] > newest_before)
            ids_add(options->created, intake.ids.items[i]);
    }
    return true;
}
