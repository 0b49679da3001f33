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
