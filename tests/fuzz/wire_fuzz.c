/* A message between a command line and a server, read as each of the forms that either side expects. */
#include <stdlib.h>

#include "batch/client/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    OWNED(message) struct message message = {0};
    if (!message_read((const char *)data, size, size, &message, &err))
        return 0;
    struct wire_filter filter = {0};
    wire_to_filter(message.head, &filter);
    json_decref(wire_from_filter(&filter.filter));
    wire_filter_cleanup(&filter);

    OWNED(findings) struct findings findings = {0};
    findings_add_json(&findings, json_object_get(message.head, "findings"));
    OWNED(schedules) struct schedules schedules = {0};
    wire_to_schedules(json_object_get(message.head, "schedules"), &schedules);
    json_decref(wire_from_schedules(&schedules));
    OWNED(json) json_t *table = json_object();
    if (!wire_each_row(message.head, wire_add_row, &(struct wire_table){table, 0}, &err))
        abort();

    OWNED(buffer) struct buffer sent = {0};
    OWNED(message) struct message again = {0};
    message_append_head(&sent, message.head);
    if (!message_read(sent.data, sent.size, sent.size, &again, &err) || !json_equal(message.head, again.head))
        abort();
    return 0;
}
