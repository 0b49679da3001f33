#include "jobs/packing/packer.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "jobs/base/text.h"
#include "jobs/guardrails/guardrails.h"
#include "jobs/packing/pack_cache.h"

enum { PATH_BYTES_MAX = 1024 };

/* What one file passes through before it is staged: the sanitiser, and then the guardrails. */
struct file_filters {
    struct packer *packer;
    struct sanitiser *sanitiser;
    struct guard_filter *guard;
};

void packer_start(struct packer *packer, struct tar *tar, const struct policy *policy, const struct packer *base)
{
    *packer = (struct packer){.tar = tar, .policy = policy, .base = base, .paths = json_object()};
    sha256_init(&packer->sha256);
    if (base) {
        packer->paths_only = base->paths_only;
        packer->pack = base->pack;
        packer->sha256 = base->sha256;
        packer->rejection = xstrdup(base->rejection);
    }
    tar_begin(tar, &packer->sha256);
}

bool packer_has_room(const struct packer *packer, int64_t file_count, int64_t size_bytes, struct error *err)
{
    const struct policy *policy = packer->policy;
    if (packer->pack.file_count + file_count > PACK_FILES_MAX)
        return error_invalid(err,
                             "a pack holds at most 100,000 files; put them in an archive, or spread them over jobs");
    if (packer->pack.footprint_bytes + size_bytes > policy->max.memory_bytes)
        return error_as(err, CODE_NOT_PERMITTED,
                        "a pack holds at most the %s that policy \"%s\" allows for memory; use "
                        "a policy with a higher max.memory",
                        size_text(policy->max.memory_bytes).text, policy->name);
    return true;
}

static const json_t *taken(const struct packer *packer, const char *path)
{
    const json_t *found = json_object_get(packer->paths, path);
    return found || !packer->base ? found : taken(packer->base, path);
}

bool packer_holds(const struct packer *packer, const char *path)
{
    return taken(packer, path) != NULL;
}

static bool check_path(const char *path, struct error *err)
{
    if (!text_is_valid(path, strlen(path)))
        return error_invalid(err, "the name \"%s\" is not UTF-8; rename the file", path);
    if (!path_is_plain(path))
        return error_invalid(err, "\"%.200s\" is not a plain path below /workspace", path);
    if (strlen(path) > PATH_BYTES_MAX)
        return error_invalid(err, "the path \"%.60s...\" is longer than the limit of %d bytes", path, PATH_BYTES_MAX);
    for (const char *at = path; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            return error_invalid(err, "the name \"%s\" holds a control character; rename the file", path);
        if ((at == path || at[-1] == '/') && strcspn(at, "/") > NAME_MAX)
            return error_invalid(err, "the name \"%.60s...\" is longer than the limit of %d bytes", at, NAME_MAX);
    }
    return true;
}

static bool take_path(struct packer *packer, const char *path, bool folder, struct error *err)
{
    const json_t *earlier = taken(packer, path);
    if (folder && json_is_true(earlier))
        return true;
    if (earlier)
        return error_invalid(err, "two things would be at /workspace/%s; give an input another name with `as`", path);
    const char *slash = strrchr(path, '/');
    OWNED_MEMORY char *parent = slash ? xstrndup(path, (size_t)(slash - path)) : NULL;
    if (parent && !take_path(packer, parent, true, err))
        return false;
    json_object_set_new_nocheck(packer->paths, path, json_boolean(folder));
    return !folder || tar_add_folder(packer->tar, path, err);
}

bool packer_add_folder(struct packer *packer, const char *path, struct error *err)
{
    return check_path(path, err) && take_path(packer, path, true, err);
}

bool packer_reserve(struct packer *packer, const char *path, struct error *err)
{
    return check_path(path, err) && take_path(packer, path, false, err);
}

static bool stage(void *context, const void *data, size_t size, struct error *err)
{
    struct packer *packer = context;
    return packer_has_room(packer, 0, tar_staged_bytes(packer->tar) + (int64_t)size, err) &&
           tar_stage(packer->tar, data, size, err);
}

static bool refuse_binary(const struct packer *packer, struct error *err)
{
    return error_as(err, CODE_NOT_PERMITTED,
                    "it is binary, which cannot be sanitised, and policy \"%s\" has `binary_inputs: refuse`",
                    packer->policy->name);
}

static bool after_sanitising(void *context, const void *data, size_t size, struct error *err)
{
    struct file_filters *file_filters = context;
    if (!sanitiser_passes_binary(file_filters->sanitiser))
        return guard_filter_write(file_filters->guard, data, size, err);
    if (!file_filters->packer->policy->binary_inputs)
        return refuse_binary(file_filters->packer, err);
    return stage(file_filters->packer, data, size, err);
}

static bool stream_content(const struct content *content, sink_fn *sink, void *context, struct error *err)
{
    if (content->data)
        return sink(context, content->data, content->size, err);
    if (content->blob)
        return blob_stream(content->blob, sink, context, err);
    return fd_stream(content->fd, sink, context, err);
}

static void reject(struct packer *packer, const char *reason)
{
    if (!packer->rejection)
        packer->rejection = xstrdup(reason);
}

static bool stage_input(struct packer *packer, const struct content *content, const char *source,
                        struct guard_filter *guard, struct error *err)
{
    struct file_filters filters = {.packer = packer, .guard = guard};
    OWNED(sanitiser) struct sanitiser *sanitiser = sanitiser_new(content->format, after_sanitising, &filters);
    filters.sanitiser = sanitiser;
    if (!stream_content(content, sanitiser_write, sanitiser, err) ||
        !sanitiser_finish(sanitiser, source, &packer->findings, err))
        return false;
    if (sanitiser_flagged_patch(sanitiser) && !packer->policy->binary_inputs)
        return error_as(err, CODE_NOT_PERMITTED,
                        "the patch has invisible text or is not UTF-8, and policy \"%s\" has `binary_inputs: refuse`; "
                        "`type: text` cleans it",
                        packer->policy->name);
    if (sanitiser_passes_binary(sanitiser)) {
        OWNED_MEMORY char *reason = guardrails_refuse_unscanned(packer->policy->guardrails, source, &packer->findings);
        reject(packer, reason);
    }
    return true;
}

static bool stage_content(struct packer *packer, const struct content *content, struct error *err)
{
    const char *source = same_text(content->path, PACK_STDIN_PATH) ? "stdin" : content->path;
    OWNED(guard_filter)
    struct guard_filter *guard = guard_filter_new(packer->policy->guardrails, source,
                                                  content->is_code ? GUARDED_CODE : GUARDED_DATA, stage, packer);
    if (content->is_code && !stream_content(content, guard_filter_write, guard, err))
        return false;
    if (!content->is_code && !stage_input(packer, content, source, guard, err))
        return false;
    if (!guard_filter_finish(guard, &packer->findings, err))
        return false;
    reject(packer, guard_filter_blocked(guard));
    return true;
}

bool packer_scan(struct packer *packer, const char *source, const char *text, struct error *err)
{
    OWNED(guard_filter)
    struct guard_filter *guard = guard_filter_new(packer->policy->guardrails, source, GUARDED_CODE, NULL, NULL);
    if (!guard_filter_write(guard, text, strlen(text), err) || !guard_filter_finish(guard, &packer->findings, err))
        return false;
    reject(packer, guard_filter_blocked(guard));
    return true;
}

static bool look_up_in_cache(struct packer *packer, const struct content *content, struct cached_file *cached,
                             struct error *err)
{
    struct stat file;
    if (!content->home || packer->rejection || fstat(content->fd, &file) != 0 || file.st_size <= BLOB_INLINE_MAX)
        return true;
    const struct input_format *format = &content->format;
    OWNED_MEMORY char *packing =
        xasprintf("%s\n%d %d %d %d %s\n%s", content->path, content->is_code, content->executable, format->type,
                  format->hint, format->encoding ? format->encoding : "", packer->policy->text);
    if (!tar_flush(packer->tar, err))
        return false;
    pack_cache_find(cached, content->home, content->fd, packing, &packer->sha256);
    return true;
}

static void count_file(struct packer *packer, int64_t size_bytes)
{
    packer->pack.file_count++;
    packer->pack.footprint_bytes += size_in_whole_pages(size_bytes);
}

static bool add_from_cache(struct packer *packer, const struct content *content, struct cached_file *cached,
                           struct error *err)
{
    if (!packer_has_room(packer, 0, cached->content.size_bytes, err))
        return false;
    count_file(packer, cached->content.size_bytes);
    findings_extend(&packer->findings, &cached->findings);
    cached->found = false;
    return tar_add_stored(packer->tar, content->path, content->executable, cached->content,
                          cached->has_pack_hash ? &cached->pack_after : NULL, err);
}

static bool add_by_reading(struct packer *packer, const struct content *content, struct error *err)
{
    if (!stage_content(packer, content, err))
        return false;
    count_file(packer, tar_staged_bytes(packer->tar));
    if (!packer->rejection)
        return tar_add_staged(packer->tar, content->path, content->executable, err);
    tar_drop_staged(packer->tar);
    return true;
}

bool packer_add(struct packer *packer, const struct content *content, struct error *err)
{
    OWNED(cached_file) struct cached_file cached = {0};
    size_t first_finding = packer->findings.count;
    if (!packer_has_room(packer, 1, 0, err) || !packer_reserve(packer, content->path, err))
        return false;
    if (packer->paths_only)
        return true;
    if (!look_up_in_cache(packer, content, &cached, err))
        return false;
    if (cached.found) {
        if (!add_from_cache(packer, content, &cached, err))
            return false;
    } else if (!add_by_reading(packer, content, err)) {
        return false;
    }
    if (!cached.home || packer->rejection)
        return true;
    if (!tar_flush(packer->tar, err))
        return false;
    struct blob piece = tar_last_piece(packer->tar);
    pack_cache_save(&cached, &piece, &packer->findings, first_finding, &packer->sha256);
    return true;
}

bool packer_finish(struct packer *packer, struct error *err)
{
    struct pack *pack = &packer->pack;
    struct blob part;
    if (!tar_cut(packer->tar, &part, err))
        return false;
    if (packer->rejection) {
        *pack = (struct pack){0};
        sha256_init(&packer->sha256);
    } else if (part.size_bytes) {
        if (pack->part_count == PACK_PARTS_MAX)
            return error_set(err, "the pack already has %d parts", PACK_PARTS_MAX);
        pack->parts[pack->part_count++] = part;
    }
    pack->sha256 = pack_digest(&packer->sha256);
    return true;
}

void packer_cleanup(struct packer *packer)
{
    json_decref(packer->paths);
    findings_cleanup(&packer->findings);
    free(packer->rejection);
    *packer = (struct packer){0};
}
