#include "store/queue/keys.h"

#include <inttypes.h>
#include <string.h>

#include "jobs/base/exact_tar.h"
#include "jobs/base/text.h"
#include "jobs/packing/tar_reader.h"
#include "store/blobs/content.h"
#include "store/results/results.h"

enum { DIFFERENCES_SHOWN_MAX = 8, NAME_SHOWN_MAX = 150 };

void keys_cleanup(struct keys *keys)
{
    json_decref(keys->uses);
}

static bool refuse(const char *key, const char *difference, struct error *err)
{
    return error_invalid(err,
                         "the key \"%.200s\" was already used with different content: %s; submit the same content, or "
                         "choose a new key",
                         key, difference);
}

static bool check_count(const char *key, const json_t *use, struct error *err)
{
    int64_t known = json_integer_at(use, "known", 0), seen = json_integer_at(use, "seen", 0);
    if (!known || known == seen)
        return true;
    OWNED_MEMORY char *difference = xasprintf("its number of jobs was %" PRId64 ", and is now %" PRId64, known, seen);
    return refuse(key, difference, err);
}

bool keys_check_counts(const struct keys *keys, struct error *err)
{
    const char *key;
    json_t *use;
    json_object_foreach (keys->uses, key, use) {
        if (!check_count(key, use, err))
            return false;
    }
    return true;
}

bool keys_match(struct keys *keys, const struct job *job, const char *content_sha256, int64_t *index, int64_t *id,
                struct error *err)
{
    const char *key = job->spec->key;
    if (!keys->uses)
        keys->uses = json_object();
    json_t *use = json_object_get(keys->uses, key);
    if (json_integer_at(use, "document", -1) != (int64_t)job->matrix) {
        int64_t known = 0;
        if (!check_count(key, use, err) ||
            !db_integer(keys->store, SQL_key_count, ARGS(TEXT(scope, keys->scope), TEXT(key, key)), &known, err))
            return false;
        use = json_pack("{sIsIsi}", "document", (json_int_t)job->matrix, "known", (json_int_t)known, "seen", 0);
        json_object_set_new_nocheck(keys->uses, key, use);
    }
    *index = json_integer_at(use, "seen", 0);
    json_integer_set(json_object_get(use, "seen"), *index + 1);
    /* A job past the known ones is refused by check_count, once their number is known. */
    if (*index >= json_integer_at(use, "known", 0))
        return true;

    OWNED(cursor)
    struct cursor stored =
        db_query(keys->store, SQL_key_job, ARGS(TEXT(scope, keys->scope), TEXT(key, key), INT(key_index, *index)), err);
    if (!cursor_next(&stored))
        return !stored.failed && refuse(key, "one of its jobs is gone", err);
    *id = cursor_int(&stored, "id");
    if (same_text(cursor_text(&stored, "key_digest"), content_sha256))
        return true;
    keys->conflict_id = *id;
    return refuse(key, "its files differ", err);
}

/* A job is compared as a flat object of its parts, such as "command", "env.LANG" and "the file in/data.csv". */

static void put_part(json_t *parts, const char *prefix, const char *name, size_t name_size, json_t *value)
{
    OWNED(buffer) struct buffer part = {0};
    buffer_add(&part, prefix);
    text_append_inert(&part, name, name_size, false);
    json_object_set_new(parts, buffer_text(&part), value);
}

static void put_members(json_t *parts, const char *prefix, json_t *object)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value)
        put_part(parts, prefix, name, strlen(name), json_incref(value));
}

static json_t *settings_of(const struct spec *spec)
{
    json_t *parts = spec_to_json(spec);
    OWNED(json) json_t *limits = limits_to_settings(&spec->limits);
    put_members(parts, "limits.", limits);
    put_members(parts, "labels.", spec->labels);
    put_members(parts, "matrix.", spec->params);
    for (size_t i = 0; i < spec->env.count; i++) {
        const char *variable = spec->env.items[i];
        if (!spec->params || !starts_with(variable, "MATRIX_"))
            put_part(parts, "env.", variable, strcspn(variable, "="), json_lossy_text(variable));
    }
    static const char *const unwanted[] = {"limits", "labels", "params", "env", "needs_gathering", "image_pinned"};
    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        json_object_del(parts, unwanted[i]);
    return parts;
}

static void put_files(json_t *parts, const struct pack *pack)
{
    OWNED(tar_reader) struct tar_reader reader = {.blob = pack_joined(pack)};
    while (tar_reader_next(&reader)) {
        const char *path = archive_entry_pathname(reader.entry);
        if (archive_entry_filetype(reader.entry) == AE_IFDIR)
            continue;
        struct sha256_ctx hash;
        sha256_init(&hash);
        if (!tar_member_stream(reader.tar, sink_to_sha256, &hash, IGNORED_ERROR))
            return;
        json_t *content = json_sprintf("%o %s", archive_entry_mode(reader.entry), digest_finish(&hash).hex);
        if (same_text(path, PACK_STDIN_PATH))
            json_object_set_new(parts, "stdin", content);
        else
            put_part(parts, "the file ", path, strlen(path), content);
    }
}

/* Takes out of the stored job's parts what gathering its inputs has changed since it was submitted. */
static void forget_gathering(json_t *stored, json_t *given, const struct spec *spec)
{
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe (stored, next, name, value) {
        if (starts_with(name, "the file ") && !json_object_get(given, name))
            json_object_del(stored, name);
    }
    json_object_del(stored, "env.SANDBATCH_NEEDS");
    if (!spec->chosen.memory)
        json_object_set(stored, "limits.memory", json_object_get(given, "limits.memory"));
}

/* Names only, since a value may be long or secret. Empty if nothing differs. */
static char *list_differences(json_t *stored, json_t *given)
{
    OWNED(json) json_t *all = json_copy(given);
    json_object_update_missing(all, stored);
    struct buffer list = {0};
    size_t count = 0;
    const char *name;
    json_t *value;
    json_object_foreach (all, name, value) {
        if (json_equal(json_object_get(stored, name), json_object_get(given, name)))
            continue;
        if (count < DIFFERENCES_SHOWN_MAX)
            buffer_printf(&list, "%s%.*s", count ? ", " : "", NAME_SHOWN_MAX, name);
        count++;
    }
    if (count > DIFFERENCES_SHOWN_MAX)
        buffer_printf(&list, " and %zu more", count - DIFFERENCES_SHOWN_MAX);
    return buffer_take(&list);
}

void keys_explain_conflict(const struct keys *keys, const struct job *job, struct error *err)
{
    OWNED(spec) struct spec *spec = NULL;
    OWNED(policy) struct policy *policy = NULL;
    struct error unused; /* the refusal stands, with less detail */
    if (!keys->conflict_id || !store_job_spec(keys->store, keys->conflict_id, &spec, &policy, &unused) || !spec)
        return;
    OWNED(json) json_t *stored = settings_of(spec);
    OWNED(json) json_t *given = settings_of(job->spec);
    OWNED(stash) struct stash stash = {0};
    struct pack pack = {0};
    if (!job->rejection && store_job_pack(keys->store, keys->conflict_id, &stash, &pack, &unused)) {
        put_files(stored, &pack);
        put_files(given, &job->pack);
    }
    if (job->spec->needs_gathering && !spec->needs_gathering)
        forget_gathering(stored, given, spec);

    OWNED_MEMORY char *list = list_differences(stored, given);
    if (!*list)
        return;
    OWNED_MEMORY char *difference = keys->conflict_id > keys->newest_before
                                        ? xasprintf("an earlier job of this submission differs in %s", list)
                                        : xasprintf("job %" PRId64 " differs in %s", keys->conflict_id, list);
    refuse(job->spec->key, difference, err);
}
