#include "jobs/yaml/writer.h"

#include <string.h>
#include <yaml.h>

#include "jobs/base/text.h"

static int append_output(void *context, unsigned char *data, size_t size)
{
    buffer_append(context, data, size);
    return 1;
}

static int add_scalar(yaml_document_t *document, const char *text, size_t size)
{
    bool unclear = !size || same_text(text, "null") || same_text(text, "~") || memchr(text, '\n', size);
    return yaml_document_add_scalar(document, NULL, (uint8_t *)text, (int)size,
                                    unclear ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE);
}

/* Below the top, whatever holds only scalars goes on one line. */
static bool is_flat(json_t *value)
{
    size_t index, nested = 0;
    const char *key;
    json_t *item;
    json_array_foreach (value, index, item)
        nested += json_is_array(item) || json_is_object(item);
    json_object_foreach (value, key, item)
        nested += json_is_array(item) || json_is_object(item);
    return !nested;
}

static int add_value(yaml_document_t *document, json_t *value, bool top)
{
    if (json_is_string(value))
        return add_scalar(document, json_string_value(value), json_string_length(value));
    if (!json_is_array(value) && !json_is_object(value)) {
        OWNED_MEMORY char *text = json_compact(value);
        return yaml_document_add_scalar(document, NULL, (uint8_t *)text, -1, YAML_PLAIN_SCALAR_STYLE);
    }
    bool flow = !top && is_flat(value);
    int node =
        json_is_array(value)
            ? yaml_document_add_sequence(document, NULL, flow ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE)
            : yaml_document_add_mapping(document, NULL, flow ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE);
    size_t index;
    const char *key;
    json_t *item;
    json_array_foreach (value, index, item)
        yaml_document_append_sequence_item(document, node, add_value(document, item, false));
    json_object_foreach (value, key, item) {
        int key_node = add_scalar(document, key, strlen(key));
        yaml_document_append_mapping_pair(document, node, key_node, add_value(document, item, false));
    }
    return node;
}

void yaml_append(struct buffer *out, const json_t *value)
{
    OWNED(buffer) struct buffer text = {0};
    yaml_document_t document;
    yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1);
    add_value(&document, (json_t *)value, true);

    yaml_emitter_t emitter;
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output(&emitter, append_output, &text);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, 110);
    yaml_emitter_dump(&emitter, &document); /* which frees it; only memory can run out, as the text is valid */
    yaml_emitter_flush(&emitter);
    yaml_emitter_delete(&emitter);
    text_append_inert(out, text.data, text.size, true);
}
