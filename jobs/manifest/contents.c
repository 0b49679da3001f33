#include "jobs/manifest/contents.h"

#include <string.h>

#include "jobs/manifest/listing.h"
#include "jobs/manifest/mounts.h"
#include "jobs/manifest/npmrc.h"
#include "jobs/manifest/repository.h"
#include "jobs/manifest/warnings.h"
#include "jobs/policy/network_rules.h"

struct input_format input_format_of(const json_t *input, const char *path, const char *other_name)
{
    enum input_type hint = type_from_name(path), other_hint = type_from_name(other_name);
    if (!hint || other_hint == INPUT_PATCH)
        hint = other_hint;
    return (struct input_format){choice_index(input_type_names, json_text_at(input, "type")),
                                 json_text_at(input, "encoding"), hint};
}

/* Drops empty and "." parts. NULL for a path that is absolute or goes up. */
static char *tidy_path(const char *path)
{
    OWNED(buffer) struct buffer tidy = {0};
    for (const char *at = path; *at; at += strspn(at, "/")) {
        size_t size = strcspn(at, "/");
        if (!size || (size == 2 && starts_with(at, "..")))
            return NULL;
        if (size != 1 || *at != '.')
            buffer_printf(&tidy, "%s%.*s", tidy.size ? "/" : "", (int)size, at);
        at += size;
    }
    return buffer_take(&tidy);
}

/* `input` is NULL for code. */
static bool add_file(const struct contents *contents, const char *source, const char *path, const json_t *input,
                     struct error *err)
{
    OWNED(found_path) struct found_path found = {.fd = -1};
    OWNED_FD int fd =
        path_access_find(contents->paths, source, &found, err) == ACCESS_OK ? found_path_open(&found, source, err) : -1;
    if (fd < 0)
        return false;
    manifest_warnings_check_script(fd, path, contents->command, &contents->packer->findings);
    struct content content = {.path = path,
                              .is_code = !input,
                              .executable = found.status.st_mode & S_IXUSR,
                              .format = input_format_of(input, path, source),
                              .fd = fd,
                              .home = contents->paths->home};
    return (packer_has_room(contents->packer, 1, found.status.st_size, err) &&
            npmrc_pack_or_add(contents->packer, &content, false, err)) ||
           error_wrap(err, "%s", source);
}

static bool add_text(const struct contents *contents, const json_t *input, const char *path, struct error *err)
{
    const json_t *text = json_object_get(input, "text");
    struct content content = {.path = path,
                              .format = input_format_of(input, path, NULL),
                              .data = json_string_value(text),
                              .size = json_string_length(text)};
    if (content.format.encoding)
        return error_invalid(err, "`encoding` is for files and URLs; `text` is already Unicode");
    if (!content.format.hint || content.format.hint == INPUT_BINARY)
        content.format.hint = INPUT_TEXT;
    return packer_add(contents->packer, &content, err);
}

static bool add_listed(const struct contents *contents, const struct listed *item, const char *target,
                       const json_t *input, struct error *err)
{
    OWNED_MEMORY char *path = join_parts(target, item->tail);
    const bool is_own = starts_with(path, ".sandbatch") && !path_is_within(target, PACK_ABSOLUTE_FOLDER);
    if (is_own || (!item->folder && (same_text(path, "out") || same_text(path, "in"))))
        return error_invalid(err, "/workspace/%s is sandbatch's own; rename \"%s\"", path, item->path);
    if (item->folder)
        return !*path || packer_add_folder(contents->packer, path, err);
    return add_file(contents, item->path, path, input, err);
}

static bool start_listing(const struct contents *contents, const struct listing *listing, struct error *err)
{
    for (size_t i = 0; i < listing->hidden.count; i++)
        findings_add(&contents->packer->findings, listing->hidden.items[i], "hidden", "left_out",
                     "hidden files are packed only when --allow-path names them; sandbatch's own, credentials and the "
                     "expected output of cases never");
    return packer_has_room(contents->packer, listing->file_count, listing->size_bytes, err);
}

static bool add_listing(const struct contents *contents, const struct listing *listing, const char *target,
                        const json_t *input, struct error *err)
{
    if (!start_listing(contents, listing, err))
        return false;
    for (size_t i = 0; i < listing->count; i++)
        if (!add_listed(contents, &listing->items[i], target, input, err))
            return false;
    return true;
}

const char *script_text(const json_t *settings)
{
    const json_t *script = json_object_get(settings, "script");
    return json_is_object(script) ? "" : json_string_value(script);
}

static bool add_script_file(const struct contents *contents, const char *path, struct error *err)
{
    OWNED(found_path) struct found_path found = {.fd = -1};
    if (path_access_find(contents->paths, path, &found, err) != ACCESS_OK)
        return false;
    if (S_ISDIR(found.status.st_mode))
        return error_invalid(err, "\"%s\" is a folder, and a script is one file; list the other files under `code`",
                             path);
    return add_file(contents, path, contents->script_file, NULL, err);
}

bool contents_add_script(const struct contents *contents, const json_t *value, const struct node *node,
                         struct error *err)
{
    if (json_is_object(value))
        return add_script_file(contents, json_text_at(value, "path"), err) || node_blame(node, err);
    struct content content = {.path = contents->script_file,
                              .is_code = true,
                              .data = json_string_value(value),
                              .size = json_string_length(value)};
    return packer_add(contents->packer, &content, err) || node_blame(node, err);
}

/* Code keeps its place below the manifest's folder, so overlapping entries name the same files. Code from elsewhere
 * lands under its base name. */
static bool add_code(const struct contents *contents, const char *pattern, struct error *err)
{
    OWNED(listing) struct listing listing = {0};
    if (!listing_make(contents->paths, pattern, &listing, err) || !start_listing(contents, &listing, err))
        return false;
    OWNED_MEMORY char *place = tidy_path(listing.start);
    OWNED_MEMORY char *target = place ? xstrdup(place) : base_name(listing.is_glob ? "" : listing.start);
    if (path_is_within(target, "out"))
        return error_invalid(err,
                             "/workspace/out is for the job's artifacts, so \"%s\" cannot be code; list it under "
                             "inputs",
                             pattern);
    for (const struct listed *item = listing.items; item && item < listing.items + listing.count; item++) {
        OWNED_MEMORY char *path = join_parts(target, item->tail);
        if (same_text(path, "out"))
            findings_add(&contents->packer->findings, item->path, "reserved", "left_out",
                         "/workspace/out is for the job's artifacts");
        if (path_is_within(path, "out") || (place && !contents_claim_code(contents, path)))
            continue;
        if (!add_listed(contents, item, target, NULL, err))
            return false;
    }
    return true;
}

/* The folder for a job's artifacts. NULL when it is not below /workspace. */
static char *gathered_code_target(const json_t *value)
{
    const char *as = json_text_at(value, "as");
    return tidy_path(as ? as : json_text_at(value, "from"));
}

json_t *gathered_code_describe(const json_t *value)
{
    OWNED_MEMORY char *target = gathered_code_target(value);
    return json_pack("{so sO sb}", "path", json_lossy_text(target), "from", json_object_get(value, "from"), "code",
                     true);
}

static bool reserve_gathered_code(const struct contents *contents, const json_t *value, struct error *err)
{
    OWNED_MEMORY char *target = gathered_code_target(value);
    for (const char *const *key = (const char *const[]){"ref", "history", "patch", NULL}; *key; key++)
        if (json_object_get(value, *key))
            return error_invalid(err, "`%s` is only for a repo", *key);
    if (!*json_text_at(value, "from"))
        return error_invalid(err, "`from` is empty for some of the matrix's values");
    if (!target || path_is_reserved(target))
        return error_invalid(err,
                             "the artifacts cannot go there; give `as` a path below /workspace, outside in/ and out/");
    return !*target || packer_reserve(contents->packer, target, err);
}

/* As `git clone` names it. */
static char *clone_name(const char *repo)
{
    OWNED_MEMORY char *name = base_name(repo);
    return xstrndup(name, strlen(name) - (ends_with(name, ".git") ? strlen(".git") : 0));
}

static bool add_repository(const struct contents *contents, const json_t *value, struct error *err)
{
    const char *path = json_text_at(value, "repo"), *as = json_text_at(value, "as");
    OWNED_MEMORY char *place = tidy_path(path);
    const bool is_cloned = repository_is_url(path) || ends_with(path, ".git") || ends_with(path, ".git/");
    OWNED_MEMORY char *name = is_cloned ? clone_name(path) : place ? xstrdup(place) : base_name(path);
    OWNED_MEMORY char *target = tidy_path(as ? as : name);
    if (!target || path_is_reserved(target))
        return error_invalid(err,
                             "the repository cannot go there; give `as` a path below /workspace, outside in/ and out/");
    return repository_add(contents, value, target, same_text(place, target), err);
}

bool contents_add_code(const struct contents *contents, const json_t *value, const struct node *node, struct error *err)
{
    if (json_is_object(value) && !json_object_get(value, "repo") == !json_object_get(value, "from"))
        return node_error(node, err, "code is a path, or has exactly one of \"repo\" and \"from\"");
    if (json_object_get(value, "from"))
        return reserve_gathered_code(contents, value, err) || node_blame(node, err);
    if (json_is_object(value))
        return add_repository(contents, value, err) || node_blame(node, err);
    return add_code(contents, json_string_value(value), err) || node_blame(node, err);
}

static char *url_file_name(const char *text)
{
    struct url url;
    OWNED_MEMORY char *path = url_parse(text, &url, IGNORED_ERROR) ? xstrndup(url.rest, strcspn(url.rest, "?#")) : NULL;
    return base_name(path ? path : "");
}

/* Where an input goes, below /workspace. NULL when `as` leads out of in/. */
static char *input_target(const json_t *input, bool is_glob)
{
    const char *as = json_text_at(input, "as"), *file = json_text_at(input, "path"), *url = json_text_at(input, "url");
    const char *from = json_text_at(input, "from");
    OWNED_MEMORY char *own_name = url                ? url_file_name(url)
                                  : file && !is_glob ? base_name(file)
                                                     : xstrdup(from ? from : "");
    OWNED_MEMORY char *name = !as ? xstrdup(own_name) : join_parts(as, ends_with(as, "/") ? own_name : "");
    OWNED_MEMORY char *tidy = tidy_path(name);
    return tidy ? join_parts("in", tidy) : NULL;
}

static bool check_url(const struct policy *policy, const json_t *input, const struct node *node, struct error *err)
{
    const char *sha256 = json_text_at(input, "sha256");
    struct url url;
    if (!url_parse(json_text_at(input, "url"), &url, err) || !policy_check_fetch(policy, &url, err))
        return node_blame(node_at_key(node, "url"), err);
    if (sha256 && (strlen(sha256) != 64 || sha256[strspn(sha256, "0123456789abcdefABCDEF")]))
        return node_error(node_at_key(node, "sha256"), err, "sha256 takes 64 hex digits, as sha256sum prints them");
    return true;
}

static bool check_source(const json_t *input, const char *what, const char *choices, const struct node *node,
                         struct error *err)
{
    int sources = !!json_object_get(input, "path") + !!json_object_get(input, "text") +
                  !!json_object_get(input, "url") + !!json_object_get(input, "from");
    if (sources != 1)
        return node_error(node, err, "%s needs exactly one of %s", what, choices);
    if (json_object_get(input, "sha256") && !json_object_get(input, "url"))
        return node_error(node_at_key(node, "sha256"), err, "sha256 is only for a url");
    if (json_object_get(input, "encoding") && same_text(json_text_at(input, "type"), "binary"))
        return node_error(node_at_key(node, "encoding"), err, "binary data has no encoding; remove one of the two");
    if (json_object_get(input, "encoding") && same_text(json_text_at(input, "type"), "patch"))
        return node_error(node_at_key(node, "encoding"), err, "a patch is never converted; remove one of the two");
    if (same_text(json_text_at(input, "from"), ""))
        return node_error(node, err, "`from` is empty for some of the matrix's values");
    if (same_text(json_text_at(input, "path"), ""))
        return node_error(node, err, "the path is empty");
    return true;
}

bool contents_add_input(const struct contents *contents, const json_t *value, const struct node *node,
                        struct error *err)
{
    const char *file = json_text_at(value, "path");
    OWNED(listing) struct listing listing = {0};
    if (!check_source(value, "an input", "\"path\", \"text\", \"url\" and \"from\"", node, err) ||
        (json_object_get(value, "url") && !contents->packer->paths_only &&
         !check_url(contents->packer->policy, value, node, err)))
        return false;
    const bool mount = json_is_true(json_object_get(value, "mount"));
    if (file && !mount && !listing_make(contents->paths, file, &listing, err))
        return node_blame(node_at_key(node, "path"), err);

    OWNED_MEMORY char *target = input_target(value, listing.is_glob);
    if (!target)
        return node_error(node_at_key(node, "as"), err, "`as` must be a path below in/, with no .. and no leading /");
    if (mount)
        return mount_add_input(contents, value, target, err) || node_blame(node, err);
    if (!file && same_text(target, "in"))
        return node_error(node, err, "this input needs a file name; give it one with `as`");
    bool added = file                             ? add_listing(contents, &listing, target, value, err)
                 : json_object_get(value, "text") ? add_text(contents, value, target, err)
                                                  : packer_reserve(contents->packer, target, err);
    return added || node_blame(node, err);
}

bool contents_add_stdin(const struct contents *contents, const json_t *value, const struct node *node,
                        struct error *err)
{
    if (!check_source(value, "stdin", "\"text\" and \"path\"", node, err))
        return false;
    const char *file = json_text_at(value, "path");
    bool added =
        file ? add_file(contents, file, PACK_STDIN_PATH, value, err) : add_text(contents, value, PACK_STDIN_PATH, err);
    return added || node_blame(node_at_key(node, "path"), err);
}

json_t *input_describe(const json_t *input)
{
    static const char *const kept[] = {"url", "from", "sha256", "type", "encoding"};
    const char *file = json_text_at(input, "path");
    OWNED_MEMORY char *target = input_target(input, file && has_wildcard(file));
    json_t *described = json_object();
    json_object_set_new_nocheck(described, "path", json_lossy_text(target));
    if (file)
        json_object_set_nocheck(described, "file", json_object_get(input, "path"));
    if (json_is_true(json_object_get(input, "mount")))
        json_object_set_new_nocheck(described, "mount", json_true());
    if (json_object_get(input, "text"))
        json_object_set_new_nocheck(described, "inline", json_true());
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (json_object_get(input, kept[i]))
            json_object_set_nocheck(described, kept[i], json_object_get(input, kept[i]));
    return described;
}

static bool is_absolute(const struct attachment *attachment)
{
    return attachment->anywhere && attachment->path && *attachment->path == '/';
}

/* NULL when it leads out of /workspace or in/. */
static char *attachment_target(const struct attachment *attachment)
{
    if (attachment->role == ATTACH_STDIN)
        return xstrdup(PACK_STDIN_PATH);
    const char *path = attachment->path ? attachment->path : "";
    const char *folder = attachment->role == ATTACH_INPUT ? "in" : "";
    const bool in_workspace = attachment->role == ATTACH_CODE && path_is_within(path, "/workspace");
    const char *below = in_workspace ? path + strlen("/workspace") + strspn(path + strlen("/workspace"), "/") : path;
    if (is_absolute(attachment) && !path_is_reserved(below)) {
        folder = PACK_ABSOLUTE_FOLDER;
        path += strspn(path, "/");
    } else {
        path = below;
    }
    OWNED_MEMORY char *own_name =
        base_name(attachment->file && (!*path || ends_with(path, "/")) ? attachment->file : "");
    OWNED_MEMORY char *name = join_parts(path, own_name);
    OWNED_MEMORY char *tidy = tidy_path(name);
    return tidy ? join_parts(folder, tidy) : NULL;
}

json_t *attachment_describe(const struct attachment *attachment)
{
    OWNED_MEMORY char *target = attachment_target(attachment);
    if (attachment->role == ATTACH_CODE)
        return json_lossy_text(path_is_within(target, PACK_ABSOLUTE_FOLDER) ? target + strlen(PACK_ABSOLUTE_FOLDER)
                                                                            : target);
    return json_pack("{s:o, s:o}", "path", json_lossy_text(target), attachment->file ? "file" : "inline",
                     attachment->file ? json_lossy_text(attachment->file) : json_true());
}

static bool add_named_file(const struct contents *contents, const struct attachment *attachment, const char *target,
                           const json_t *input, struct error *err)
{
    OWNED(path_access) struct path_access paths = {0};
    OWNED(listing) struct listing listing = {0};
    struct contents named = {.packer = contents->packer, .paths = &paths, .command = contents->command};
    if (!path_access_init_named(&paths, contents->paths, attachment->file, err))
        return false;
    if (attachment->role == ATTACH_STDIN)
        return add_file(&named, attachment->file, target, input, err);
    return listing_make(&paths, attachment->file, &listing, err) && add_listing(&named, &listing, target, input, err);
}

bool contents_add_attachment(const struct contents *contents, const struct attachment *attachment, struct error *err)
{
    OWNED_MEMORY char *target = attachment_target(attachment);
    if (!target)
        return error_invalid(err, "\"%.200s\" must be a path below /workspace, with no ..", attachment->path);
    const bool from_root = is_absolute(attachment) && path_is_within(target, PACK_ABSOLUTE_FOLDER);
    if (attachment->role != ATTACH_STDIN && !from_root && starts_with(target, ".sandbatch"))
        return error_invalid(err, "/workspace/%s is sandbatch's own; choose another name", target);
    if (attachment->type && !choice_index(input_type_names, attachment->type))
        return error_invalid(err, "unknown type \"%.100s\"; choose from text, json, jsonl, binary, patch",
                             attachment->type);
    OWNED(json)
    json_t *input = attachment->role == ATTACH_CODE
                        ? NULL
                        : json_pack("{s:s*, s:s*}", "type", attachment->type, "encoding", attachment->encoding);
    if (attachment->file)
        return add_named_file(contents, attachment, target, input, err);
    const bool may_be_in_or_out = contents->frees_in_and_out && attachment->role == ATTACH_CODE;
    if (!*target || (!may_be_in_or_out && (same_text(target, "in") || same_text(target, "out"))))
        return error_invalid(err, "the content needs a file name");

    struct content content = {.path = target,
                              .is_code = !input,
                              .executable = attachment->executable,
                              .format = input_format_of(input, target, NULL),
                              .data = attachment->data,
                              .size = attachment->size,
                              .fd = attachment->fd};
    return packer_add(contents->packer, &content, err) ||
           error_wrap(err, "%s", attachment->role == ATTACH_STDIN ? "stdin" : target);
}
