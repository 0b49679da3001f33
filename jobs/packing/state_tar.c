#include "jobs/packing/state_tar.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "jobs/base/exact_tar.h"
#include "jobs/base/units.h"
#include "jobs/guardrails/guardrails.h"
#include "jobs/packing/tar_reader.h"

struct rewrite {
    struct state_intake *intake;
    struct archive *writer;
    struct guard_filter *guard;
    json_t *types;     /* name -> file type, of the members so far */
    struct error *err; /* NULL once nothing more is to be written */
    bool spool_failed;
};

static void rewrite_cleanup(struct rewrite *rewrite)
{
    rewrite->err = NULL;
    archive_write_fail(rewrite->writer); /* or it would pad a member that was given up, whatever its size */
    archive_write_close(rewrite->writer);
    archive_write_free(rewrite->writer);
    guard_filter_cleanup(&rewrite->guard);
    json_decref(rewrite->types);
}

static la_ssize_t take_output(struct archive *writer, void *context, const void *data, size_t size)
{
    (void)writer;
    struct rewrite *rewrite = context;
    if (!rewrite->err)
        return -1;
    rewrite->spool_failed = rewrite->spool_failed || !spool_write(rewrite->intake->spool, data, size, rewrite->err);
    return rewrite->spool_failed ? -1 : (la_ssize_t)size;
}

static bool written(const struct rewrite *rewrite, bool succeeded, struct error *err)
{
    return !rewrite->spool_failed && (succeeded || error_invalid(err, "it cannot be written as a tar"));
}

static bool write_content(void *context, const void *data, size_t size, struct error *err)
{
    struct rewrite *rewrite = context;
    return guard_filter_write(rewrite->guard, data, size, err) &&
           written(rewrite, archive_write_data(rewrite->writer, data, size) == (la_ssize_t)size, err);
}

static int64_t type_of(const struct rewrite *rewrite, const char *name)
{
    return json_integer_at(rewrite->types, name, 0);
}

static bool is_well_formed(const struct rewrite *rewrite, struct archive_entry *entry, const char *name)
{
    const char *slash = strrchr(name, '/'), *linked = archive_entry_hardlink(entry);
    const char *target = archive_entry_symlink(entry);
    OWNED_MEMORY char *folder = slash ? xstrndup(name, (size_t)(slash - name)) : NULL;
    if (!path_is_plain(name) || strlen(slash ? slash + 1 : name) > NAME_MAX || type_of(rewrite, name) ||
        (folder && type_of(rewrite, folder) != AE_IFDIR))
        return false;
    if (linked)
        return type_of(rewrite, linked) == AE_IFREG || type_of(rewrite, linked) == AE_IFLNK;
    if (archive_entry_filetype(entry) == AE_IFLNK)
        return target && *target && strlen(target) < PATH_MAX;
    return archive_entry_filetype(entry) == AE_IFDIR ||
           (archive_entry_filetype(entry) == AE_IFREG && archive_entry_size(entry) >= 0);
}

static bool count_member(struct state_intake *intake, const char *name, int64_t size_bytes, struct error *err)
{
    struct state_content *content = &intake->content;
    intake->over_limit = true;
    if (strlen(name) > STATE_PATH_BYTES_MAX)
        return error_invalid(err, "a path in it is longer than the limit of %d bytes", STATE_PATH_BYTES_MAX);
    content->file_count++;
    if (content->file_count > STATE_FILES_MAX)
        return error_invalid(err, "it has more than the limit of 100,000 files and folders");
    if (size_bytes > intake->limit_bytes - content->size_bytes)
        return error_invalid(err, "it is larger than the limit of %s", size_text(intake->limit_bytes).text);
    intake->over_limit = false;
    content->size_bytes += size_bytes;
    content->footprint_bytes += size_in_whole_pages(size_bytes);
    return true;
}

/* Nothing of the old header is kept but what is named here. */
static struct archive_entry *plain_header(struct archive_entry *entry, const char *name, int64_t size_bytes)
{
    const char *linked = archive_entry_hardlink(entry);
    OWNED_MEMORY char *path = path_join(STATE_FOLDER, name);
    OWNED_MEMORY char *link_path = linked ? path_join(STATE_FOLDER, linked) : NULL;
    struct archive_entry *header = archive_entry_new();
    archive_entry_copy_pathname(header, path);
    archive_entry_set_mode(header, (linked ? AE_IFREG : archive_entry_filetype(entry)) |
                                       (archive_entry_perm(entry) & ACCESSPERMS));
    archive_entry_set_mtime(header, min64(max64(archive_entry_mtime(entry), 0), UINT32_MAX), 0);
    archive_entry_set_size(header, size_bytes);
    if (linked)
        archive_entry_copy_hardlink(header, link_path);
    else if (archive_entry_filetype(entry) == AE_IFLNK)
        archive_entry_copy_symlink(header, archive_entry_symlink(entry));
    return header;
}

static bool copy_content(struct rewrite *rewrite, struct archive *tar, int64_t size_bytes, struct error *err)
{
    struct spool *spool = rewrite->intake->spool;
    bool apart = spool_sets_apart(spool, size_bytes);
    if (apart)
        spool_break(spool);
    if (!tar_member_stream(tar, write_content, rewrite, err))
        return !rewrite->spool_failed && error_invalid(err, "its tar is cut short");
    if (apart)
        spool_break(spool);
    return true;
}

static bool take_member(struct rewrite *rewrite, struct archive *tar, struct archive_entry *entry, struct error *err)
{
    OWNED_MEMORY char *name = xstrdup(archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "");
    if (ends_with(name, "/"))
        name[strlen(name) - 1] = '\0';
    if (!is_well_formed(rewrite, entry, name))
        return error_invalid(err, "its tar holds what no folder could");
    bool has_content = !archive_entry_hardlink(entry) && archive_entry_filetype(entry) == AE_IFREG;
    int64_t size_bytes = has_content ? archive_entry_size(entry) : 0;
    if (!count_member(rewrite->intake, name, size_bytes, err))
        return false;

    OWNED(tar_entry) struct archive_entry *header = plain_header(entry, name, size_bytes);
    json_object_set_new_nocheck(rewrite->types, name, json_integer(archive_entry_filetype(header)));
    const char *target = archive_entry_symlink(header);
    OWNED_MEMORY char *names = xasprintf("\n%s\n%s\n", name, target ? target : ""); /* they are output too */
    if (!guard_filter_write(rewrite->guard, names, strlen(names), err))
        return false;
    if (!written(rewrite, archive_write_header(rewrite->writer, header) >= ARCHIVE_WARN, err))
        return false;
    if (has_content && !copy_content(rewrite, tar, size_bytes, err))
        return false;
    return written(rewrite, archive_write_finish_entry(rewrite->writer) == ARCHIVE_OK, err);
}

/* Redacting would corrupt a database or a repository, so what would be redacted is blocked. */
static bool finish_scan(struct rewrite *rewrite, struct error *err)
{
    struct state_intake *intake = rewrite->intake;
    OWNED(findings) struct findings seen = {0};
    if (!guard_filter_finish(rewrite->guard, &seen, err))
        return false;
    intake->blocked = xstrdup(guard_filter_blocked(rewrite->guard));
    for (size_t i = 0; i < seen.count; i++) {
        const struct finding *each = &seen.items[i];
        bool redacted = same_text(each->action, "redacted");
        findings_add(intake->findings, each->source, each->kind, redacted ? "blocked" : each->action, "%s",
                     each->detail);
        if (redacted && !intake->blocked)
            intake->blocked = xasprintf(
                "its state holds what the policy would redact (%s), and a state is never rewritten", each->kind);
    }
    return true;
}

/* A name outside that folder becomes empty, which is refused. */
static void leave_state_folder(struct archive_entry *entry)
{
    const char *prefix = STATE_FOLDER "/";
    OWNED_MEMORY char *name = xstrdup(archive_entry_pathname(entry));
    OWNED_MEMORY char *linked = xstrdup(archive_entry_hardlink(entry));
    archive_entry_copy_pathname(entry, name && starts_with(name, prefix) ? name + strlen(prefix) : "");
    if (linked && starts_with(linked, prefix))
        archive_entry_copy_hardlink(entry, linked + strlen(prefix));
}

static bool take_members(struct rewrite *rewrite, struct archive *tar, struct error *err)
{
    for (;;) {
        struct archive_entry *entry;
        int status = archive_read_next_header(tar, &entry);
        if (status == ARCHIVE_EOF)
            return true;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return error_invalid(err, "its tar cannot be read");
        if (rewrite->intake->in_state_folder)
            leave_state_folder(entry);
        if (!take_member(rewrite, tar, entry, err))
            return false;
    }
}

bool state_take(struct state_intake *intake, struct archive *tar, struct error *err)
{
    OWNED(rewrite)
    struct rewrite rewrite = {
        .intake = intake,
        .writer = archive_write_new(),
        .guard = guard_filter_new(intake->guardrails, "state", GUARDED_DATA, NULL, NULL),
        .types = json_object(),
        .err = err,
    };
    /* GNU's format takes names as plain bytes. */
    bool opened = archive_write_set_format_gnutar(rewrite.writer) == ARCHIVE_OK &&
                  archive_write_set_bytes_per_block(rewrite.writer, 0) == ARCHIVE_OK &&
                  archive_write_open(rewrite.writer, &rewrite, NULL, take_output, NULL) == ARCHIVE_OK;
    if (!written(&rewrite, opened, err) || !take_members(&rewrite, tar, err) || !finish_scan(&rewrite, err)) {
        spool_discard(intake->spool);
        return false;
    }
    intake->content.tar = spool_cut(intake->spool);
    return true;
}

bool state_take_again(struct state_intake *intake, const void *data, size_t size, struct error *err)
{
    OWNED(read_archive) struct archive *tar = archive_read_new();
    archive_read_support_format_tar(tar);
    if (archive_read_open_memory(tar, data, size) != ARCHIVE_OK)
        return error_invalid(err, "its tar cannot be read");
    intake->in_state_folder = true;
    return state_take(intake, tar, err);
}

struct host_files {
    const char *only_name; /* or NULL for all */
    int64_t *room_bytes;
};

static enum tar_choice choose_host_file(const void *context, const char *path, struct archive_entry *entry)
{
    (void)path;
    const struct host_files *files = context;
    if (*files->room_bytes < 0 || (files->only_name && !same_text(files->only_name, archive_entry_pathname(entry))))
        return TAR_LEAVE_OUT;
    if (archive_entry_filetype(entry) == AE_IFREG)
        *files->room_bytes -= archive_entry_size(entry);
    return *files->room_bytes < 0 ? TAR_LEAVE_OUT : TAR_ADD;
}

bool state_take_path(struct state_intake *intake, const char *path, const char *tmp_folder, struct error *err)
{
    OWNED_MEMORY char *real = realpath(path, NULL);
    struct stat about;
    if (!real || stat(real, &about) != 0 || !(S_ISDIR(about.st_mode) || S_ISREG(about.st_mode)))
        return error_invalid(err, "%s is neither a folder nor a file", path);
    OWNED_MEMORY char *name = S_ISREG(about.st_mode) ? xstrdup(strrchr(real, '/') + 1) : NULL;
    int64_t room_bytes = intake->limit_bytes;
    struct host_files files = {name, &room_bytes};
    OWNED(spool) struct spool *copy = spool_new(tmp_folder);
    if (!exact_tar_write(&(struct tar_source){name ? dirname(real) : real, choose_host_file, &files}, spool_write, copy,
                         err))
        return false;
    if (room_bytes < 0)
        return error_invalid(err, "%s is larger than the limit of %s", path, size_text(intake->limit_bytes).text);
    struct blob tar = spool_cut(copy);
    OWNED(tar_reader) struct tar_reader reader = {0};
    if (!tar_reader_open(&reader, &tar))
        return error_set(err, "its tar cannot be read");
    return state_take(intake, reader.tar, err) || error_wrap(err, "%s", path);
}
