#include "jobs/manifest/listing.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/files.h"
#include "jobs/packing/pack.h"

enum { LEVELS_MAX = 100, VISITS_MAX = 10 * PACK_FILES_MAX };

struct walk {
    const struct path_access *paths;
    struct listing *listing;
    json_t *seen; /* paths already listed, which a glob can match more than once */
    int64_t visits;
};

/* The folders that a walk is inside. */
struct ancestor {
    const struct ancestor *parent;
    const struct stat *status;
    int level;
};

bool has_wildcard(const char *path)
{
    return strpbrk(path, "*?[") != NULL;
}

char *base_name(const char *path)
{
    size_t end = strlen(path);
    while (end && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start && path[start - 1] != '/')
        start--;
    bool dots = end - start <= 2 && strspn(path + start, ".") >= end - start;
    return xstrndup(path + start, dots ? 0 : end - start);
}

char *join_parts(const char *folder, const char *name)
{
    return *folder && *name ? path_join(folder, name) : xstrdup(*folder ? folder : name);
}

static bool add(struct walk *walk, const char *path, const struct stat *status, struct error *err)
{
    struct listing *listing = walk->listing;
    if (walk->seen && json_object_get(walk->seen, path))
        return true;
    if (walk->seen)
        json_object_set_new_nocheck(walk->seen, path, json_true());

    bool folder = S_ISDIR(status->st_mode);
    listing->file_count += !folder;
    listing->size_bytes += folder ? 0 : min64(status->st_size, INT64_C(1) << 44); /* so that no sum overflows */
    if (listing->file_count > PACK_FILES_MAX || (int64_t)listing->count - listing->file_count > PACK_FILES_MAX)
        return error_invalid(err,
                             "\"%s\" holds more than the limit of 100,000 files; put them in an archive, or spread "
                             "them over jobs",
                             *listing->start ? listing->start : ".");
    char *copy = xstrdup(path);
    const char *tail = copy + strlen(listing->start);
    *APPEND(listing->items, listing->count) = (struct listed){copy, tail + strspn(tail, "/"), folder};
    return true;
}

static bool check_descent(const struct ancestor *here, const char *path, struct error *err)
{
    if (here->level > LEVELS_MAX)
        return error_invalid(err, "\"%.200s\" is more than %d folders deep", path, LEVELS_MAX);
    for (const struct ancestor *above = here->parent; above; above = above->parent)
        if (same_inode(above->status, here->status))
            return error_invalid(err, "\"%s\" is a link to a folder that holds it; remove the link", path);
    return true;
}

static bool visit(struct walk *walk, const char *path, const struct found_path *found, const char *pattern,
                  const struct ancestor *parent, struct error *err);

static bool is_unlisted(const struct path_access *paths, const struct found_path *found)
{
    OWNED_MEMORY char *identity = paths->unlisted ? file_identity(&found->status) : NULL;
    return identity && json_object_get(paths->unlisted, identity);
}

static bool visit_child(struct walk *walk, const char *folder, const char *name, const char *pattern,
                        const struct ancestor *here, struct error *err)
{
    if (++walk->visits > VISITS_MAX)
        return error_invalid(err, "more than a million files would have to be searched; narrow the path");
    OWNED_MEMORY char *path = join_parts(folder, name);
    OWNED(found_path) struct found_path found = {.fd = -1};
    enum access_result result = path_access_find(walk->paths, path, &found, err);
    if (result == ACCESS_OK)
        return is_unlisted(walk->paths, &found) || visit(walk, path, &found, pattern, here, err);
    if (*pattern) /* only on the way to a match */
        return true;
    if (result != ACCESS_HIDDEN && result != ACCESS_PRIVATE && name[0] != '.')
        return false;
    strings_add(&walk->listing->hidden, path + (starts_with(path, "./") ? 2 : 0));
    return true;
}

/* Lists what `pattern` matches below a path that may be read. An empty pattern takes the path and all below it. */
static bool visit(struct walk *walk, const char *path, const struct found_path *found, const char *pattern,
                  const struct ancestor *parent, struct error *err)
{
    if (!*pattern && !add(walk, path, &found->status, err))
        return false;
    if (!S_ISDIR(found->status.st_mode))
        return true;

    OWNED_MEMORY char *part = xstrndup(pattern, strcspn(pattern, "/"));
    const char *rest = pattern + strlen(part) + strspn(pattern + strlen(part), "/");
    bool any_depth = same_text(part, "**");
    if (any_depth && (!*rest || starts_with(rest, "**/")))
        return visit(walk, path, found, *rest ? rest : "*", parent, err);
    if (any_depth && !visit(walk, path, found, rest, parent, err))
        return false;

    struct ancestor here = {parent, &found->status, parent ? parent->level + 1 : 1};
    OWNED(strings) struct strings names = {0};
    if (!check_descent(&here, path, err) || !found_path_list(found, path, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if ((!*part || fnmatch(part, names.items[i], FNM_PERIOD) == 0) &&
            !visit_child(walk, path, names.items[i], any_depth ? pattern : rest, &here, err))
            return false;
    return true;
}

static bool list_glob(const struct path_access *paths, const char *pattern, struct listing *out, struct error *err)
{
    size_t fixed = strcspn(pattern, "*?[");
    while (fixed && pattern[fixed - 1] != '/')
        fixed--;
    out->start = xstrndup(pattern, fixed);
    out->is_glob = true;
    if (strlen(pattern) > 1024)
        return error_invalid(err, "the glob \"%.60s...\" is longer than the limit of 1024 bytes", pattern);

    OWNED(found_path) struct found_path found = {.fd = -1};
    OWNED(json) json_t *seen = json_object();
    struct walk walk = {.paths = paths, .listing = out, .seen = seen};
    if (path_access_find(paths, out->start, &found, err) != ACCESS_OK ||
        !visit(&walk, out->start, &found, pattern + fixed, NULL, err))
        return false;
    return out->count ||
           error_invalid(err, "\"%s\" matches nothing%s", pattern,
                         out->hidden.count ? " but hidden files; permit those by name with --allow-path" : "");
}

bool listing_make(const struct path_access *paths, const char *pattern, struct listing *out, struct error *err)
{
    OWNED(found_path) struct found_path found = {.fd = -1};
    if (path_access_find(paths, pattern, &found, err) != ACCESS_OK)
        return has_wildcard(pattern) && list_glob(paths, pattern, out, err);
    out->start = xstrdup(pattern);
    struct walk walk = {.paths = paths, .listing = out};
    return visit(&walk, pattern, &found, "", NULL, err);
}

void listing_cleanup(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->items[i].path);
    free(listing->items);
    free(listing->start);
    strings_cleanup(&listing->hidden);
}
