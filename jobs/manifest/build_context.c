#include "jobs/manifest/build_context.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/exact_tar.h"
#include "jobs/base/units.h"
#include "jobs/dockerfile/ignore.h"
#include "jobs/dockerfile/reader.h"
#include "jobs/dockerfile/settings.h"
#include "jobs/git/git.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/npmrc_logins.h"

enum { LINKS_MAX = 40, VISITS_MAX = 1000000, PATH_BYTES_MAX = 2048, ENTRY_COST_BYTES = 512 };
/* A file's own time would make every fresh checkout a new build. This is 2000-01-01, as in a pack. */
enum { FIXED_TIME = 946684800 };

static enum access_result find(const struct build_context *context, const char *path, struct found_path *out,
                               struct error *err)
{
    const enum access_result result =
        path_access_find_below(context->paths, &context->folder, *path ? path : ".", out, err);
    const bool is_taken = json_is_true(context->takes_hidden) || json_object_get(context->takes_hidden, path) ||
                          same_text(path, ".dockerignore");
    return result == ACCESS_HIDDEN && is_taken ? ACCESS_OK : result;
}

/* The plain path, with no link in it, that `path` leads to from the top of the context. */
static char *follow_links(const struct build_context *context, const char *path, struct error *err)
{
    OWNED_MEMORY char *whole = path_from("/", path);
    size_t end = 0;
    for (int links = 0; whole[end] && whole[1];) {
        const size_t start = end;
        end += 1 + strcspn(whole + end + 1, "/");
        OWNED_MEMORY char *so_far = xstrndup(whole + 1, end - 1);
        OWNED(found_path) struct found_path found = {.fd = -1};
        if (find(context, so_far, &found, err) != ACCESS_OK || !S_ISLNK(found.status.st_mode))
            continue;
        if (++links > LINKS_MAX) {
            error_invalid(err, "\"%.200s\" leads through more than %d links", path, LINKS_MAX);
            return NULL;
        }
        OWNED_MEMORY char *folder = xstrndup(whole, start);
        OWNED_MEMORY char *target = found_path_link(&found);
        OWNED_MEMORY char *rest = xasprintf("%s%s", target, whole + end);
        free(whole);
        whole = path_from(folder, rest);
        end = 0;
    }
    return xstrdup(whole + 1);
}

static bool read_text(const struct found_path *found, const char *name, struct buffer *out, struct error *err)
{
    OWNED_FD int fd = found_path_open(found, name, err);
    if (fd < 0)
        return false;
    if (found->status.st_size > DOCKERFILE_BYTES_MAX)
        return error_invalid(err, "%s is larger than the limit of 1M", name);
    return fd_stream(fd, sink_to_buffer, out, err);
}

/* As with Docker, a NAME.dockerignore beside the Dockerfile comes first. */
static bool read_ignored(struct build_context *context, const char *dockerfile, struct error *err)
{
    OWNED_MEMORY char *own = xasprintf("%s.dockerignore", dockerfile);
    const char *const names[] = {own, ".dockerignore"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        OWNED_MEMORY char *path = follow_links(context, names[i], err);
        OWNED(found_path) struct found_path found = {.fd = -1};
        OWNED(buffer) struct buffer text = {0};
        if (!path)
            return false;
        const enum access_result result = find(context, path, &found, err);
        if (result == ACCESS_MISSING)
            continue;
        if (result != ACCESS_OK && result != ACCESS_HIDDEN)
            return error_wrap(err, "%s", names[i]);
        return read_text(&found, names[i], &text, err) &&
               ignore_read(names[i], buffer_text(&text), text.size, &context->ignored, err);
    }
    return true;
}

/* Adds the hidden paths that git tracks below the folder `real`, with the folders above them. If git cannot say, there
 * are none, and each file that is left out gets its finding. */
static void list_tracked_hidden(const struct build_context *context, const char *real, json_t *out)
{
    OWNED_MEMORY char *top = xstrdup(real);
    for (; *top; *strrchr(top, '/') = '\0') {
        OWNED_MEMORY char *marker = path_join(top, ".git");
        if (file_exists(marker))
            break;
    }
    OWNED(git) struct git git = {0};
    OWNED(strings) struct strings tracked = {0};
    if (!*top || !git_open(&git, top, &context->paths->roots, context->tmp_folder, IGNORED_ERROR) ||
        !git_list_tracked(&git, real, &tracked, IGNORED_ERROR))
        return;
    for (size_t i = 0; i < tracked.count; i++) {
        char *path = tracked.items[i];
        while (*path == '.' || strstr(path, "/.")) {
            json_object_set_new(out, path, json_true());
            *(strrchr(path, '/') ? strrchr(path, '/') : path) = '\0';
        }
    }
}

static bool decide_on_hidden(struct build_context *context, struct error *err)
{
    if (path_access_is_sent(context->paths)) {
        context->takes_hidden = json_incref(json_object_get(context->folder.entry, "takes_hidden"));
        return true;
    }
    if (context->paths->remote) { /* an upload holds only what its sender chose */
        context->takes_hidden = json_true();
        return true;
    }
    OWNED_MEMORY char *real = found_path_real(&context->folder, err);
    if (!real)
        return false;
    context->takes_hidden = json_object();
    list_tracked_hidden(context, real, context->takes_hidden);
    if (context->folder.sent)
        message_set(context->folder.entry, "takes_hidden", json_incref(context->takes_hidden));
    return true;
}

bool build_context_open(struct build_context *context, const char *folder, const char *dockerfile, struct buffer *text,
                        struct error *err)
{
    if (path_access_find(context->paths, folder, &context->folder, err) != ACCESS_OK)
        return false;
    if (!S_ISDIR(context->folder.status.st_mode))
        return error_invalid(err, "\"%.200s\" is a file; `build` names a folder, and `file` the Dockerfile in it",
                             folder);
    if (!decide_on_hidden(context, err))
        return false;

    OWNED_MEMORY char *path = *dockerfile == '/' ? xstrdup(dockerfile) : path_join(folder, dockerfile);
    OWNED(found_path) struct found_path found = {.fd = -1};
    return path_access_find(context->paths, path, &found, err) == ACCESS_OK && read_text(&found, path, text, err) &&
           read_ignored(context, dockerfile, err);
}

void build_context_cleanup(struct build_context *context)
{
    found_path_cleanup(&context->folder);
    strings_cleanup(&context->ignored);
    json_decref(context->takes_hidden);
}

/* An ignored folder is written only once something below it is taken back in. */
struct folder_above {
    struct folder_above *above;
    struct archive_entry *entry;
    const char *name;
    bool is_written;
};

struct packing {
    const struct build_context *context;
    bool unpacks;
    struct archive *tar;
    int64_t size_bytes;
    int64_t visits;
    struct error *err;
};

static bool write_data(void *tar, const void *data, size_t size, struct error *err)
{
    return archive_write_data(tar, data, size) == (la_ssize_t)size ||
           error_set(err, "it changed while it was read, or a temporary file cannot be written");
}

static bool write_header(struct packing *packing, struct archive_entry *entry)
{
    const int64_t max_bytes = packing->context->max_bytes;
    packing->size_bytes += ENTRY_COST_BYTES + min64(max64(archive_entry_size(entry), 0), max_bytes);
    if (packing->size_bytes > max_bytes)
        return error_as(packing->err, CODE_TOO_LARGE,
                        "the sources come to more than the limit of %s; list what is not needed in .dockerignore",
                        size_text(max_bytes).text);
    return archive_write_header(packing->tar, entry) >= ARCHIVE_WARN ||
           error_set(packing->err, "cannot write a temporary file");
}

static bool write_folders(struct packing *packing, struct folder_above *folder)
{
    if (!folder || folder->is_written)
        return true;
    folder->is_written = true;
    return write_folders(packing, folder->above) && write_header(packing, folder->entry);
}

static bool count_visit(struct packing *packing, const char *path)
{
    if (strlen(path) > PATH_BYTES_MAX)
        return error_invalid(packing->err, "the path \"%.60s...\" is longer than the limit of 2K", path);
    return ++packing->visits <= VISITS_MAX ||
           error_invalid(packing->err, "more than a million files would have to be searched; add a .dockerignore");
}

static bool add_found(struct packing *packing, const char *path, const struct found_path *found, const char *name,
                      struct folder_above *above);

static bool is_wholly_ignored(const struct build_context *context, const char *path)
{
    return ignore_excludes(&context->ignored, path) && !ignore_may_include_below(&context->ignored, path);
}

/* `err` says why. */
static bool leave_out(const struct packing *packing, const char *path)
{
    findings_add(packing->context->findings, path, "hidden", "left_out", "COPY leaves it out: %s",
                 packing->err->message);
    return true;
}

static bool add_child(struct packing *packing, const char *path, const char *name, struct folder_above *above)
{
    const struct build_context *context = packing->context;
    if (!count_visit(packing, path))
        return false;
    if (is_wholly_ignored(context, path))
        return true;
    OWNED(found_path) struct found_path found = {.fd = -1};
    const enum access_result result = find(context, path, &found, packing->err);
    if (result == ACCESS_OK)
        return add_found(packing, path, &found, name, above);
    if (!found.status.st_mode && result != ACCESS_PRIVATE)
        return error_wrap(packing->err, "%s", path);
    return leave_out(packing, path);
}

static bool add_children(struct packing *packing, const char *path, const struct found_path *found,
                         struct folder_above *folder)
{
    OWNED(strings) struct strings names = {0};
    if (!found_path_list(found, path, &names, packing->err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *child = join_parts(path, names.items[i]);
        OWNED_MEMORY char *name = path_join(folder->name, names.items[i]);
        if (!add_child(packing, child, name, folder))
            return false;
    }
    return true;
}

/* As everywhere else, its logins reach neither the store nor a sandbox. */
static bool add_npmrc(struct packing *packing, const char *path, int fd, struct archive_entry *entry)
{
    OWNED(buffer) struct buffer text = {0};
    OWNED(buffer) struct buffer kept = {0};
    if (!npmrc_read_text(fd, path, &text, packing->err))
        return false;
    if (npmrc_without_logins(buffer_text(&text), &kept))
        findings_add(packing->context->findings, path, "credential", "redacted",
                     "COPY leaves out its lines with a login");
    archive_entry_set_size(entry, (la_int64_t)kept.size);
    return write_header(packing, entry) && write_data(packing->tar, buffer_text(&kept), kept.size, packing->err);
}

static bool add_found(struct packing *packing, const char *path, const struct found_path *found, const char *name,
                      struct folder_above *above)
{
    const mode_t mode = found->status.st_mode;
    const bool is_ignored = ignore_excludes(&packing->context->ignored, path);
    OWNED(tar_entry) struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, S_ISDIR(mode) && !above ? S_IFDIR | 0755 : mode); /* a source's own is not copied */
    archive_entry_set_mtime(entry, FIXED_TIME, 0);
    archive_entry_set_size(entry, S_ISREG(mode) ? found->status.st_size : 0);
    if (S_ISDIR(mode)) {
        struct folder_above folder = {above, entry, .name = name};
        return (is_ignored || write_folders(packing, &folder)) && add_children(packing, path, found, &folder);
    }
    if (is_ignored)
        return true;
    OWNED_MEMORY char *target = S_ISLNK(mode) ? found_path_link(found) : NULL;
    archive_entry_copy_symlink(entry, target);
    if (!write_folders(packing, above))
        return false;
    if (target)
        return write_header(packing, entry);
    OWNED_FD int fd = found_path_open(found, path, packing->err);
    if (fd < 0)
        return false;
    if (same_text(basename(path), ".npmrc"))
        return add_npmrc(packing, path, fd, entry);
    if (!write_header(packing, entry))
        return false;
    return fd_stream(fd, write_data, packing->tar, packing->err) || error_wrap(packing->err, "%s", path);
}

static char *member_name(const char *name)
{
    OWNED_MEMORY char *plain = path_from("/", name ? name : "");
    return xasprintf("archive%s", plain);
}

static bool add_member(struct packing *packing, struct archive *archive, struct archive_entry *member)
{
    const char *twin = archive_entry_hardlink(member);
    const mode_t type = archive_entry_filetype(member);
    if (!twin && type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK)
        return true;
    OWNED_MEMORY char *name = member_name(archive_entry_pathname(member));
    OWNED_MEMORY char *twin_name = twin ? member_name(twin) : NULL;
    OWNED(tar_entry) struct archive_entry *entry = archive_entry_clone(member);
    archive_entry_copy_pathname(entry, name);
    if (twin)
        archive_entry_copy_hardlink(entry, twin_name);
    if (!count_visit(packing, name) || !write_header(packing, entry))
        return false;
    char chunk[64 * 1024];
    for (la_ssize_t got; !twin && type == AE_IFREG && (got = archive_read_data(archive, chunk, sizeof(chunk)));) {
        if (got < 0)
            return error_invalid(packing->err, "the archive is damaged in %.200s", name + strlen("archive/"));
        if (!write_data(packing->tar, chunk, (size_t)got, packing->err))
            return false;
    }
    return true;
}

/* As with Docker, a tar is known by its content and not by its name. */
static bool add_if_archive(struct packing *packing, const char *path, const struct found_path *found, bool *is_archive)
{
    OWNED_FD int fd = found_path_open(found, path, packing->err);
    if (fd < 0)
        return false;
    OWNED(read_archive) struct archive *archive = archive_read_new();
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_format_tar(archive);
    int status = archive_read_open_fd(archive, fd, 64 * 1024);
    for (struct archive_entry *member; status == ARCHIVE_OK || status == ARCHIVE_WARN;) {
        status = archive_read_next_header(archive, &member);
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            break;
        *is_archive = true;
        if (!add_member(packing, archive, member))
            return error_wrap(packing->err, "%s", path);
    }
    return !*is_archive || status == ARCHIVE_EOF || error_invalid(packing->err, "the archive %s is damaged", path);
}

static bool add_source(struct packing *packing, const char *source, bool must_exist)
{
    const struct build_context *context = packing->context;
    OWNED_MEMORY char *path = follow_links(context, source, packing->err);
    OWNED(found_path) struct found_path found = {.fd = -1};
    if (!path)
        return false;
    const enum access_result result = find(context, path, &found, packing->err);
    const bool is_folder = result == ACCESS_OK && S_ISDIR(found.status.st_mode);
    const bool is_ignored = (is_folder ? is_wholly_ignored(context, path) : ignore_excludes(&context->ignored, path));
    if (!must_exist && (result == ACCESS_MISSING || is_ignored))
        return true;
    if (!must_exist && result == ACCESS_HIDDEN)
        return leave_out(packing, path);
    if (result == ACCESS_MISSING)
        return error_invalid(packing->err, "\"%.200s\" is not in the build context, which is all that COPY can read",
                             source);
    if (is_ignored)
        return error_invalid(packing->err, "\"%.200s\" is left out by .dockerignore", source);
    if (result != ACCESS_OK)
        return error_wrap(packing->err, "%.200s", source);

    bool is_archive = false;
    if (packing->unpacks && !is_folder && !add_if_archive(packing, path, &found, &is_archive))
        return false;
    OWNED_MEMORY char *own_name = base_name(source);
    OWNED_MEMORY char *name = is_folder ? xstrdup("folder") : path_join("file", own_name);
    return is_archive || add_found(packing, path, &found, name, NULL);
}

/* Adds what the rest of a pattern matches below `start`. */
static bool add_matches(struct packing *packing, const char *start, const char *pattern)
{
    if (!*pattern)
        return add_source(packing, start, false);
    OWNED_MEMORY char *path = follow_links(packing->context, start, packing->err);
    OWNED(found_path) struct found_path found = {.fd = -1};
    OWNED(strings) struct strings names = {0};
    if (!path)
        return false;
    if (find(packing->context, path, &found, packing->err) != ACCESS_OK || !S_ISDIR(found.status.st_mode))
        return true;
    if (!found_path_list(&found, path, &names, packing->err))
        return false;
    OWNED_MEMORY char *part = xstrndup(pattern, strcspn(pattern, "/"));
    const char *rest = pattern + strlen(part) + (pattern[strlen(part)] == '/');
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *child = join_parts(path, names.items[i]);
        if (!count_visit(packing, child))
            return false;
        if (fnmatch(part, names.items[i], 0) == 0 && !add_matches(packing, child, rest))
            return false;
    }
    return true;
}

bool build_context_pack(const struct build_context *context, const json_t *sources, bool unpacks, int fd,
                        struct error *err)
{
    OWNED(tar_writer) struct archive *tar = archive_write_new();
    struct packing packing = {context, unpacks, tar, .err = err};
    if (archive_write_set_format_gnutar(tar) != ARCHIVE_OK || archive_write_open_fd(tar, fd) != ARCHIVE_OK)
        return error_set(err, "cannot write a temporary file");
    for (size_t i = 0; i < json_array_size(sources); i++) {
        const char *source = json_string_value(json_array_get(sources, i));
        OWNED_MEMORY char *plain = path_from("/", source);
        const bool added =
            has_wildcard(plain) ? add_matches(&packing, "", plain + 1) : add_source(&packing, source, true);
        if (!added)
            return false;
    }
    return archive_write_close(tar) == ARCHIVE_OK || error_set(err, "cannot write a temporary file");
}
