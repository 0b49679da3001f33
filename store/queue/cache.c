/* A job's key in the cache is made in two stages. Its base covers what is known at submission: the scope, pack, spec
 * and policy. Once its needs have ended, the key adds what it takes from them. That part names no job by its id, so it
 * is the same in each run, and the inputs need not be gathered to know it. The image is compared apart, because one
 * that has yet to be pulled is known only by what the job ran in.
 *
 * A cached job gets its own copy of the result and its own references to the artifacts' content, so gc can remove
 * either job without harm to the other. */
#include "store/queue/cache.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/policy/image_stamps.h"

enum { HOST_FILES_MAX = 100000 }; /* in each folder of the policy's host_image */

void cache_memo_cleanup(struct cache_memo *memo)
{
    free(memo->image);
    free(memo->runtime);
    free(memo->image_id);
    free(memo->host_stamps);
    *memo = (struct cache_memo){0};
}

static void identify_image(const struct job *job, const struct image_lookup *images, struct cache_memo *memo)
{
    const struct spec *spec = job->spec;
    if (memo->policy == job->policy && same_text(memo->image, spec->image) && same_text(memo->runtime, spec->runtime))
        return;
    cache_memo_cleanup(memo);
    memo->policy = job->policy;
    memo->image = xstrdup(spec->image);
    memo->runtime = xstrdup(spec->runtime);
    memo->image_id = images->identify ? images->identify(images->config, spec) : NULL;
    if (!memo->image_id && strchr(spec->image, '@'))
        memo->image_id = xstrdup(strchr(spec->image, '@') + 1);
    /* The host's id covers only its interpreters. */
    OWNED(json) json_t *stamps = image_stamps(spec->image, NULL, job->policy, HOST_FILES_MAX, &memo->host_is_partial);
    memo->host_stamps = json_compact(stamps);
}

static struct digest base_of(const struct job *job, const char *scope, const struct cache_memo *memo)
{
    /* The job cannot see these. */
    struct spec spec = *job->spec;
    spec.labels = NULL;
    spec.key = NULL;
    spec.priority = 0;
    spec.retries = (struct retries){0};
    spec.image_pinned = false;
    OWNED_MEMORY char *spec_json = spec_text(&spec);
    OWNED_MEMORY char *all = xasprintf("%s%s%s%s%s", job->pack.sha256.hex, spec_json, job->policy->text,
                                       memo->host_stamps, scope ? scope : "");
    return digest_of(all, strlen(all));
}

static bool has_partial_fingerprint(const json_t *mounts)
{
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (json_object_get(json_array_get(mounts, i), "partial"))
            return true;
    return false;
}

bool cache_add(struct store *store, int64_t id, const struct job *job, const struct submit_options *options,
               struct cache_memo *memo, struct error *err)
{
    identify_image(job, &options->images, memo);
    if (memo->host_is_partial || has_partial_fingerprint(job->spec->mounts))
        return job_note(store, id, 0, "uncached",
                        "a mount or a host folder has too many files to tell whether any has changed", err);
    if (!memo->image_id &&
        !job_note(store, id, 0, "uncached", "its image is not in the image store, and is not named by a digest", err))
        return false;
    const struct digest base = base_of(job, options->scope, memo);
    return db_run(store, SQL_cache_add,
                  ARGS(INT(id, id), TEXT(base, base.hex), TEXT(image_id, memo->image_id),
                       INT(reads, !options->no_cache), INT(fetches, spec_fetches(job->spec))),
                  err);
}

static bool set_key(struct store *store, int64_t id, struct error *err)
{
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    OWNED(cursor) struct cursor row = db_query(store, SQL_cache_key_parts, ARGS(INT(id, id)), err);
    while (cursor_next(&row))
        sha256_update(&sha256, strlen(cursor_text(&row, "part")), (const uint8_t *)cursor_text(&row, "part"));
    uint8_t bytes[SHA256_DIGEST_SIZE];
    sha256_digest(&sha256, sizeof(bytes), bytes);
    return !row.failed && db_run(store, SQL_cache_set_key, ARGS(INT(id, id), BYTES(key, bytes, sizeof(bytes))), err);
}

bool cache_take(struct store *store, const struct job_row *job, int64_t *source_id, struct error *err)
{
    int64_t lacks_key = 0, found_id = 0;
    if (!db_integer(store, SQL_cache_lacks_key, ARGS(INT(id, job->id), INT(ungathered, job->ungathered)), &lacks_key,
                    err))
        return false;
    if (lacks_key && !set_key(store, job->id, err))
        return false;
    if (job->unapproved) /* it is asked again once it is approved */
        return true;
    if (!db_integer(store, SQL_cache_find, ARGS(INT(id, job->id)), &found_id, err))
        return false;
    if (!found_id)
        return true;
    const struct arg *args = ARGS(INT(id, job->id), INT(found_id, found_id));
    return db_run(store, SQL_cache_copy_attempt,
                  ARGS(INT(id, job->id), INT(found_id, found_id), INT(now_ms, store->now_ms)), err) &&
           db_run(store, SQL_cache_copy_artifacts, args, err) && db_run(store, SQL_cache_copy_cases, args, err) &&
           db_run(store, SQL_cache_copy_findings, args, err) && db_integer(store, SQL_cache_mark, args, source_id, err);
}
