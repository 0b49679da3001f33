#include "jobs/manifest/sent_files.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "jobs/manifest/npmrc_logins.h"

static json_t *object_at(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        message_set(object, key, json_object());
    return json_object_get(object, key);
}

json_t *sent_entry(const struct sent_files *sent, json_t *entry, const char *table, const char *key)
{
    if (sent->recording)
        return object_at(object_at(entry, table), key);
    return json_object_get(json_object_get(entry, table), key);
}

int64_t sent_id(const struct sent_files *sent, const char *identity)
{
    if (sent->recording)
        return json_integer_at(json_object_get(sent->seen, identity), "id", 0);
    return strtoll(strchr(identity, ':') + 1, NULL, 10);
}

static json_t *seen_file(struct sent_files *sent, const struct stat *status)
{
    OWNED_MEMORY char *identity = xasprintf("%ju:%ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
    if (!json_object_get(sent->seen, identity))
        message_set(sent->seen, identity, json_pack("{sI}", "id", (json_int_t)json_object_size(sent->seen) + 1));
    return json_object_get(sent->seen, identity);
}

void sent_record_status(struct sent_files *sent, json_t *entry, const struct stat *status)
{
    if (json_object_get(entry, "at"))
        return;
    message_set(entry, "mode", json_integer(status->st_mode));
    message_set(entry, "size", json_integer(status->st_size));
    json_object_set(entry, "id", json_object_get(seen_file(sent, status), "id"));
}

static bool add_data(void *context, const void *data, size_t size, struct error *err)
{
    struct sent_files *sent = context;
    sent->too_large |= (int64_t)(sent->data.size + size) > SENT_BYTES_MAX;
    if (sent->too_large)
        return error_as(err, CODE_TOO_LARGE, "it is too large to send");
    buffer_append(&sent->data, data, size);
    return true;
}

static void note_bytes(const struct sent_files *sent, json_t *entry, size_t start)
{
    message_set(entry, "at", json_integer((json_int_t)start));
    message_set(entry, "size", json_integer((json_int_t)(sent->data.size - start)));
}

void sent_record_bytes(struct sent_files *sent, json_t *entry, const void *data, size_t size)
{
    const size_t start = sent->data.size;
    struct error unused; /* too_large tells */
    if (add_data(sent, data, size, &unused))
        note_bytes(sent, entry, start);
}

bool sent_record_stream(struct sent_files *sent, json_t *entry, int fd, struct error *err)
{
    const size_t start = sent->data.size;
    if (!fd_stream(fd, add_data, sent, err))
        return false;
    note_bytes(sent, entry, start);
    return true;
}

bool sent_record_pack(struct sent_files *sent, json_t *entry, const struct pack *pack, struct error *err)
{
    const size_t start = sent->data.size;
    if (!pack_stream(pack, add_data, sent, err))
        return false;
    note_bytes(sent, entry, start);
    return true;
}

static bool record_npmrc(struct sent_files *sent, json_t *entry, const char *path, int fd, struct error *err)
{
    OWNED(buffer) struct buffer text = {0};
    OWNED(buffer) struct buffer kept = {0};
    if (!npmrc_read_text(fd, path, &text, err))
        return false;
    /* The server then takes this line out, and reports that it did, as it would have for the real one. */
    if (npmrc_without_logins(text.data, &kept))
        buffer_add(&kept, !kept.size || strchr("\r\n", kept.data[kept.size - 1]) ? "_auth=\n" : "\n_auth=\n");
    sent_record_bytes(sent, entry, buffer_text(&kept), kept.size);
    return true;
}

/* Under all its names, a file's bytes are sent once. */
static bool record_once(struct sent_files *sent, json_t *entry, int fd, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_errno(err, "cannot examine a file");
    json_t *seen = seen_file(sent, &status);
    if (!json_object_get(seen, "at") && !sent_record_stream(sent, seen, fd, err))
        return false;
    json_object_update(entry, seen);
    return true;
}

bool sent_record_file(struct sent_files *sent, json_t *entry, const char *path, int fd, struct error *err)
{
    if (json_object_get(entry, "at"))
        return true;
    const bool recorded = same_text(basename(path), ".npmrc") ? record_npmrc(sent, entry, path, fd, err)
                                                              : record_once(sent, entry, fd, err);
    return recorded && (lseek(fd, 0, SEEK_SET) == 0 || error_errno(err, "cannot read \"%s\"", path));
}

bool sent_record_failure(json_t *entry, const struct error *err)
{
    if (entry)
        message_set(entry, "failure",
                    json_pack("{ss so}", "code", error_name(err), "message", message_text(err->message)));
    return false;
}

void sent_files_cleanup(struct sent_files *sent)
{
    buffer_cleanup(&sent->data);
    json_decref(sent->seen);
}

struct stat sent_status(const json_t *entry)
{
    return (struct stat){.st_mode = (mode_t)json_integer_at(entry, "mode", 0),
                         .st_ino = (ino_t)json_integer_at(entry, "id", 0),
                         .st_size = min64(max64(json_integer_at(entry, "size", 0), 0), INT64_C(1) << 44)};
}

bool sent_error(const json_t *recorded, struct error *err)
{
    const char *message = json_text_at(recorded, "message");
    error_invalid(err, "%s", message ? message : "the command line did not send it");
    if (same_text(json_text_at(recorded, "code"), "not_permitted"))
        error_classify(err, CODE_NOT_PERMITTED);
    return false;
}

json_t *sent_member(const json_t *entry, const char *key, struct error *err)
{
    if (!json_object_get(entry, key))
        sent_error(json_object_get(entry, "failure"), err);
    return json_object_get(entry, key);
}

const char *sent_bytes(const struct sent_files *sent, const json_t *entry, size_t *size, struct error *err)
{
    if (!sent_member(entry, "at", err))
        return NULL;
    const uint64_t at = (uint64_t)json_integer_at(entry, "at", -1);
    *size = (size_t)sent_status(entry).st_size;
    if (at <= sent->message.size && *size <= sent->message.size - at)
        return sent->message.data + at;
    error_invalid(err, "its bytes are not in the request");
    return NULL;
}

int sent_open(const struct sent_files *sent, const json_t *entry, struct error *err)
{
    size_t size;
    const char *bytes = sent_bytes(sent, entry, &size, err);
    OWNED_FD int fd = bytes ? file_anonymous(sent->tmp_folder, err) : -1;
    if (fd < 0)
        return -1;
    if (write_all(fd, bytes, size) && lseek(fd, 0, SEEK_SET) == 0)
        return TAKE_FD(fd);
    error_errno(err, "cannot write a temporary file");
    return -1;
}
