#include "jobs/manifest/submission_sent.h"

#include "jobs/manifest/listing.h"
#include "jobs/manifest/sent_request.h"

bool submission_record(struct submission *submission, const char *label, const char *text, size_t size,
                       const struct request *request, struct path_access *paths, struct error *err)
{
    json_t *entry = sent_request_record(&submission->sent, label, text, size, request, err);
    if (!entry)
        return false;
    json_array_append_new(submission->recorded, entry);
    paths->sent = &submission->sent;
    paths->entry = entry;
    if (!submission_read(submission, label, text, size, request, paths, err))
        sent_record_failure(entry, err);
    return !submission->sent.too_large ||
           error_as(err, CODE_TOO_LARGE, "a server takes at most %s of files at once; give large inputs as a `url`",
                    size_text(SENT_BYTES_MAX).text);
}

bool submission_add_sent(struct submission *submission, const struct message *message, struct error *err)
{
    const json_t *entries = json_object_get(message->head, "manifests");
    submission->sent.message = *message;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        OWNED(sent_request) struct sent_request sent = {0};
        if (!sent_request_read(&submission->sent, entry, &sent, err))
            return false;
        OWNED(path_access)
        struct path_access paths = {
            .folder = xstrdup(sent.request.folder), .remote = true, .sent = &submission->sent, .entry = entry};
        OWNED_MEMORY char *name = sent.label ? base_name(sent.label) : NULL;
        if (name && json_text_at(entry, "folder"))
            buffer_printf(&submission->sources, "%s%.2000s/%.255s", submission->sources.size ? "\n" : "",
                          json_text_at(entry, "folder"), name);
        if (!submission_read(submission, sent.label, sent.text, sent.size, &sent.request, &paths, err))
            return false;
    }
    return submission->job_count || error_invalid(err, "the request holds no manifest");
}

bool submission_check_recorded(const struct submission *submission, struct error *err)
{
    for (size_t i = 0; i < json_array_size(submission->recorded); i++) {
        const json_t *failure = json_object_get(json_array_get(submission->recorded, i), "failure");
        if (failure)
            return sent_error(failure, err);
    }
    return true;
}

json_t *submission_to_send(const struct submission *submission, const struct buffer **data)
{
    *data = &submission->sent.data;
    return json_incref(submission->recorded);
}
