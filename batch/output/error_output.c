#include "batch/output/error_output.h"

#include <stdio.h>
#include <string.h>

#include "batch/output/record.h"
#include "jobs/base/text.h"

json_t *error_record(const struct error *err)
{
    const struct error_place *place = &err->place;
    json_t *record = json_pack("{ss so}", "code", error_name(err), "message", json_lossy_text(err->message));
    if (place->line) {
        json_object_set_new(record, "file", json_lossy_string(err->message + place->offset, place->file_size));
        json_object_set_new(record, "line", json_integer(place->line));
        json_object_set_new(record, "column", json_integer(place->column));
    }
    return record;
}

bool error_from_record(const json_t *record, struct error *err)
{
    const char *code = json_text_at(record, "code"), *file = json_text_at(record, "file");
    if (!code || !json_text_at(record, "message"))
        return false;
    const enum error_kind kind = same_text(code, "transient") ? ERROR_TRANSIENT : ERROR_SYSTEM;
    error_format(err, same_text(code, "invalid") ? ERROR_INVALID : kind, 0, "%s", json_text_at(record, "message"));
#define X(id, name, kind)      \
    if (same_text(code, name)) \
        error_classify(err, CODE_##id);
    ERROR_CODES(X)
#undef X
    const unsigned line = (unsigned)json_integer_at(record, "line", 0),
                   column = (unsigned)json_integer_at(record, "column", 0);
    OWNED_MEMORY char *place = xasprintf("%s:%u:%u: ", file ? file : "", line, column);
    const char *found = file ? strstr(err->message, place) : NULL;
    if (found)
        err->place = (struct error_place){line, column, (size_t)(found - err->message), strlen(file)};
    return true;
}

void error_print(const struct error *err, bool as_json)
{
    OWNED(buffer) struct buffer text = {0};
    if (as_json) {
        OWNED(json) json_t *record = error_record(err);
        record_append_json(&text, record);
    } else {
        /* Editors recognise a place only at the start of a line. */
        buffer_add(&text, err->place.line && !err->place.offset ? "" : "sandbatch: ");
        text_append_inert(&text, err->message, strlen(err->message), true);
    }
    fprintf(stderr, "%s\n", buffer_text(&text));
}
