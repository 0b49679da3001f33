#include "batch/command/command.h"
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

static bool run(struct invocation *call, struct error *err)
{
    static const struct {
        const char *name;
        const char *title;
        const struct shape *shape;
    } schemas[] = {
        {"manifest", "A sandbatch job", &manifest_shape},
        {"policy", "A sandbatch policy", &policy_shape},
        {"config", "sandbatch's config.yaml", &config_shape},
    };
    for (size_t i = 0; i < COUNT_OF(schemas); i++) {
        if (!same_text(schemas[i].name, call->arguments.items[0]))
            continue;
        OWNED(json) json_t *schema = schema_describe(schemas[i].shape, schemas[i].title);
        if (schemas[i].shape == &manifest_shape)
            allow_placeholders(schema);
        json_dumpf(schema, stdout, JSON_INDENT(2));
        return sink_to_stdout(NULL, "\n", 1, err);
    }
    return error_invalid(err, "there is no schema \"%s\"; choose from manifest, policy, config",
                         call->arguments.items[0]);
}

const struct command command_schema = {
    .name = "schema",
    .group = GROUP_PREPARE,
    .arguments = "manifest|policy|config",
    .summary = "Print a JSON Schema, for editors and for models that write these files",
    .least_arguments = 1,
    .most_arguments = 1,
    .homeless = true,
    .run = run,
};
