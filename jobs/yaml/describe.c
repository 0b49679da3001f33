/* The schema tables read the other way: as JSON Schema, and to show values as people write them. */
#include "jobs/yaml/schema.h"

static json_t *present_number(const struct shape *shape, int64_t number)
{
    if (shape->kind == SHAPE_CPUS)
        return number % 1000 ? json_real((double)number / 1000) : json_integer(number / 1000);
    OWNED_MEMORY char *text = schema_number_text(shape, number);
    return json_string(text);
}

json_t *schema_present(const struct shape *shape, const json_t *value)
{
    if (shape && shape->kind == SHAPE_EITHER)
        shape = shape->forms[json_is_object(value) ? NODE_MAP : json_is_array(value) ? NODE_LIST : NODE_SCALAR];
    if (shape && (shape->kind == SHAPE_SIZE || shape->kind == SHAPE_DURATION || shape->kind == SHAPE_CPUS))
        return present_number(shape, json_integer_value(value));
    if (!shape || !json_is_object(value))
        return json_deep_copy(value);

    json_t *shown = json_object(), *member;
    const char *key;
    json_object_foreach ((json_t *)value, key, member) {
        const struct field *field = schema_field(shape, key);
        json_object_set_new(shown, key, schema_present(field ? field->shape : shape->item, member));
    }
    return shown;
}

static json_t *describe(const struct shape *shape);

static json_t *any_of(json_t *first, json_t *second)
{
    return json_pack("{s:[oo]}", "anyOf", first, second);
}

static json_t *describe_record(const struct shape *shape)
{
    json_t *properties = json_object(), *required = json_array();
    for (const struct field *field = shape->fields; field->name; field++) {
        json_t *property = json_pack("{s:s}", "description", field->help);
        json_object_update_new(property, describe(field->shape));
        json_object_set_new(properties, field->name, property);
        if (field->required)
            json_array_append_new(required, json_string(field->name));
    }
    json_t *record = json_pack("{s:s, s:o, s:o, s:{s:{}}, s:b}", "type", "object", "properties", properties, "required",
                               required, "patternProperties", "^x-", "additionalProperties", false);
    if (!json_array_size(required))
        json_object_del(record, "required");
    return shape->shorthand ? any_of(describe(schema_field(shape, shape->shorthand)->shape), record) : record;
}

static json_t *describe_array(const struct shape *shape)
{
    return json_pack("{s:s, s:o, s:I}", "type", "array", "items", describe(shape->item), "minItems",
                     (json_int_t)shape->least);
}

static json_t *describe_forms(const struct shape *shape)
{
    json_t *forms = json_array();
    for (size_t i = 0; i < COUNT_OF(shape->forms); i++)
        if (shape->forms[i])
            json_array_append_new(forms, i == NODE_LIST ? describe_array(shape->forms[i]) : describe(shape->forms[i]));
    return json_pack("{s:o}", "anyOf", forms);
}

static json_t *describe_choice(const struct shape *shape)
{
    OWNED(strings) struct strings choices = {0};
    strings_extend(&choices, shape->choices);
    if (shape->suggest)
        shape->suggest(&choices);
    return json_pack("{s:o}", "enum", json_from_strings(&choices));
}

static json_t *describe_quantity(const char *pattern)
{
    return any_of(json_pack("{s:s, s:i}", "type", "number", "minimum", 0),
                  json_pack("{s:s, s:s}", "type", "string", "pattern", pattern));
}

static json_t *describe(const struct shape *shape)
{
    switch (shape->kind) {
    case SHAPE_TEXT: /* an editor reads `PORT: 8080` as a number, and we take it as typed */
        return shape->suggest ? any_of(describe_choice(shape), describe(&shape_text))
                              : json_pack("{s:[sss]}", "type", "string", "number", "boolean");
    case SHAPE_CHOICE:
        return describe_choice(shape);
    case SHAPE_BOOLEAN:
        if (shape->choices)
            return any_of(json_pack("{s:s}", "type", "boolean"), describe_choice(shape));
        return json_pack("{s:s}", "type", "boolean");
    case SHAPE_INTEGER:
        return json_pack("{s:s, s:I, s:I}", "type", "integer", "minimum", (json_int_t)shape->least, "maximum",
                         (json_int_t)(shape->most ? shape->most : INT64_C(1) << 53));
    case SHAPE_SIZE:
        return describe_quantity("^[0-9.]+ *([kKmMgGtT][iI]?)?[bB]?$");
    case SHAPE_DURATION:
        return describe_quantity("^([0-9.]+|([0-9.]+ *[a-zA-Z]+ *)+)$");
    case SHAPE_CPUS:
        return describe_quantity("^[0-9.]+m?$");
    case SHAPE_LIST:
        return any_of(describe_array(shape), describe(shape->item));
    case SHAPE_MAP:
        if (shape->assigns)
            return json_pack("{s:[sss], s:{s:s}, s:{s:[ssss]}, s:s}", "type", "object", "array", "string", "items",
                             "type", "string", "additionalProperties", "type", "string", "number", "boolean", "null",
                             "pattern", "=");
        return json_pack("{s:s, s:o}", "type", "object", "additionalProperties", describe(shape->item));
    case SHAPE_RECORD:
        return describe_record(shape);
    default:
        return describe_forms(shape);
    }
}

json_t *schema_describe(const struct shape *shape, const char *title)
{
    json_t *schema = json_pack("{s:s, s:s}", "$schema", "http://json-schema.org/draft-07/schema#", "title", title);
    json_object_update_new(schema, describe(shape));
    return schema;
}
