#include "batch/output/manifest_schema.h"

#include "jobs/manifest/shape.h"

/* In a manifest, ${{ matrix.NAME }} may stand for a number, a size or a choice too. */
static void allow_placeholders(json_t *schema)
{
    const char *key, *type = json_text_at(schema, "type");
    size_t index;
    json_t *item;
    json_array_foreach (schema, index, item)
        allow_placeholders(item);
    json_object_foreach (schema, key, item)
        allow_placeholders(item);
    if (!json_object_get(schema, "enum") && !same_text(type, "integer") && !same_text(type, "number") &&
        !same_text(type, "boolean"))
        return;
    json_t *forms = json_pack("{sO* s[o {ss ss}]}", "description", json_object_get(schema, "description"), "anyOf",
                              json_copy(schema), "type", "string", "pattern", "[$][{][{] *matrix[.]");
    json_object_del(json_array_get(json_object_get(forms, "anyOf"), 0), "description");
    json_object_clear(schema);
    json_object_update_new(schema, forms);
}

json_t *manifest_schema(void)
{
    json_t *schema = schema_describe(&manifest_shape, "A sandbatch job");
    allow_placeholders(schema);
    return schema;
}
