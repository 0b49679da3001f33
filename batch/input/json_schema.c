#include "batch/input/json_schema.h"

#include <math.h>
#include <string.h>

#include "jobs/yaml/schema.h"

enum { SCHEMA_DEPTH_MAX = 10 };

static bool is_whole(const json_t *value)
{
    return json_is_number(value) && floor(json_number_value(value)) == json_number_value(value);
}

static const char *type_of(const json_t *value)
{
    static const char *const names[] = {
        [JSON_OBJECT] = "object", [JSON_ARRAY] = "array",  [JSON_STRING] = "string", [JSON_INTEGER] = "integer",
        [JSON_REAL] = "number",   [JSON_TRUE] = "boolean", [JSON_FALSE] = "boolean", [JSON_NULL] = "null"};
    return is_whole(value) ? "integer" : names[json_typeof(value)];
}

/* Where the schema has one item or an array of them. */
static const json_t *one_or_many(const json_t *value, size_t index)
{
    return json_is_array(value) ? json_array_get(value, index) : index ? NULL : value;
}

static char *member_place(const char *place, const char *key)
{
    return xasprintf("%s%s%.60s", place, *place ? "." : "", key);
}

static bool refuse(const char *place, const char *what, const json_t *wanted, struct error *err)
{
    OWNED_MEMORY char *text = json_dumps(wanted, JSON_ENCODE_ANY);
    return error_invalid(err, "%s: must %s %.300s", *place ? place : "arguments", what, text);
}

static bool check_type(const json_t *types, const json_t *value, const char *place, struct error *err)
{
    OWNED(buffer) struct buffer names = {0};
    for (size_t i = 0; one_or_many(types, i); i++) {
        const char *name = json_string_value(one_or_many(types, i));
        if (same_text(name, type_of(value)) || (same_text(name, "number") && json_is_number(value)))
            return true;
        buffer_printf(&names, "%s%s", i ? " or " : "", name);
    }
    return !types || error_invalid(err, "%s: must be of type %s, not %s", place, buffer_text(&names), type_of(value));
}

static bool same_value(const json_t *a, const json_t *b)
{
    return json_is_number(a) && json_is_number(b) ? json_number_value(a) == json_number_value(b) : json_equal(a, b);
}

static bool check_choices(const json_t *schema, const json_t *value, const char *place, struct error *err)
{
    const json_t *only = json_object_get(schema, "const"), *choices = json_object_get(schema, "enum");
    if (only && !same_value(only, value))
        return refuse(place, "be", only, err);
    for (size_t i = 0; i < json_array_size(choices); i++)
        if (same_value(json_array_get(choices, i), value))
            return true;
    return !choices || refuse(place, "be one of", choices, err);
}

static double magnitude(const json_t *value)
{
    size_t characters = 0;
    for (size_t i = 0; i < json_string_length(value); i++)
        characters += (json_string_value(value)[i] & 0xc0) != 0x80;
    return json_is_number(value) ? json_number_value(value) : (double)(characters + json_array_size(value));
}

static const struct bound {
    const char *keyword;
    json_type applies_to; /* JSON_REAL for any number */
    int side;             /* 1 for an upper bound, -1 for a lower one */
    bool exclusive;
    const char *words;
} bounds[] = {
    {"minimum", JSON_REAL, -1, false, "be at least"},
    {"maximum", JSON_REAL, 1, false, "be at most"},
    {"exclusiveMinimum", JSON_REAL, -1, true, "be above"},
    {"exclusiveMaximum", JSON_REAL, 1, true, "be below"},
    {"minLength", JSON_STRING, -1, false, "have a length of at least"},
    {"maxLength", JSON_STRING, 1, false, "have a length of at most"},
    {"minItems", JSON_ARRAY, -1, false, "have a length of at least"},
    {"maxItems", JSON_ARRAY, 1, false, "have a length of at most"},
};

static bool check_bounds(const json_t *schema, const json_t *value, const char *place, struct error *err)
{
    for (const struct bound *bound = bounds; bound < bounds + COUNT_OF(bounds); bound++) {
        const json_t *limit = json_object_get(schema, bound->keyword);
        if (!limit || bound->applies_to != (json_is_number(value) ? JSON_REAL : json_typeof(value)))
            continue;
        double beyond = bound->side * (magnitude(value) - json_number_value(limit));
        if (beyond > 0 || (beyond == 0 && bound->exclusive))
            return refuse(place, bound->words, limit, err);
    }
    return true;
}

static bool unknown_member(json_t *properties, const char *key, const char *place, struct error *err)
{
    OWNED(strings) struct strings known = {0};
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        strings_add(&known, json_object_iter_key(at));
    OWNED_MEMORY char *hint = schema_hint(key, &known);
    return error_invalid(err, "%s: there is no such argument%s", place, hint);
}

static bool check_members(const json_t *schema, const json_t *object, const char *place, struct error *err)
{
    json_t *properties = json_object_get(schema, "properties"), *member;
    const json_t *others = json_object_get(schema, "additionalProperties");
    const char *key;
    json_object_foreach ((json_t *)object, key, member) {
        OWNED_MEMORY char *inner = member_place(place, key);
        const json_t *own = json_object_get(properties, key);
        if (!own && json_is_false(others))
            return unknown_member(properties, key, inner, err);
        if (!json_schema_check(own ? own : others, member, inner, err))
            return false;
    }
    const json_t *required = json_object_get(schema, "required");
    for (size_t i = 0; i < json_array_size(required); i++) {
        key = json_string_value(json_array_get(required, i));
        OWNED_MEMORY char *inner = member_place(place, key);
        if (!json_object_get(object, key))
            return error_invalid(err, "%s: is required", inner);
    }
    return true;
}

static bool check_items(const json_t *items, const json_t *array, const char *place, struct error *err)
{
    for (size_t i = 0; items && i < json_array_size(array); i++) {
        OWNED_MEMORY char *inner = xasprintf("%s[%zu]", place, i);
        if (!json_schema_check(items, json_array_get(array, i), inner, err))
            return false;
    }
    return true;
}

static bool check_alternatives(const json_t *alternatives, const json_t *value, const char *place, struct error *err)
{
    for (size_t i = 0; i < json_array_size(alternatives); i++)
        if (json_schema_check(json_array_get(alternatives, i), value, place, err))
            return true;
    return !alternatives || refuse(place, "match one of", alternatives, err);
}

bool json_schema_check(const json_t *schema, const json_t *value, const char *place, struct error *err)
{
    return !json_is_object(schema) ||
           (check_type(json_object_get(schema, "type"), value, place, err) &&
            check_choices(schema, value, place, err) && check_bounds(schema, value, place, err) &&
            (!json_is_object(value) || check_members(schema, value, place, err)) &&
            check_items(json_object_get(schema, "items"), value, place, err) &&
            check_alternatives(json_object_get(schema, "anyOf"), value, place, err));
}

/* Vetting. */

static bool are_distinct_strings(const json_t *list)
{
    OWNED(strings) struct strings seen = {0};
    for (size_t i = 0; one_or_many(list, i); i++) {
        const char *text = json_string_value(one_or_many(list, i));
        if (!text || strings_contain(&seen, text))
            return false;
        strings_add(&seen, text);
    }
    return true;
}

static bool are_types(const json_t *value)
{
    static const char *const names[] = {"object", "array", "string", "integer", "number", "boolean", "null", NULL};
    if (!one_or_many(value, 0) || !are_distinct_strings(value))
        return false;
    for (size_t i = 0; one_or_many(value, i); i++)
        if (!text_among(json_string_value(one_or_many(value, i)), names))
            return false;
    return true;
}

/* Whether a keyword that holds no schema has a value of the right kind. */
static bool vet_plain(const char *keyword, const json_t *value, bool *known)
{
    *known = true;
    for (const struct bound *bound = bounds; bound < bounds + COUNT_OF(bounds); bound++)
        if (same_text(keyword, bound->keyword))
            return bound->applies_to == JSON_REAL ? json_is_number(value)
                                                  : is_whole(value) && json_number_value(value) >= 0;
    if (same_text(keyword, "type"))
        return are_types(value);
    if (same_text(keyword, "required"))
        return json_is_array(value) && are_distinct_strings(value);
    if (same_text(keyword, "enum") || same_text(keyword, "examples"))
        return json_array_size(value) > 0;
    if (TEXT_IS_ONE_OF(keyword, "title", "description", "format"))
        return json_is_string(value);
    if (same_text(keyword, "$schema"))
        return same_text(json_string_value(value), "https://json-schema.org/draft/2020-12/schema") ||
               same_text(json_string_value(value), "http://json-schema.org/draft-07/schema#");
    return *known = same_text(keyword, "const") || same_text(keyword, "default");
}

static bool vet(const json_t *schema, const char *place, int depth, struct error *err);

static bool vet_keyword(const char *keyword, json_t *value, const char *place, int depth, struct error *err)
{
    if (same_text(keyword, "items") || same_text(keyword, "additionalProperties"))
        return (json_is_boolean(value) && !same_text(keyword, "items")) || vet(value, place, depth, err);
    const char *key;
    size_t index;
    json_t *inner;
    if (same_text(keyword, "properties")) {
        json_object_foreach (value, key, inner) {
            OWNED_MEMORY char *below = member_place(place, key);
            if (!vet(inner, below, depth, err))
                return false;
        }
        return json_is_object(value) || error_invalid(err, "%s: must be an object of schemas", place);
    }
    if (same_text(keyword, "anyOf")) {
        json_array_foreach (value, index, inner) {
            if (!vet(inner, place, depth, err))
                return false;
        }
        return json_array_size(value) || error_invalid(err, "%s: must be an array of schemas", place);
    }
    bool known;
    return vet_plain(keyword, value, &known) ||
           error_invalid(err, "%s: %s", place,
                         known ? "this is not a value that the keyword takes"
                               : "this keyword is not supported; leave it out, and check that in the code");
}

static bool vet(const json_t *schema, const char *place, int depth, struct error *err)
{
    if (!json_is_object(schema))
        return error_invalid(err, "%s: a schema is an object, such as {\"type\": \"string\"}", place);
    if (depth >= SCHEMA_DEPTH_MAX)
        return error_invalid(err, "%s: nested deeper than the limit of %d schemas", place, SCHEMA_DEPTH_MAX);
    const char *keyword;
    json_t *value;
    json_object_foreach ((json_t *)schema, keyword, value) {
        OWNED_MEMORY char *inner = member_place(place, keyword);
        if (!vet_keyword(keyword, value, inner, depth + 1, err))
            return false;
    }
    return true;
}

bool json_schema_vet(const json_t *schema, const char *place, struct error *err)
{
    return vet(schema, place, 0, err);
}

static bool arrays_have_items(const json_t *schema, const char *place, struct error *err)
{
    for (size_t i = 0; one_or_many(json_object_get(schema, "type"), i); i++)
        if (same_text(json_string_value(one_or_many(json_object_get(schema, "type"), i)), "array") &&
            !json_object_get(schema, "items"))
            return error_invalid(
                err, "%s: clients reject an array without \"items\"; add it, as in \"items\": {\"type\": \"string\"}",
                place);
    const char *key;
    json_t *inner;
    json_object_foreach (json_object_get(schema, "properties"), key, inner) {
        OWNED_MEMORY char *below = member_place(place, key);
        if (!arrays_have_items(inner, below, err))
            return false;
    }
    for (const char *const *keyword = (const char *const[]){"items", "additionalProperties", "anyOf", NULL}; *keyword;
         keyword++)
        for (size_t i = 0; one_or_many(json_object_get(schema, *keyword), i); i++)
            if (!arrays_have_items(one_or_many(json_object_get(schema, *keyword), i), place, err))
                return false;
    return true;
}

bool json_schema_suits_clients(const json_t *schema, const char *place, struct error *err)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    for (const char *const *keyword = (const char *const[]){"anyOf", "enum", "const", NULL}; *keyword; keyword++)
        if (json_object_get(schema, *keyword))
            return error_invalid(
                err, "%s: clients reject \"%s\" at the top; move it into a property, or check that in the code", place,
                *keyword);
    json_t *properties = json_object_get(schema, "properties");
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at)) {
        const char *name = json_object_iter_key(at);
        if (!*name || strlen(name) > 64 || name[strspn(name, letters)])
            return error_invalid(err, "%s: clients reject the name \"%.80s\"; use 1 to 64 letters, digits, _, . and -",
                                 place, name);
    }
    return arrays_have_items(schema, place, err);
}
