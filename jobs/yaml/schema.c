#include "jobs/yaml/schema.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "jobs/base/text.h"
#include "jobs/base/units.h"

const struct shape shape_text = {.kind = SHAPE_TEXT};
const struct shape shape_word = {.kind = SHAPE_TEXT, .least = 1};
const struct shape shape_words = {.kind = SHAPE_LIST, .item = &shape_word};
const struct shape shape_boolean = {.kind = SHAPE_BOOLEAN};
const struct shape shape_size = {.kind = SHAPE_SIZE};
const struct shape shape_duration = {.kind = SHAPE_DURATION, .least = 1};
const struct shape shape_count = {.kind = SHAPE_INTEGER, .least = 1, .most = INT32_MAX};
const struct shape shape_command = {
    .kind = SHAPE_EITHER,
    .forms = {[NODE_SCALAR] = &shape_word, [NODE_LIST] = SHAPE(.kind = SHAPE_LIST, .least = 1, .item = &shape_text)},
};

void command_from_json(const json_t *command, struct strings *argv)
{
    if (json_is_string(command))
        strings_add_all(argv, "sh", "-c", json_string_value(command));
    else
        json_to_strings(command, argv);
}

int choice_index(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (same_text(names[i], name))
            return i;
    return 0;
}

const struct field *schema_field(const struct shape *record, const char *name)
{
    for (const struct field *field = record->fields; field && field->name; field++)
        if (same_text(field->name, name))
            return field;
    return NULL;
}

char *schema_hint(const char *word, const struct strings *known)
{
    enum { LISTED_MAX = 40 };
    struct suggestion suggestion = {.word = word};
    for (size_t i = 0; i < known->count; i++)
        suggestion_offer(&suggestion, known->items[i]);
    if (suggestion.best)
        return xasprintf("; did you mean \"%s\"?", suggestion.best);
    if (!known->count || known->count > LISTED_MAX)
        return xstrdup("");
    OWNED_MEMORY char *list = strings_join(known, ", ");
    return xasprintf("; choose from %s", list);
}

char *schema_number_text(const struct shape *shape, int64_t number)
{
    int64_t read_back;
    if (shape->kind == SHAPE_DURATION)
        return xstrdup(duration_text(number).text);
    if (shape->kind == SHAPE_CPUS)
        return xasprintf("%g", (double)number / 1000);
    if (shape->kind == SHAPE_SIZE && size_parse(size_text(number).text, &read_back, IGNORED_ERROR) &&
        read_back == number)
        return xstrdup(size_text(number).text);
    return xasprintf("%" PRId64, number);
}

static bool parse_number(enum shape_kind kind, const char *text, int64_t *out, struct error *err)
{
    if (kind == SHAPE_SIZE)
        return size_parse(text, out, err);
    if (kind == SHAPE_DURATION)
        return duration_parse(text, out, err);
    if (kind == SHAPE_CPUS)
        return cpus_parse(text, out, err);
    return integer_parse(text, INT64_MIN, INT64_MAX, out, err);
}

static bool read_number(const struct shape *shape, const char *text, json_t **out, struct error *err)
{
    int64_t number = 0;
    if (!parse_number(shape->kind, text, &number, err) || (shape->check && !shape->check(text, err)))
        return false;
    bool small = number < shape->least;
    if (small || (shape->most && number > shape->most)) {
        OWNED_MEMORY char *bound = schema_number_text(shape, small ? shape->least : shape->most);
        bool unitless = small && shape->kind == SHAPE_SIZE && !text[strspn(text, "0123456789.")];
        return error_invalid(err, "%s is too %s; the %s is %s%s", text, small ? "small" : "large",
                             small ? "least" : "most", bound, unitless ? " (a number with no unit is bytes)" : "");
    }
    *out = json_integer(number);
    return true;
}

static bool read_boolean(const char *text, const char *other_word, json_t **out, struct error *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *out = json_boolean(i % 2);
            return true;
        }
    }
    if (!other_word)
        return error_invalid(err, "\"%.100s\" is neither true nor false", text);
    if (!same_text(text, other_word))
        return error_invalid(err, "\"%.100s\" is not true, false or %s", text, other_word);
    *out = json_string(text);
    return true;
}

static bool check_choice(const struct shape *shape, const char *text, struct error *err)
{
    OWNED(strings) struct strings known = {0};
    strings_extend(&known, shape->choices);
    if (strings_contain(&known, text))
        return true;
    OWNED_MEMORY char *hint = schema_hint(text, &known);
    return error_invalid(err, "unknown value \"%.100s\"%s", text, hint);
}

static bool read_scalar(const struct shape *shape, const struct node *node, json_t **out, struct error *err)
{
    if (!shape->any_bytes && strlen(node->text) != node->size)
        return error_invalid(err, "a NUL character is not allowed here");
    if (shape->kind == SHAPE_BOOLEAN)
        return read_boolean(node->text, shape->choices ? shape->choices[0] : NULL, out, err);
    if (shape->kind != SHAPE_TEXT && shape->kind != SHAPE_CHOICE)
        return read_number(shape, node->text, out, err);
    if (shape->least && !node->size)
        return error_invalid(err, "the value is empty");
    if ((shape->choices && !check_choice(shape, node->text, err)) || (shape->check && !shape->check(node->text, err)))
        return false;
    *out = json_stringn_nocheck(node->text, node->size);
    return true;
}

static bool wrong_kind(const struct shape *shape, const struct node *node, const char *what, struct error *err)
{
    static const char *const kinds[] = {"a single value", "a list", "a mapping of keys to values"};
    OWNED(strings) struct strings wanted = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (shape->forms[i])
            strings_add(&wanted, kinds[i]);
    if (!wanted.count)
        strings_add(&wanted, kinds[shape->kind == SHAPE_MAP || shape->kind == SHAPE_RECORD ? NODE_MAP : NODE_SCALAR]);
    OWNED_MEMORY char *expected = strings_join(&wanted, " or ");
    const char *remedy = "";
    if (shape->remedy && (node->kind == NODE_LIST || shape->forms[NODE_LIST]))
        remedy = shape->remedy;
    else if (node->kind != NODE_SCALAR && shape->kind == SHAPE_TEXT)
        remedy = "; put quotes around text that holds \": \" or starts with [ or {";
    else if (node->kind == NODE_SCALAR && strpbrk(node->text, ":="))
        remedy = "; write key: value, with a space after the colon";
    else if (node->kind == NODE_LIST && shape->kind == SHAPE_MAP)
        remedy = "; write {NAME: value}";
    return node_error(node, err, "%s must be %s, not %s%s", what, expected, kinds[node->kind], remedy);
}

static bool read_value(const struct shape *shape, const struct node *node, const char *what, json_t **out,
                       struct error *err);

static bool read_list(const struct shape *shape, const struct node *node, const char *what, json_t **out,
                      struct error *err)
{
    size_t count = node->kind == NODE_LIST ? node->count : 1;
    if (shape->least && !count)
        return node_error(node, err, "%s: the list is empty", what);
    OWNED(json) json_t *list = json_array();
    OWNED_MEMORY char *item_name = xasprintf("an item of %s", what);
    for (size_t i = 0; i < count; i++) {
        const struct node *item = node_at_index(node, i);
        json_t *value = NULL;
        if (!read_value(shape->item, item, item->kind == NODE_SCALAR ? what : item_name, &value, err))
            return false;
        json_array_append_new(list, value);
    }
    *out = TAKE(list);
    return true;
}

static bool read_assignments(const struct shape *shape, const struct node *node, const char *what, json_t **out,
                             struct error *err)
{
    OWNED(json) json_t *map = json_object();
    for (size_t i = 0; i < (node->kind == NODE_LIST ? node->count : 1); i++) {
        const struct node *item = node_at_index(node, i);
        if (item->kind != NODE_SCALAR || strlen(item->text) != item->size)
            return node_error(item, err, "an item of %s must be NAME=value; or write {NAME: value}, with no list",
                              what);
        OWNED_MEMORY char *name = xstrndup(item->text, strcspn(item->text, "="));
        const char *rest = item->text + strlen(name);
        if (!shape->check(name, err))
            return node_error(item, err, "%s: %s", what, err->message);
        if (json_object_get(map, name))
            return node_error(item, err, "%s: \"%.100s\" is given twice; remove one", what, name);
        json_object_set_new_nocheck(map, name, *rest ? json_string_nocheck(rest + 1) : json_null());
    }
    *out = TAKE(map);
    return true;
}

static const char *comma_remedy(const struct node *key)
{
    return !key->lacks_colon        ? ""
           : strchr(key->text, ':') ? "; write key: value, with a space after the colon"
                                    : "; inside { }, put quotes around a value that holds a comma";
}

static bool read_map(const struct shape *shape, const struct node *node, const char *what, json_t **out,
                     struct error *err)
{
    OWNED(json) json_t *map = json_object();
    for (size_t i = 0; i < node->count; i += 2) {
        const struct node *key = node->items[i];
        if (!key->size)
            return node_error(key, err, "%s: a name is empty", what);
        if (shape->check && !shape->check(key->text, err))
            return node_error(key, err, "%s: %s%s", what, err->message, comma_remedy(key));
        OWNED_MEMORY char *name = xasprintf("%s.%.100s", what, key->text);
        json_t *value = NULL;
        if (shape->assigns && node_is_null(node->items[i + 1]) && node->items[i + 1]->size)
            value = json_null();
        else if (!read_value(shape->item, node->items[i + 1], name, &value, err))
            return false;
        json_object_set_new_nocheck(map, key->text, value);
    }
    *out = TAKE(map);
    return true;
}

static bool unknown_key(const struct shape *shape, const struct node *key, struct error *err)
{
    if (key->lacks_colon)
        return node_error(key, err, "unknown key \"%.100s\"%s", key->text, comma_remedy(key));
    OWNED(strings) struct strings known = {0};
    for (const struct field *field = shape->fields; field->name; field++) {
        if (schema_field(field->shape, key->text))
            return node_error(key, err, "unknown key \"%s\" here; it belongs under \"%s\"", key->text, field->name);
        strings_add(&known, field->name);
    }
    OWNED_MEMORY char *hint = schema_hint(key->text, &known);
    if (starts_with(key->text, "//"))
        return node_error(key, err, "a comment starts with #, not //");
    if (starts_with(key->text, "\xc2\xa0"))
        return node_error(key, err, "the line is indented with no-break spaces; retype them as plain spaces");
    return node_error(key, err, "unknown key \"%.100s\"%s", key->text, hint);
}

static bool read_field(const struct field *field, const struct node *node, json_t *record, struct error *err)
{
    json_t *value = NULL;
    if (!read_value(field->shape, node, field->name, &value, err))
        return false;
    json_object_set_new_nocheck(record, field->name, value);
    return true;
}

static bool read_record(const struct shape *shape, const struct node *node, const char *what, json_t **out,
                        struct error *err)
{
    OWNED(json) json_t *record = json_object();
    if (node->kind == NODE_SCALAR && !read_field(schema_field(shape, shape->shorthand), node, record, err))
        return false;
    for (size_t i = 0; i < node->count; i += 2) {
        const struct node *key = node->items[i], *value = node->items[i + 1];
        const struct field *field = schema_field(shape, key->text);
        if (!field && !starts_with(key->text, "x-"))
            return unknown_key(shape, key, err);
        if (field && !node_is_null(value) && !read_field(field, value, record, err))
            return false;
    }
    for (const struct field *field = shape->fields; field->name; field++)
        if (field->required && !json_object_get(record, field->name))
            return node_error(node, err, "%s needs the key \"%s\"", what, field->name);
    *out = TAKE(record);
    return true;
}

static bool read_value(const struct shape *shape, const struct node *node, const char *what, json_t **out,
                       struct error *err)
{
    switch (shape->kind) {
    case SHAPE_EITHER:
        if (shape->forms[node->kind])
            return read_value(shape->forms[node->kind], node, what, out, err);
        break;
    case SHAPE_LIST:
        return read_list(shape, node, what, out, err);
    case SHAPE_MAP:
        if (node->kind == NODE_MAP)
            return read_map(shape, node, what, out, err);
        if (shape->assigns && (node->kind == NODE_LIST || strchr(node->text, '=')))
            return read_assignments(shape, node, what, out, err);
        break;
    case SHAPE_RECORD:
        if (node->kind == NODE_MAP || (node->kind == NODE_SCALAR && shape->shorthand))
            return read_record(shape, node, what, out, err);
        break;
    default:
        if (node->kind == NODE_SCALAR)
            return read_scalar(shape, node, out, err) || node_error(node, err, "%s: %s", what, err->message);
    }
    return wrong_kind(shape, node, what, err);
}

json_t *schema_read(const struct shape *shape, const struct node *node, const char *what, struct error *err)
{
    json_t *value = NULL;
    if (!read_value(shape, node, what, &value, err))
        return NULL;
    return value;
}

json_t *schema_read_built_in(const struct shape *shape, const char *text)
{
    struct error err;
    OWNED(documents) struct documents *file = documents_parse("built-in", text, strlen(text), &err);
    json_t *value = file ? schema_read(shape, file->roots[0], "the table", &err) : NULL;
    if (!value)
        abort();
    return value;
}
