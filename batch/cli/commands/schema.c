#include "batch/command/command.h"
#include "batch/output/manifest_schema.h"

static bool run(struct invocation *call, struct error *err)
{
    static const struct {
        const char *name;
        const char *title;
        const struct shape *shape;
    } schemas[] = {
        {"manifest", NULL, NULL},
        {"policy", "A sandbatch policy", &policy_shape},
        {"config", "sandbatch's config.yaml", &config_shape},
    };
    for (size_t i = 0; i < COUNT_OF(schemas); i++) {
        if (!same_text(schemas[i].name, call->arguments.items[0]))
            continue;
        OWNED(json)
        json_t *schema = schemas[i].shape ? schema_describe(schemas[i].shape, schemas[i].title) : manifest_schema();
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
    .summary = "describe every key of a manifest, a policy or config.yaml, as a JSON Schema",
    .least_arguments = 1,
    .most_arguments = 1,
    .homeless = true,
    .run = run,
};
