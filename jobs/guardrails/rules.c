#include "jobs/guardrails/rules.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "jobs/yaml/schema.h"

const char *const category_names[CATEGORY_COUNT + 1] = {"secrets", "pii", "injection", NULL};

const pcre2_code *pattern_code(struct pattern *pattern, enum engine engine, struct error *err)
{
    pcre2_code *code = atomic_load(&pattern->codes[engine]);
    if (code)
        return code;

    int problem;
    size_t offset;
    uint32_t options = PCRE2_MULTILINE | PCRE2_NEVER_UTF | (pattern->anchored ? PCRE2_ANCHORED : 0);
    code = pcre2_compile((PCRE2_SPTR)pattern->text, PCRE2_ZERO_TERMINATED, options, &problem, &offset, NULL);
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
    if (atomic_compare_exchange_strong(&pattern->codes[engine], &earlier, code))
        return code;
    pcre2_code_free(code);
    return earlier;
}

static void pattern_cleanup(struct pattern *pattern)
{
    free(pattern->text);
    for (enum engine engine = 0; engine < ENGINE_COUNT; engine++)
        pcre2_code_free(pattern->codes[engine]);
}

/* A name is written into JSON strings as it is. */
static bool check_name(const char *name, struct error *err)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    return (size <= 64 && !name[size]) || error_invalid(err, "a rule's name is up to 64 letters, digits, _ and -");
}

static bool check_start(const char *text, struct error *err)
{
    return strlen(text) >= START_KEY_BYTES ||
           error_invalid(err, "a start needs at least %d characters", START_KEY_BYTES);
}

static bool check_pattern(const char *text, struct error *err)
{
    OWNED(pattern) struct pattern pattern = {.text = xstrdup(text)};
    const pcre2_code *code = pattern_code(&pattern, ENGINE_INTERPRETER, err);
    if (!code)
        return false;
    uint32_t lookbehind = 0;
    pcre2_pattern_info(code, PCRE2_INFO_MAXLOOKBEHIND, &lookbehind);
    return lookbehind < MAX_LOOKBEHIND_BYTES ||
           error_invalid(err, "a pattern must look behind by less than %d bytes", MAX_LOOKBEHIND_BYTES);
}

static const struct field rule_fields[] = {
    REQUIRED_FIELD("name", CHECKED_TEXT(check_name), "what findings and markers call it"),
    REQUIRED_FIELD("category", SHAPE(.kind = SHAPE_CHOICE, .choices = category_names), "whose action applies"),
    REQUIRED_FIELD("pattern", &shape_word, "a PCRE2 pattern; a group named secret narrows what is redacted"),
    FIELD("starts", LIST_OF(CHECKED_TEXT(check_start)), "every match begins with one of these, in any case"),
    FIELD("hint", &shape_word, "a simpler pattern that is found early in every match"),
    FIELD("check", SHAPE(.kind = SHAPE_CHOICE, .choices = check_names), "a test that a match must pass too"),
    {0},
};

static const struct field file_fields[] = {
    REQUIRED_FIELD("rules", LIST_OF(RECORD_OF(rule_fields)), "the rules"),
    {0},
};

static const struct shape file_shape = {.kind = SHAPE_RECORD, .fields = file_fields};

static void add_rule(struct rule_file *file, const json_t *value)
{
    const json_t *starts = json_object_get(value, "starts");
    for (size_t i = 0; i < json_array_size(starts); i++) {
        const char *text = json_string_value(json_array_get(starts, i));
        uint32_t *head = &file->start_by_key[start_key(text)];
        *APPEND(file->starts, file->start_count) = (struct start){xstrdup(text), strlen(text), file->rule_count, *head};
        *head = (uint32_t)file->start_count;
    }
    struct rule *rule = APPEND(file->rules, file->rule_count);
    rule->name = xstrdup(json_text_at(value, "name"));
    rule->category = (enum category)choice_index(category_names, json_text_at(value, "category"));
    rule->pattern.text = xstrdup(json_text_at(value, "pattern"));
    rule->pattern.anchored = json_array_size(starts) > 0;
    rule->hint.text = xstrdup(json_text_at(value, "hint"));
    rule->check = check_named(json_text_at(value, "check"));
}

static bool check_pattern_at(const json_t *rule, const struct node *node, const char *key, struct error *err)
{
    const char *text = json_text_at(rule, key);
    return !text || check_pattern(text, err) || node_blame(node_at_key(node, key), err);
}

static bool read_document(struct rule_file *file, const struct node *root, bool compile, struct error *err)
{
    OWNED(json) json_t *value = schema_read(&file_shape, root, "a rule file", err);
    if (!value)
        return false;
    const json_t *rules = json_object_get(value, "rules");
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        const struct node *node = node_at_index(node_at_key(root, "rules"), i);
        if (compile && (!check_pattern_at(rule, node, "pattern", err) || !check_pattern_at(rule, node, "hint", err)))
            return false;
        add_rule(file, rule);
    }
    return true;
}

struct rule_file *rule_file_parse(const char *name, const char *text, bool compile, struct error *err)
{
    OWNED(documents) struct documents *documents = documents_parse(name, text, strlen(text), err);
    if (!documents)
        return NULL;
    OWNED(rule_file) struct rule_file *file = xcalloc(1, sizeof(*file));
    for (size_t i = 0; i < documents->count; i++)
        if (!read_document(file, documents->roots[i], compile, err))
            return NULL;
    return TAKE(file);
}

void rule_file_free(struct rule_file *file)
{
    if (!file)
        return;
    for (size_t i = 0; i < file->rule_count; i++) {
        free(file->rules[i].name);
        pattern_cleanup(&file->rules[i].pattern);
        pattern_cleanup(&file->rules[i].hint);
    }
    for (size_t i = 0; i < file->start_count; i++)
        free(file->starts[i].text);
    free(file->rules);
    free(file->starts);
    free(file);
}
