#include "jobs/manifest/sent_request.h"

#include <stdlib.h>

#include "jobs/yaml/document.h"

/* Stands for the sender's folder. Nothing can be below it, should any code look there. */
#define NO_FOLDER "/dev/null"

json_t *sent_request_record(struct sent_files *sent, const char *label, const char *text, size_t size,
                            const struct request *request, struct error *err)
{
    json_t *attachments = json_array();
    OWNED(json)
    json_t *entry =
        json_pack("{so so so so}", "label", message_text(label), "name", message_text(request->default_name), "folder",
                  message_text(request->folder), "attachments", attachments);
    sent_record_bytes(sent, entry, text, size);
    for (size_t i = 0; i < request->attachment_count; i++) {
        const struct attachment *given = &request->attachments[i];
        json_t *attachment = json_pack("{si so}", "role", given->role, "file", message_text(given->file));
        json_array_append_new(attachments, attachment);
        if (!given->file && !sent_record_stream(sent, attachment, given->fd, err)) {
            error_prefix(err, "stdin");
            return NULL;
        }
    }
    return TAKE(entry);
}

static bool read_attachment(const struct sent_files *sent, const json_t *entry, struct attachment *out,
                            struct error *err)
{
    const int64_t role = json_integer_at(entry, "role", -1);
    *out = (struct attachment){.role = (enum attachment_role)role, .file = json_text_at(entry, "file"), .fd = -1};
    if (role != ATTACH_INPUT && role != ATTACH_STDIN && role != ATTACH_CODE)
        return error_invalid(err, "an attachment has an unknown role");
    if (!out->file)
        out->data = sent_bytes(sent, entry, &out->size, err);
    return out->file || out->data;
}

bool sent_request_read(const struct sent_files *sent, const json_t *entry, struct sent_request *out, struct error *err)
{
    const json_t *attachments = json_object_get(entry, "attachments");
    out->label = json_text_at(entry, "label");
    out->text = sent_bytes(sent, entry, &out->size, err);
    if (!out->text)
        return error_wrap(err, "the manifest");
    if (out->size > DOCUMENT_BYTES_MAX)
        return error_as(err, CODE_TOO_LARGE, "a server takes a manifest of at most %s",
                        size_text(DOCUMENT_BYTES_MAX).text);
    out->attachments = xcalloc(json_array_size(attachments) + 1, sizeof(*out->attachments));
    out->request = (struct request){.folder = json_text_at(entry, "folder") ? NO_FOLDER : NULL,
                                    .default_name = json_text_at(entry, "name"),
                                    .attachments = out->attachments,
                                    .attachment_count = json_array_size(attachments)};
    for (size_t i = 0; i < json_array_size(attachments); i++)
        if (!read_attachment(sent, json_array_get(attachments, i), &out->attachments[i], err))
            return false;
    return true;
}

void sent_request_cleanup(struct sent_request *request)
{
    free(request->attachments);
}
