#include "runtimes/attempt/artifacts.h"

#include <string.h>

#include "jobs/base/exact_tar.h"
#include "jobs/base/text.h"
#include "jobs/base/units.h"
#include "jobs/guardrails/guardrails.h"
#include "jobs/sanitise/json_scan.h"

enum {
    PATH_MAX_BYTES = 1024,
    HEADER_ALLOWANCE_BYTES = 4096, /* of tar around each file */
    SLOWEST_BYTES_PER_MS = 1024,
    LEFT_OUT_FINDINGS_MAX = 100,
};
#define RESULT_MAX_BYTES (8 * MIB)

struct reception {
    struct relay *relay;
    struct collection *collection;
    struct outcome *outcome;
    json_t *taken; /* the set of files, and of the folders above them */
    int64_t room_bytes;
    int64_t wire_room_bytes;
    size_t left_out;
    bool ended;
    const void *first_piece; /* read before libarchive asks for it */
    la_ssize_t first_size;
};

/* A name as it may be stored and printed, with guardrails applied: a name is output too. NULL if it is blocked. */
static char *guard_name(struct reception *in, const char *name)
{
    OWNED(buffer) struct buffer guarded = {0};
    OWNED(guard_filter)
    struct guard_filter *filter =
        guard_filter_new(in->collection->guardrails, "an artifact's name", GUARDED_DATA, sink_to_buffer, &guarded);
    if (!guard_filter_write(filter, name, strlen(name), IGNORED_ERROR) ||
        !guard_filter_finish(filter, &in->outcome->findings, IGNORED_ERROR))
        return NULL;
    if (guard_filter_blocked(filter) && !in->collection->blocked)
        in->collection->blocked = xstrdup(guard_filter_blocked(filter));
    OWNED(buffer) struct buffer path = {0};
    text_append_inert(&path, guarded.data, guarded.size, false);
    return guard_filter_blocked(filter) ? NULL : xstrdup(buffer_text(&path));
}

/* `path` has been through guard_name, or is NULL. */
static void leave_out(struct reception *in, const char *path, const char *why)
{
    static const struct {
        const char *why, *kind, *detail;
        bool for_room;
    } causes[] = {
        {"size", "artifact_limit", "it does not fit within limits.artifacts", true},
        {"count", "artifact_limit", "it and those after it pass the limit of 10000 artifacts", true},
        {"name", "artifact_name", "its path is too long, is not plain, or is another artifact's", false},
        {"type", "artifact_type", "it is not a regular file", false},
    };
    size_t i = 0;
    while (i < COUNT_OF(causes) - 1 && !same_text(causes[i].why, why))
        i++;
    in->collection->over_limit |= causes[i].for_room;
    OWNED_MEMORY char *source = xasprintf("out/%.*s", PATH_MAX_BYTES, path ? path : "");
    if (in->left_out++ < LEFT_OUT_FINDINGS_MAX)
        findings_add(&in->outcome->findings, source, causes[i].kind, "dropped", "%s", causes[i].detail);
}

void collection_take_unexpected(struct collection *collection, struct relay *relay, const struct frame *frame)
{
    /* Once the job has run, these could be its words, which must not get past the guardrails into a reason. */
    if (frame->type == FRAME_FAULT && !guardrails_enforce(collection->guardrails))
        buffer_append(&collection->fault, frame->payload, (size_t)min64((int64_t)frame->size, 500));
    relay_end(relay, frame->type == FRAME_FAULT ? RELAY_CLOSED : RELAY_GARBAGE);
}

static la_ssize_t next_piece(struct archive *tar, void *context, const void **data)
{
    (void)tar;
    struct reception *in = context;
    if (in->first_piece) {
        *data = TAKE(in->first_piece);
        return in->first_size;
    }
    for (struct frame frame; !in->ended;) {
        if (!relay_next(in->relay, &frame))
            return ARCHIVE_FATAL;
        in->relay->deadline_ms += (int64_t)frame.size / SLOWEST_BYTES_PER_MS;
        in->wire_room_bytes -= (int64_t)frame.size + FRAME_HEADER_BYTES;
        if (in->wire_room_bytes < 0 || (frame.type != FRAME_ARTIFACTS && frame.type != FRAME_LEFT_OUT)) {
            collection_take_unexpected(in->collection, in->relay, &frame);
            return ARCHIVE_FATAL;
        }
        if (frame.type == FRAME_ARTIFACTS) {
            in->ended = !frame.size;
            *data = frame.payload;
            return (la_ssize_t)frame.size;
        }
        OWNED(buffer) struct buffer fields = {0};
        buffer_append(&fields, frame.payload, frame.size);
        /* A name that will not be recorded is not scanned, so that a flood of them adds no findings. */
        const char *name = in->left_out < LEFT_OUT_FINDINGS_MAX ? fields_text(&fields, "path") : NULL;
        OWNED_MEMORY char *path = name ? guard_name(in, name) : NULL;
        leave_out(in, path, fields_text(&fields, "why"));
    }
    return 0;
}

/* False if the path is taken, or would make a folder of another artifact or a file of a folder. */
static bool reserve(json_t *taken, const char *path)
{
    if (json_object_get(taken, path))
        return false;
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        OWNED_MEMORY char *folder = xstrndup(path, (size_t)(slash - path));
        if (json_is_true(json_object_get(taken, folder)))
            return false;
    }
    for (const char *slash = path;
         (slash = strchr(slash + 1, '/')) && json_object_size(taken) < 10 * ARTIFACT_FILES_MAX;)
        json_put_at(taken, path, (size_t)(slash - path), json_false());
    return json_object_set_new(taken, path, json_true()) == 0;
}

/* NULL if the name is unusable as an artifact's path. */
static char *clean_name(struct reception *in, const char *name)
{
    OWNED_MEMORY char *path = name && strlen(name) < PATH_MAX_BYTES ? guard_name(in, name) : NULL;
    return path && path_is_plain(path) ? TAKE(path) : NULL;
}

static bool keep_file(struct reception *in, struct archive *tar, const char *path, bool executable, struct error *err)
{
    struct outcome *outcome = in->outcome;
    if (!outcome->spool)
        outcome->spool = spool_new_or_in_memory(in->collection->tmp_folder, in->collection->memory_bytes);
    OWNED_MEMORY char *source = xasprintf("out/%s", path);
    const bool scans = !in->collection->scans_nothing && !same_text(source, in->collection->unscanned);
    OWNED(guard_filter)
    struct guard_filter *filter =
        guard_filter_new(scans ? in->collection->guardrails : NULL, source, GUARDED_DATA, spool_write, outcome->spool);
    char chunk[64 * 1024];
    la_ssize_t got;
    while ((got = archive_read_data(tar, chunk, sizeof(chunk))) > 0 && (in->room_bytes -= got) >= 0)
        if (!guard_filter_write(filter, chunk, (size_t)got, err))
            return false;
    if (!guard_filter_finish(filter, &outcome->findings, err))
        return false;

    if (got != 0)
        relay_end(in->relay, RELAY_GARBAGE);
    if (guard_filter_blocked(filter) && !in->collection->blocked)
        in->collection->blocked = xstrdup(guard_filter_blocked(filter));
    if (got != 0 || guard_filter_blocked(filter))
        spool_discard(outcome->spool);
    else
        *APPEND(outcome->artifacts, outcome->artifact_count) =
            (struct artifact){xstrdup(path), spool_cut(outcome->spool), executable};
    return true;
}

static bool take_entry(struct reception *in, struct archive *tar, struct archive_entry *entry, struct error *err)
{
    OWNED_MEMORY char *path = clean_name(in, archive_entry_pathname(entry));
    if (!path)
        leave_out(in, NULL, "name");
    else if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry))
        leave_out(in, path, "type");
    else if (archive_entry_size(entry) > in->room_bytes)
        leave_out(in, path, "size");
    else if (!reserve(in->taken, path))
        leave_out(in, path, "name");
    else
        return keep_file(in, tar, path, archive_entry_perm(entry) & S_IXUSR, err);
    return true;
}

static bool read_result(struct outcome *outcome, struct error *err)
{
    for (size_t i = 0; i < outcome->artifact_count; i++) {
        const struct blob *blob = &outcome->artifacts[i].blob;
        if (!same_text(outcome->artifacts[i].path, "result.json"))
            continue;
        OWNED(buffer) struct buffer text = {0};
        if (blob->size_bytes <= RESULT_MAX_BYTES && !blob_stream(blob, sink_to_buffer, &text, err))
            return false;
        OWNED(buffer) struct buffer result = {0};
        int64_t line = 0;
        size_t bom_size = starts_with(buffer_text(&text), "\ufeff") ? strlen("\ufeff") : 0;
        if (!json_null_non_finite(buffer_text(&text) + bom_size, text.size - bom_size, &result, &line)) {
            findings_add(&outcome->findings, "out/result.json", "invalid_result", "flagged",
                         "it is not valid JSON of at most 8M, so it is an artifact but not the job's result");
            continue;
        }
        outcome->result = buffer_take(&result);
        if (line)
            findings_add(&outcome->findings, "out/result.json", "non_finite_number", "replaced",
                         "NaN or Infinity, first on line %lld, is null in `result`; the artifact is unchanged",
                         (long long)line);
    }
    return true;
}

static bool take_entries(struct reception *in, struct error *err)
{
    OWNED(read_archive) struct archive *tar = archive_read_new();
    archive_read_support_format_tar(tar);
    int status = archive_read_open(tar, in, NULL, next_piece, NULL);
    struct archive_entry *entry;
    for (int count = 0; status >= ARCHIVE_WARN && count <= ARTIFACT_FILES_MAX && in->relay->end == RELAY_OPEN;
         count++) {
        status = archive_read_next_header(tar, &entry);
        if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) || count == ARTIFACT_FILES_MAX)
            break;
        if (!take_entry(in, tar, entry, err))
            return false;
    }
    if (status != ARCHIVE_EOF)
        relay_end(in->relay, RELAY_GARBAGE);
    return true;
}

bool artifacts_receive(struct relay *relay, struct collection *collection, struct outcome *outcome, struct error *err)
{
    OWNED(json) json_t *taken = json_object();
    if (collection->reserved)
        reserve(taken, collection->reserved);
    struct reception in = {
        .relay = relay,
        .collection = collection,
        .outcome = outcome,
        .taken = taken,
        .room_bytes = collection->limit_bytes,
        .wire_room_bytes =
            collection->limit_bytes + collection->limit_bytes / 64 + (ARTIFACT_FILES_MAX + 1) * HEADER_ALLOWANCE_BYTES,
    };
    /* Most jobs leave no files, and need not wait for libarchive to load. */
    static const char empty_tar[1024];
    const void *piece = NULL;
    in.first_size = next_piece(NULL, &in, &piece);
    in.first_piece = piece;
    const bool is_empty =
        piece && in.first_size == sizeof(empty_tar) && memcmp(piece, empty_tar, sizeof(empty_tar)) == 0;
    if (in.first_size < 0)
        relay_end(relay, RELAY_GARBAGE);
    else if (!is_empty && !take_entries(&in, err))
        return false;
    while (next_piece(NULL, &in, &piece) > 0)
        continue;
    return read_result(outcome, err);
}
