#include "jobs/policy/languages.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/embedded.h"
#include "jobs/base/files.h"
#include "jobs/base/text.h"

EMBEDDED(languages_yaml)

#define DEFAULT_LANGUAGE "python"
/* For a #! line that names none of the languages. */
#define PLAIN_FILE "__script__"
enum { NAME_BYTES_MAX = 32, SHEBANG_BYTES_MAX = 255 };

static json_t *built_in;

static void read_built_in(void)
{
    built_in = schema_read_built_in(&languages_shape, embedded_languages_yaml);
}

/* The built-in ones first. `policy` may be NULL. */
static json_t *languages_of(const struct policy *policy)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_built_in);
    json_t *languages = json_copy(built_in);
    if (policy)
        json_object_update(languages, json_object_get(policy->json, "languages"));
    return languages;
}

static void add_names(json_t *languages, struct strings *out)
{
    const char *name;
    json_t *entry;
    json_object_foreach (languages, name, entry)
        strings_add(out, name);
}

static void add_built_in_names(struct strings *out)
{
    OWNED(json) json_t *languages = languages_of(NULL);
    add_names(languages, out);
}

static bool check_name(const char *name, struct error *err)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_+#.-");
    return (size && size <= NAME_BYTES_MAX && !name[size]) ||
           error_invalid(err, "\"%.100s\" is not a language's name; use up to %d lower-case letters, digits and _+#.-",
                         name, NAME_BYTES_MAX);
}

static bool check_file(const char *name, struct error *err)
{
    return (path_is_plain(name) && !strchr(name, '/') && *name != '.' && strlen(name) <= 255 &&
            !same_text(name, "in") && !same_text(name, "out")) ||
           error_invalid(err, "\"%.100s\" will not do; give a file's name with no folder, such as main.lua", name);
}

static const struct field language_fields[] = {
    REQUIRED_FIELD("file", CHECKED_TEXT(check_file), "The name under which the script is packed"),
    FIELD("compile", &shape_command, "The command that compiles it first"),
    REQUIRED_FIELD("run", &shape_command, "The command that runs it"),
    {0},
};

const struct shape languages_shape = {.kind = SHAPE_MAP, .check = check_name, .item = RECORD_OF(language_fields)};
const struct shape language_name_shape = {.kind = SHAPE_TEXT, .least = 1, .suggest = add_built_in_names};

static void read_entry(const json_t *entry, struct language *out)
{
    out->file = xstrdup(json_text_at(entry, "file"));
    command_from_json(json_object_get(entry, "compile"), &out->compile);
    command_from_json(json_object_get(entry, "run"), &out->run);
}

/* Leaves `words` empty if the script has no #! line. */
static bool read_shebang(const char *script, struct strings *words, struct error *err)
{
    script += utf8_bom_size(script);
    if (!starts_with(script, "#!") || script[2] == '[') /* as Rust's #![allow(...)] */
        return true;
    OWNED_MEMORY char *line = xstrndup(script + 2, strcspn(script + 2, "\r\n"));
    if (strlen(line) > SHEBANG_BYTES_MAX || strstr(line, "${{"))
        return error_invalid(err, "a #! line may have %d bytes, and no ${{ }}; change it, or set \"language\"",
                             SHEBANG_BYTES_MAX);
    char *rest = NULL;
    for (const char *word = strtok_r(line, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest))
        strings_add(words, word);
    return true;
}

/* Where the interpreter stands, past `env` and its -S. */
static size_t interpreter_index(const struct strings *words)
{
    size_t at = words->count > 1 && same_text(basename(words->items[0]), "env");
    return at + (at && words->count > 2 && same_text(words->items[1], "-S"));
}

/* The interpreted language that a program stands for, in any folder and version: /opt/bin/python3.11 is `python`. */
static const json_t *entry_for_program(const json_t *languages, const char *program)
{
    OWNED_MEMORY char *name = xstrdup(basename(program));
    for (size_t size = strlen(name);
         size && !json_object_get(languages, name) && strchr("0123456789.", name[size - 1]);)
        name[--size] = '\0';
    const json_t *entry = json_object_get(languages, name);
    return json_object_get(entry, "compile") ? NULL : entry;
}

/* The table's interpreter is preferred to the line's own, whose path is often that of its author's machine. Where the
 * table has more words than that, as for pytest, the line's flags have no sure place, and it gives only the file's
 * name. */
static void follow_shebang(const json_t *languages, const struct strings *words, struct language *out)
{
    size_t at = interpreter_index(words);
    const json_t *entry = entry_for_program(languages, words->items[at]), *run = json_object_get(entry, "run");
    out->file = xstrdup(entry ? json_text_at(entry, "file") : PLAIN_FILE);
    /* Python 3 runs much of Python 2, with other results. */
    const bool replaced = json_array_size(run) == 2 && !starts_with(basename(words->items[at]), "python2");
    strings_add(&out->run, replaced ? json_string_value(json_array_get(run, 0)) : words->items[0]);
    strings_extend(&out->run, (const char *const *)words->items + (replaced ? at : 0) + 1);
    strings_add(&out->run, replaced ? json_string_value(json_array_get(run, 1)) : out->file);
}

static bool unknown_language(json_t *languages, const char *name, struct error *err)
{
    OWNED(strings) struct strings known = {0};
    add_names(languages, &known);
    OWNED_MEMORY char *hint = schema_hint(name, &known);
    return error_invalid(err, "unknown language \"%.100s\"%s", name, hint);
}

bool language_choose(const struct policy *policy, const char *name, const char *script, struct language *out,
                     struct error *err)
{
    OWNED(json) json_t *languages = languages_of(policy);
    OWNED(strings) struct strings shebang = {0};
    if (!name && !read_shebang(script, &shebang, err))
        return false;
    if (shebang.count) {
        follow_shebang(languages, &shebang, out);
        return true;
    }
    const json_t *entry = json_object_get(languages, name ? name : DEFAULT_LANGUAGE);
    if (!entry)
        return unknown_language(languages, name, err);
    read_entry(entry, out);
    if (out->compile.count && !policy->executable_workspace)
        return error_as(err, CODE_NOT_PERMITTED,
                        "%s is compiled, and policy \"%s\" lets no compiled program run; pass --policy standard, or "
                        "use another with executable_workspace",
                        name ? name : DEFAULT_LANGUAGE, policy->name);
    return true;
}

void language_cleanup(struct language *language)
{
    free(language->file);
    strings_cleanup(&language->compile);
    strings_cleanup(&language->run);
}
