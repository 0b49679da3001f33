/* The job may have no git, and may have removed .git, so the host makes the patch. It asks the guest three things: the
 * names of the repository's files; the .gitignore files among them; and then each file that is new and not ignored, or
 * that is no longer what was packed. The other side of the patch comes from the pack. */
#include "runtimes/attempt/changes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/exact_tar.h"
#include "jobs/base/units.h"
#include "jobs/git/patch.h"
#include "jobs/guardrails/guardrails.h"
#include "jobs/manifest/repository.h"
#include "jobs/packing/tar_reader.h"

#define PATCH_SOURCE "out/" PATCH_ARTIFACT
#define NAMES_BYTES_MAX (48 * MIB)
#define IGNORE_FILES_BYTES_MAX (16 * MIB)
/* The guest has this long for an answer, and a millisecond more for each KiB and each file that it has to look at. */
#define ANSWER_GRACE_MS MINUTE_MS

enum { CHANGED_FILES_MAX = 50000, NAME_BYTES_PER_MS = 64 };

struct changes {
    struct relay *relay;
    struct collection *collection;
    const struct spec *spec;
    const struct pack *pack;
    struct outcome *outcome;
    const char *folder; /* the repository's, below /workspace. All other paths here are relative to it. */
    struct git git;
    struct spool *spool;
    json_t *packed;         /* path -> its stamp, in FILE_STAMP_FORMAT */
    struct buffer excludes; /* the packed .git/info/exclude */
    json_t *present;        /* the set of paths that the job left */
    json_t *changed;        /* path -> "added", "modified" or "deleted" */
    struct strings asked;
    struct tree_files before, after;
};

static void changes_cleanup(struct changes *changes)
{
    git_cleanup(&changes->git);
    spool_free(changes->spool);
    json_decref(changes->packed);
    json_decref(changes->present);
    json_decref(changes->changed);
    buffer_cleanup(&changes->excludes);
    strings_cleanup(&changes->asked);
    tree_files_cleanup(&changes->before);
    tree_files_cleanup(&changes->after);
}

/* Gives a path below /workspace relative to the repository; NULL if it is not in there. */
static const char *within_repository(const struct changes *changes, const char *path)
{
    const size_t size = strlen(changes->folder);
    if (!size)
        return path;
    return starts_with(path, changes->folder) && path[size] == '/' ? path + size + 1 : NULL;
}

static void list_input_paths(const struct spec *spec, struct strings *out)
{
    for (size_t i = 0; i < json_array_size(spec->inputs); i++) {
        const json_t *input = json_array_get(spec->inputs, i);
        if (!json_object_get(input, "code"))
            strings_add(out, json_text_at(input, "path"));
    }
}

/* A repository that is /workspace itself shares it with the job's inputs, and may have files of its own in in/. */
static bool is_packed_code(const struct changes *changes, const struct strings *inputs, const char *path)
{
    if (*changes->folder)
        return true;
    return starts_with(path, "in/") ? !path_is_within_any(path, inputs) : !workspace_owns(path);
}

/* The pack. */

typedef bool member_fn(struct changes *changes, const char *path, struct archive *tar, struct archive_entry *entry,
                       struct error *err);

static unsigned member_mode(struct archive_entry *entry)
{
    if (archive_entry_filetype(entry) == AE_IFLNK)
        return GIT_MODE_LINK;
    return archive_entry_perm(entry) & S_IXUSR ? GIT_MODE_PROGRAM : GIT_MODE_FILE;
}

/* The content of a link is its target. */
static bool stream_member(struct archive *tar, struct archive_entry *entry, sink_fn *sink, void *context,
                          struct error *err)
{
    const char *target = archive_entry_symlink(entry);
    return target ? sink(context, target, strlen(target), err) : tar_member_stream(tar, sink, context, err);
}

static bool visit_part(struct changes *changes, const struct blob *part, member_fn *visit, struct error *err)
{
    OWNED(strings) struct strings inputs = {0};
    list_input_paths(changes->spec, &inputs);
    OWNED(tar_reader) struct tar_reader reader = {.blob = *part};
    while (tar_reader_next(&reader)) {
        const char *path = within_repository(changes, archive_entry_pathname(reader.entry));
        if (!path || archive_entry_filetype(reader.entry) == AE_IFDIR || !is_packed_code(changes, &inputs, path))
            continue;
        if (!visit(changes, path, reader.tar, reader.entry, err))
            return false;
    }
    return tar_reader_check(&reader, "the pack", err);
}

static bool visit_pack(struct changes *changes, member_fn *visit, struct error *err)
{
    for (size_t i = 0; i < changes->pack->part_count; i++)
        if (!visit_part(changes, &changes->pack->parts[i], visit, err))
            return false;
    return true;
}

static bool stamp_member(struct changes *changes, const char *path, struct archive *tar, struct archive_entry *entry,
                         struct error *err)
{
    if (same_text(path, ".git/info/exclude"))
        return stream_member(tar, entry, sink_to_buffer, &changes->excludes, err);
    if (git_path_is_internal(path))
        return true;
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    if (!stream_member(tar, entry, sink_to_sha256, &sha256, err))
        return false;
    const char *target = archive_entry_symlink(entry);
    const int64_t size_bytes = target ? (int64_t)strlen(target) : archive_entry_size(entry);
    json_object_set_new_nocheck(
        changes->packed, path,
        json_sprintf(FILE_STAMP_FORMAT, member_mode(entry), size_bytes, digest_finish(&sha256).hex));
    return true;
}

static bool keep_if_changed(struct changes *changes, const char *path, struct archive *tar, struct archive_entry *entry,
                            struct error *err)
{
    void *found = json_object_iter_at(changes->changed, path);
    if (!found)
        return true;
    if (!stream_member(tar, entry, spool_write, changes->spool, err))
        return false;
    *APPEND(changes->before.items, changes->before.count) =
        (struct tree_file){json_object_iter_key(found), member_mode(entry), spool_cut(changes->spool)};
    return true;
}

/* The guest. */

static bool broken(const struct changes *changes, struct error *err)
{
    relay_end(changes->relay, RELAY_GARBAGE);
    return error_set(err, "the sandbox ended or broke its channel before it had sent the changed files");
}

static void ask(const struct changes *changes, enum frame_type type, const struct buffer *fields, size_t file_count)
{
    changes->relay->deadline_ms =
        clock_steady_ms() + ANSWER_GRACE_MS + changes->pack->footprint_bytes / KIB + (int64_t)file_count;
    relay_send(changes->relay, FRAME_FIELDS, fields->data, fields->size);
    relay_send(changes->relay, type, NULL, 0);
}

static void describe_listing(const struct spec *spec, struct buffer *fields)
{
    OWNED(strings) struct strings skipped = {0};
    strings_add_all(&skipped, "out", ".home", STATE_FOLDER);
    list_input_paths(spec, &skipped);
    fields_add(fields, "folder", "%s", json_text_at(repository_with_patch(spec->repos), "path"));
    for (size_t i = 0; i < skipped.count; i++)
        fields_add(fields, "skip", "%s", skipped.items[i]);
}

void changes_begin(struct relay *relay, const struct spec *spec)
{
    if (!repository_with_patch(spec->repos))
        return;
    OWNED(buffer) struct buffer fields = {0};
    describe_listing(spec, &fields);
    fields_add(&fields, "before_job", "1");
    relay->deadline_ms = clock_steady_ms() + ANSWER_GRACE_MS;
    relay_send(relay, FRAME_FIELDS, fields.data, fields.size);
    relay_send(relay, FRAME_LIST_FILES, NULL, 0);
}

static bool receive_names(const struct changes *changes, struct buffer *names, struct error *err)
{
    OWNED(buffer) struct buffer fields = {0};
    describe_listing(changes->spec, &fields);
    ask(changes, FRAME_LIST_FILES, &fields, 0);

    struct frame frame = {0};
    while (relay_next(changes->relay, &frame) && frame.type == FRAME_FILE_DATA) {
        changes->relay->deadline_ms += (int64_t)frame.size / NAME_BYTES_PER_MS;
        buffer_append(names, frame.payload, frame.size);
        if ((int64_t)names->size > NAMES_BYTES_MAX) {
            relay_end(changes->relay, RELAY_GARBAGE);
            return error_invalid(err, "the names of the repository's files come to more than %s; build in /tmp",
                                 size_text(NAMES_BYTES_MAX).text);
        }
    }
    return (changes->relay->end == RELAY_OPEN && frame.type == FRAME_FILES_END) || broken(changes, err);
}

/* Fills in `present`, and lists the paths that were not packed and those of the .gitignore files. */
static bool list_files(struct changes *changes, struct strings *added, struct strings *ignore_files, struct error *err)
{
    OWNED(buffer) struct buffer names = {0};
    if (!receive_names(changes, &names, err))
        return false;
    for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
        const char *path = within_repository(changes, names.data + at);
        if (!path || !path_is_plain(path) || git_path_is_internal(path) || json_object_get(changes->present, path))
            continue;
        const bool is_new = !json_object_get(changes->packed, path);
        if (is_new && !*changes->folder && workspace_owns(path))
            continue;
        json_object_set_new_nocheck(changes->present, path, json_true());
        if (is_new)
            strings_add(added, path);
        if (same_text(basename(path), ".gitignore"))
            strings_add(ignore_files, path);
    }
    return true;
}

static bool receive_content(const struct changes *changes, int64_t size_bytes, struct error *err)
{
    changes->relay->deadline_ms += size_bytes / KIB;
    for (struct frame frame; size_bytes > 0; size_bytes -= (int64_t)frame.size) {
        if (!relay_next(changes->relay, &frame) || frame.type != FRAME_FILE_DATA || (int64_t)frame.size > size_bytes)
            return broken(changes, err);
        if (!spool_write(changes->spool, frame.payload, frame.size, err)) {
            relay_end(changes->relay, RELAY_CLOSED);
            return false;
        }
    }
    return true;
}

/* Asks for `paths`, and adds what comes to `out`. With `stamps`, a file does not come if it has its stamp there, or has
 * none and is as it was before the job. One that the guest cannot read comes with the mode 0. More than `room_bytes` is
 * CODE_TOO_LARGE. */
static bool receive_files(const struct changes *changes, const struct strings *paths, const json_t *stamps,
                          int64_t room_bytes, struct tree_files *out, struct error *err)
{
    OWNED(buffer) struct buffer request = {0};
    fields_add(&request, "room_bytes", "%" PRId64, room_bytes);
    for (size_t i = 0; i < paths->count; i++) {
        const char *stamp = json_text_at(stamps, paths->items[i]);
        fields_add(&request, "path", "%s%s%s", changes->folder, *changes->folder ? "/" : "", paths->items[i]);
        fields_add(&request, "unless", "%s", stamp ? stamp : stamps ? UNLESS_AS_BEFORE : "");
    }
    ask(changes, FRAME_SEND_FILES, &request, paths->count);

    struct frame frame = {0};
    for (int64_t last = -1; relay_next(changes->relay, &frame) && frame.type == FRAME_FILE && room_bytes >= 0;) {
        OWNED(buffer) struct buffer fields = {0};
        buffer_append(&fields, frame.payload, frame.size);
        const int64_t index = fields_number(&fields, "index", -1), mode = fields_number(&fields, "mode", -1);
        const int64_t size_bytes = fields_number(&fields, "size_bytes", 0);
        const bool is_mode = !mode || mode == GIT_MODE_FILE || mode == GIT_MODE_PROGRAM || mode == GIT_MODE_LINK;
        if (index <= last || index >= (int64_t)paths->count || !is_mode)
            return broken(changes, err);
        last = index;
        room_bytes -= size_bytes;
        if (room_bytes >= 0 && !receive_content(changes, size_bytes, err))
            return false;
        *APPEND(out->items, out->count) =
            (struct tree_file){paths->items[index], (unsigned)mode, spool_cut(changes->spool)};
    }
    if (changes->relay->end != RELAY_OPEN || frame.type != FRAME_FILES_END)
        return broken(changes, err);
    return room_bytes >= 0 || error_as(err, CODE_TOO_LARGE,
                                       "the changed files are larger than limits.artifacts; raise that, or list "
                                       "what the job builds in .gitignore");
}

/* Fills in `asked`: the packed files that are still there, and the new ones that git does not ignore. */
static bool choose_files(struct changes *changes, struct error *err)
{
    OWNED(strings) struct strings added = {0};
    OWNED(strings) struct strings ignore_paths = {0};
    OWNED(tree_files) struct tree_files received = {0};
    OWNED(tree_files) struct tree_files ignore_files = {0};
    if (!list_files(changes, &added, &ignore_paths, err))
        return false;
    if (added.count && !receive_files(changes, &ignore_paths, NULL, IGNORE_FILES_BYTES_MAX, &received, err))
        return err->code == CODE_TOO_LARGE &&
               error_invalid(err, "the .gitignore files come to more than %s", size_text(IGNORE_FILES_BYTES_MAX).text);
    for (size_t i = 0; i < received.count; i++)
        if (S_ISREG(received.items[i].mode))
            *APPEND(ignore_files.items, ignore_files.count) = received.items[i];
    OWNED(json) json_t *ignored = json_object();
    if (!git_find_ignored(&changes->git, &ignore_files, buffer_text(&changes->excludes), &added, ignored, err))
        return false;
    const char *path;
    json_t *unused;
    json_object_foreach (changes->present, path, unused)
        if (!json_object_get(ignored, path))
            strings_add(&changes->asked, path);
    return true;
}

/* Fills in `changed`, `before` and `after`. */
static bool find_changes(struct changes *changes, struct error *err)
{
    /* A small edit to a large file makes a small patch, so there is room for all that was packed to come back. */
    const int64_t room_bytes = changes->collection->limit_bytes + changes->pack->footprint_bytes;
    if (!visit_pack(changes, stamp_member, err) || !choose_files(changes, err) ||
        !receive_files(changes, &changes->asked, changes->packed, room_bytes, &changes->after, err))
        return false;
    for (size_t i = 0; i < changes->after.count; i++) {
        const struct tree_file *file = &changes->after.items[i];
        if (!file->mode)
            return error_invalid(err, "a file or folder of the repository cannot be read, or its path is too long");
        const char *change = json_object_get(changes->packed, file->path) ? "modified" : "added";
        json_object_set_new_nocheck(changes->changed, file->path, json_string(change));
    }
    const char *path;
    json_t *unused;
    json_object_foreach (changes->packed, path, unused)
        if (!json_object_get(changes->present, path))
            json_object_set_new_nocheck(changes->changed, path, json_string("deleted"));
    if (json_object_size(changes->changed) > CHANGED_FILES_MAX)
        return error_as(err, CODE_TOO_LARGE, "more than 50,000 files changed; list what the job builds in .gitignore");
    return !json_object_size(changes->changed) || visit_pack(changes, keep_if_changed, err);
}

/* The artifact. It is scanned as code is, and so is never rewritten. */

static bool finish_scan(const struct changes *changes, struct guard_filter *filter, struct error *err)
{
    if (!guard_filter_finish(filter, &changes->outcome->findings, err))
        return false;
    if (!guard_filter_blocked(filter))
        return true;
    if (!changes->collection->blocked)
        changes->collection->blocked = xstrdup(guard_filter_blocked(filter));
    return error_invalid(err, "a guardrail blocked it");
}

/* The patch holds these compressed, where no rule could match. */
static bool scan_binary_files(const struct changes *changes, const json_t *line_counts, struct error *err)
{
    OWNED(guard_filter)
    struct guard_filter *filter = guard_filter_new(changes->collection->guardrails, "the binary files in " PATCH_SOURCE,
                                                   GUARDED_CODE, NULL, NULL);
    for (size_t i = 0; i < changes->after.count; i++) {
        const struct tree_file *file = &changes->after.items[i];
        if (json_array_size(json_object_get(line_counts, file->path)))
            continue;
        if (!blob_stream(&file->content, guard_filter_write, filter, err) || !guard_filter_write(filter, "\n", 1, err))
            return false;
    }
    return finish_scan(changes, filter, err);
}

static bool keep_patch(const struct changes *changes, int fd, struct error *err)
{
    struct outcome *outcome = changes->outcome;
    const struct blob patch = {.fd = fd, .size_bytes = lseek(fd, 0, SEEK_END)};
    int64_t room_bytes = changes->collection->limit_bytes;
    for (size_t i = 0; i < outcome->artifact_count; i++)
        room_bytes -= outcome->artifacts[i].blob.size_bytes;
    if (patch.size_bytes > room_bytes)
        return error_as(err, CODE_TOO_LARGE, "at %s it does not fit within limits.artifacts; raise that",
                        size_text(patch.size_bytes).text);
    if (!outcome->spool)
        outcome->spool = spool_new_or_in_memory(changes->collection->tmp_folder, changes->collection->memory_bytes);
    OWNED(guard_filter)
    struct guard_filter *filter =
        guard_filter_new(changes->collection->guardrails, PATCH_SOURCE, GUARDED_CODE, spool_write, outcome->spool);
    if (!blob_stream(&patch, guard_filter_write, filter, err) || !finish_scan(changes, filter, err)) {
        spool_discard(outcome->spool);
        return false;
    }
    *APPEND(outcome->artifacts, outcome->artifact_count) =
        (struct artifact){xstrdup(PATCH_ARTIFACT), spool_cut(outcome->spool), false};
    return true;
}

static json_t *describe_changes(const struct changes *changes, json_t *line_counts)
{
    json_t *rows = json_array(), *counts;
    const char *path;
    json_object_foreach (line_counts, path, counts)
        json_array_append_new(rows, json_pack("{so sO? sO? sO?}", "path", json_lossy_text(path), "change",
                                              json_object_get(changes->changed, path), "added_lines",
                                              json_array_get(counts, 0), "removed_lines", json_array_get(counts, 1)));
    return rows;
}

static bool make_patch(struct changes *changes, const char *commit, struct error *err)
{
    if (changes->relay->end != RELAY_OPEN)
        return error_set(err, "the sandbox ended before its files could be read");
    if (!git_open_empty(&changes->git, git_is_sha256(commit), changes->collection->tmp_folder, err))
        return false;
    OWNED_FD int fd = file_anonymous(changes->collection->tmp_folder, err);
    OWNED(json) json_t *line_counts = json_object();
    if (fd < 0 || !find_changes(changes, err))
        return false;
    if (!git_diff(&changes->git, &changes->before, &changes->after, fd, line_counts, err))
        return false;
    if (!scan_binary_files(changes, line_counts, err) || !keep_patch(changes, fd, err))
        return false;
    changes->outcome->changed_files = describe_changes(changes, line_counts);
    return true;
}

char *changes_receive(struct relay *relay, struct collection *collection, const struct spec *spec,
                      const struct pack *pack, struct outcome *outcome)
{
    const json_t *repository = repository_with_patch(spec->repos);
    if (!repository)
        return NULL;
    OWNED(changes)
    struct changes changes = {
        .relay = relay,
        .collection = collection,
        .spec = spec,
        .pack = pack,
        .outcome = outcome,
        .folder = json_text_at(repository, "path"),
        .spool = spool_new(collection->tmp_folder),
        .packed = json_object(),
        .present = json_object(),
        .changed = json_object(),
    };
    struct error err;
    if (make_patch(&changes, json_text_at(repository, "commit"), &err))
        return NULL;
    /* git's words may quote the job's names, which must not get past the guardrails. */
    const bool withheld = starts_with(err.message, "git ") && guardrails_enforce(collection->guardrails);
    const char *why = withheld ? "git refused one of the changed files" : err.message;
    findings_add(&outcome->findings, PATCH_SOURCE, "patch", "dropped", "%s", why);
    return xstrdup(why);
}
