#include "jobs/guardrails/rules.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <yaml.h>

const char *const category_names[CATEGORY_COUNT] = {"secrets", "pii", "injection"};

const pcre2_code *rule_code(struct rule *rule, enum engine engine, struct error *err)
{
    pcre2_code *code = atomic_load(&rule->codes[engine]);
    if (code)
        return code;

    int problem;
    size_t offset;
    uint32_t options = PCRE2_MULTILINE | PCRE2_NEVER_UTF | (rule->has_starts ? PCRE2_ANCHORED : 0);
    code = pcre2_compile((PCRE2_SPTR)rule->pattern, PCRE2_ZERO_TERMINATED, options, &problem, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR message[200];
        pcre2_get_error_message(problem, message, sizeof(message));
        error_invalid(err, "bad pattern: %s, at its character %zu", (const char *)message, offset + 1);
        return NULL;
    }
    /* Where the host forbids JIT this fails, and matching falls back to the interpreter by itself. */
    if (engine == ENGINE_JIT)
        pcre2_jit_compile(code, PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);

    pcre2_code *earlier = NULL;
    if (atomic_compare_exchange_strong(&rule->codes[engine], &earlier, code))
        return code;
    pcre2_code_free(code);
    return earlier;
}

struct reader {
    const char *name;
    yaml_document_t document;
    struct rule_file *file;
    bool compile;
};

static bool place_error(const struct reader *reader, yaml_mark_t mark, struct error *err)
{
    return error_wrap(err, "%s:%zu:%zu", reader->name, mark.line + 1, mark.column + 1);
}

#define refuse(reader, node, err, ...) (error_invalid(err, __VA_ARGS__), place_error(reader, (node)->start_mark, err))

static yaml_node_t *node_at(struct reader *reader, int index)
{
    return yaml_document_get_node(&reader->document, index);
}

/* "" unless the node is a scalar. */
static const char *text_of(const yaml_node_t *node)
{
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

/* Sorts a mapping's values into `values`, in the order of `keys`. */
static bool read_mapping(struct reader *reader, const yaml_node_t *node, const struct strings *keys,
                         const yaml_node_t **values, struct error *err)
{
    OWNED_MEMORY char *known = strings_join(keys, ", ");
    if (node->type != YAML_MAPPING_NODE)
        return refuse(reader, node, err, "expected a mapping with the keys: %s", known);
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = node_at(reader, pair->key);
        size_t i = 0;
        while (i < keys->count && !same_text(keys->items[i], text_of(key)))
            i++;
        if (i == keys->count)
            return refuse(reader, key, err, "unknown key \"%s\"; the keys here are: %s", text_of(key), known);
        if (values[i])
            return refuse(reader, key, err, "the key \"%s\" is given twice", text_of(key));
        values[i] = node_at(reader, pair->value);
    }
    return true;
}

static bool read_name(struct reader *reader, const yaml_node_t *node, struct rule *rule, struct error *err)
{
    /* It is written into JSON strings as it is. */
    const char *name = text_of(node);
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    if (size == 0 || size > 64 || name[size])
        return refuse(reader, node, err, "a rule's name is 1 to 64 letters, digits, \"_\" and \"-\"");
    rule->name = xstrdup(name);
    return true;
}

static bool read_category(struct reader *reader, const yaml_node_t *node, struct rule *rule, struct error *err)
{
    for (rule->category = 0; rule->category < CATEGORY_COUNT; rule->category++)
        if (same_text(text_of(node), category_names[rule->category]))
            return true;
    return refuse(reader, node, err, "the category must be secrets, pii or injection");
}

static bool read_starts(struct reader *reader, const yaml_node_t *node, struct rule *rule, struct error *err)
{
    struct rule_file *file = reader->file;
    if (node->type != YAML_SEQUENCE_NODE)
        return refuse(reader, node, err, "starts must be a list, such as [acme_]");
    for (yaml_node_item_t *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++) {
        const char *text = text_of(node_at(reader, *item));
        if (strlen(text) < START_KEY_BYTES)
            return refuse(reader, node, err, "each of starts needs at least %d characters", START_KEY_BYTES);
        if (file->start_count == UINT16_MAX)
            return refuse(reader, node, err, "a file may hold %d starts; split it", UINT16_MAX);
        uint16_t *head = &file->start_by_key[start_key(text)];
        *APPEND(file->starts, file->start_count) =
            (struct start){xstrdup(text), strlen(text), (size_t)(rule - file->rules), *head};
        *head = (uint16_t)file->start_count;
        rule->has_starts = true;
    }
    return true;
}

static bool read_needs(struct reader *reader, const yaml_node_t *node, struct rule *rule, struct error *err)
{
    rule->needs = xstrdup(text_of(node));
    return *rule->needs || refuse(reader, node, err, "needs must be some text that every match holds");
}

static bool read_check(struct reader *reader, const yaml_node_t *node, struct rule *rule, struct error *err)
{
    rule->check = check_named(text_of(node));
    return rule->check || refuse(reader, node, err, "the check must be " CHECK_NAMES);
}

static bool read_pattern(struct reader *reader, const yaml_node_t *node, struct rule *rule, struct error *err)
{
    rule->pattern = xstrdup(text_of(node));
    if (!*rule->pattern)
        return refuse(reader, node, err, "the pattern must be text; quote one that starts with [ or {");
    if (!reader->compile)
        return true;
    const pcre2_code *code = rule_code(rule, ENGINE_INTERPRETER, err);
    if (!code)
        return place_error(reader, node->start_mark, err);
    uint32_t lookbehind = 0;
    pcre2_pattern_info(code, PCRE2_INFO_MAXLOOKBEHIND, &lookbehind);
    if (lookbehind >= MAX_LOOKBEHIND_BYTES)
        return refuse(reader, node, err, "a pattern must look behind by less than %d bytes", MAX_LOOKBEHIND_BYTES);
    return true;
}

/* The pattern comes last, because `starts` decides how it is compiled. */
static const struct {
    const char *name;
    bool required;
    bool (*read)(struct reader *reader, const yaml_node_t *node, struct rule *rule, struct error *err);
} rule_keys[] = {
    {"name", true, read_name},    {"category", true, read_category}, {"starts", false, read_starts},
    {"needs", false, read_needs}, {"check", false, read_check},      {"pattern", true, read_pattern},
};

static bool read_rule(struct reader *reader, const yaml_node_t *node, struct error *err)
{
    OWNED(strings) struct strings keys = {0};
    for (size_t i = 0; i < COUNT_OF(rule_keys); i++)
        strings_add(&keys, rule_keys[i].name);
    const yaml_node_t *values[COUNT_OF(rule_keys)] = {0};
    if (!read_mapping(reader, node, &keys, values, err))
        return false;

    struct rule *rule = APPEND(reader->file->rules, reader->file->rule_count);
    for (size_t i = 0; i < COUNT_OF(rule_keys); i++) {
        if (!values[i] && rule_keys[i].required)
            return refuse(reader, node, err, "a rule needs a %s", rule_keys[i].name);
        if (values[i] && !rule_keys[i].read(reader, values[i], rule, err))
            return false;
    }
    return true;
}

static bool read_rules(struct reader *reader, struct error *err)
{
    OWNED(strings) struct strings keys = {0};
    strings_add(&keys, "rules");
    const yaml_node_t *root = yaml_document_get_root_node(&reader->document), *list = NULL;
    if (root && !read_mapping(reader, root, &keys, &list, err))
        return false;
    if (!list || list->type != YAML_SEQUENCE_NODE)
        return error_invalid(err, "%s:1:1: a rule file holds a list called \"rules\"", reader->name);
    for (yaml_node_item_t *item = list->data.sequence.items.start; item < list->data.sequence.items.top; item++)
        if (!read_rule(reader, node_at(reader, *item), err))
            return false;
    return true;
}

/* Reads each document of the file, so that rules after a `---` are not lost in silence. */
static bool read_documents(struct reader *reader, yaml_parser_t *parser, struct error *err)
{
    for (bool first = true;; first = false) {
        if (!yaml_parser_load(parser, &reader->document)) {
            error_invalid(err, "%s", parser->problem ? parser->problem : "this is not YAML");
            return place_error(reader, parser->problem_mark, err);
        }
        bool ended = !first && !yaml_document_get_root_node(&reader->document);
        bool good = ended || read_rules(reader, err);
        yaml_document_delete(&reader->document);
        if (ended || !good)
            return good;
    }
}

struct rule_file *rule_file_parse(const char *name, const char *text, bool compile, struct error *err)
{
    OWNED(rule_file) struct rule_file *file = xcalloc(1, sizeof(*file));
    struct reader reader = {.name = name, .file = file, .compile = compile};
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        abort();
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    bool good = read_documents(&reader, &parser, err);
    yaml_parser_delete(&parser);
    return good ? TAKE(file) : NULL;
}

void rule_file_free(struct rule_file *file)
{
    if (!file)
        return;
    for (size_t i = 0; i < file->rule_count; i++) {
        free(file->rules[i].name);
        free(file->rules[i].pattern);
        free(file->rules[i].needs);
        for (enum engine engine = 0; engine < ENGINE_COUNT; engine++)
            pcre2_code_free(file->rules[i].codes[engine]);
    }
    for (size_t i = 0; i < file->start_count; i++)
        free(file->starts[i].text);
    free(file->rules);
    free(file->starts);
    free(file);
}
