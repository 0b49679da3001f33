#include "jobs/manifest/warnings.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "jobs/manifest/listing.h"
#include "jobs/sanitise/decode.h"

enum { WARNINGS_MAX = 20, WORDS_MAX = 50 };

void manifest_warn(struct findings *findings, const struct node *node, const char *format, ...)
{
    OWNED_MEMORY char *detail = FORMAT_ARGUMENTS(format);
    OWNED_MEMORY char *place =
        node->file->label ? xasprintf("%s:%u:%u", node->file->label, node->line, node->column) : xstrdup("manifest");
    if (findings->count < WARNINGS_MAX)
        findings_add(findings, place, "manifest", "warned", "%s", detail);
}

void manifest_warnings_withdraw(struct findings *findings)
{
    OWNED(findings) struct findings all = *findings;
    *findings = (struct findings){0};
    for (size_t i = 0; i < all.count; i++)
        if (!same_text(all.items[i].kind, "manifest"))
            findings_extend(findings, &(struct findings){&all.items[i], 1});
}

static bool any_of(bool (*test)(const char *, const char *), const char *text, const char *const *parts)
{
    while (*parts && !test(text, *parts))
        parts++;
    return *parts;
}

static bool holds(const char *text, const char *part)
{
    return strstr(text, part);
}

#define ANY_OF(test, text, ...) any_of((test), (text), (const char *const[]){__VA_ARGS__, NULL})
#define CURLY_QUOTES "“", "”", "„", "‘", "’", "‚", "«", "»"
#define UNSEEN "\u00a0", "\u200b", "\ufeff"

static void check_plain(struct findings *out, const struct node *node)
{
    const char *text = node->text;
    if (ANY_OF(starts_with, text, CURLY_QUOTES))
        manifest_warn(out, node, "the curly quotes in %.60s are part of the value; retype them as \" or '", text);
    else if (ANY_OF(starts_with, text, UNSEEN) || ANY_OF(ends_with, text, UNSEEN))
        manifest_warn(
            out, node,
            "\"%.60s\" starts or ends with a no-break or zero-width space, which is part of the value; retype it",
            text);
    else if (node->before_hash && !node->size)
        manifest_warn(out, node,
                      "the value is empty, as # starts a comment; put quotes around a value that starts with #");
}

static void check_tree(struct findings *out, const struct node *node)
{
    if (node->plain)
        check_plain(out, node);
    if (node->lacks_colon && strchr(node->text, ':'))
        manifest_warn(out, node, "\"%.60s\" is a name with no value; write name: value, with a space after the colon",
                      node->text);
    else if (node->lacks_colon)
        manifest_warn(out, node,
                      "\"%.60s\" is a name with no value; inside { }, put quotes around a value that holds a comma",
                      node->text);
    for (size_t i = 0; i < node->count; i++) {
        if (node->kind == NODE_MAP && i % 2 == 0 && starts_with(node->items[i]->text, "x-"))
            i++;
        else
            check_tree(out, node->items[i]);
    }
}

/* `env` and `labels`. */
static void check_values(struct findings *out, const struct node *node, const char *key)
{
    for (size_t i = node->kind == NODE_MAP; i < (node->kind == NODE_SCALAR ? 1 : node->count);
         i += 1 + (node->kind == NODE_MAP)) {
        const struct node *value = node->kind == NODE_SCALAR ? node : node->items[i];
        const char *equals = strchr(value->text, '='), *text = node->kind == NODE_MAP ? value->text
                                                               : equals               ? equals + 1
                                                                                      : NULL;
        if (!text)
            manifest_warn(out, value,
                          "%s: \"%.60s\" has no =, so it is unset; write NAME=value, in quotes if it holds a comma",
                          key, value->text);
        else if (value->plain && node->kind == NODE_MAP && strlen(text) > 1 && ends_with(text, ","))
            manifest_warn(out, value,
                          "%s: the comma after \"%.60s\" is part of the value; remove it, or put the value in quotes",
                          key, text);
        else if (value->plain && text[0] == '$' &&
                 (isupper((unsigned char)text[1]) || (text[1] == '{' && text[2] != '{')))
            manifest_warn(
                out, value,
                "%s: \"%.60s\" stays as typed, as variables are not expanded here; set it in the command, or put "
                "it in quotes",
                key, text);
        else if (node->kind != NODE_MAP && value->plain &&
                 (*text == '"' || *text == '\'' || ANY_OF(starts_with, text, CURLY_QUOTES)))
            manifest_warn(out, value,
                          "%s: the quotes in %.60s are part of the value; put them around the whole NAME=value", key,
                          value->text);
    }
}

bool is_program_file(const char *word)
{
    return !strpbrk(word, " \n(='\"$") &&
           ANY_OF(ends_with, word, ".py", ".sh", ".js", ".mjs", ".rb", ".pl", ".c", ".cpp", ".go", ".rs", ".java");
}

static void check_script(struct findings *out, const struct node *script, const char *language)
{
    OWNED_MEMORY char *line = xstrndup(script->text, strcspn(script->text, "\n"));
    if (script->size > strlen(line) + 1 || *line == '#')
        return;
    bool shell = same_text(language, "sh") || same_text(language, "bash");
    if (is_program_file(line) && !(shell && strchr(line, '/')))
        manifest_warn(
            out, script,
            "script is the source code itself, not a file's name; to run that file, write `script: {path: %.100s}` "
            "and its `language`",
            line);
    else if (!shell && !strpbrk(line, "=(") &&
             ANY_OF(starts_with, line, "python ", "python3 ", "node ", "sh ", "bash ", "echo ", "./"))
        manifest_warn(out, script,
                      "script is source code in %s, and this looks like a command; write `command` instead",
                      language ? language : "python");
}

static void check_arguments(struct findings *out, const struct node *list)
{
    bool spaced = false;
    const struct node *split = NULL;
    if (strpbrk(list->items[0]->text, " \n"))
        manifest_warn(
            out, list,
            "a list starts with the program alone, so this looks for one named \"%.60s\"; make each word an item, "
            "or write the command as one string, without [ ]",
            list->items[0]->text);
    for (size_t i = 1; i < list->count; i++) {
        const struct node *item = list->items[i], *before = list->items[i - 1];
        bool touches = item->plain && before->plain && item->line == before->line &&
                       item->column == before->column + before->size + 1;
        spaced |= !touches;
        split = touches && !split ? item : split;
        if (same_text(item->text, "&&") || (i > 1 && *before->text != '-' && TEXT_IS_ONE_OF(item->text, "|", ">")))
            manifest_warn(out, item,
                          "no shell reads a list, so %s is passed as an argument; write the command as one string",
                          item->text);
    }
    if (split && spaced)
        manifest_warn(out, split,
                      "the comma before \"%.60s\" starts a new argument; put quotes around one that holds a comma",
                      split->text);
}

static void check_shell_line(struct findings *out, const struct node *line)
{
    if (strpbrk(line->text, "\"'"))
        return;
    if (ANY_OF(holds, line->text, " “", " „", " ‘", "=“"))
        manifest_warn(out, line, "to the shell, curly quotes are letters like any other; retype them as \" or '");
    if (holds(line->text, "\u00a0"))
        manifest_warn(out, line,
                      "the command has a no-break space, which does not part words; retype it as a plain space");
}

/* A file beside the manifest is not in the sandbox unless it is listed. */
static void check_words(struct manifest *manifest, const struct node *command, const struct path_access *paths)
{
    OWNED_MEMORY char *line = strings_join(&manifest->spec->command, " ");
    char *rest = line;
    const bool image_may_have_it =
        manifest->spec->workdir || json_is_object(json_object_get(manifest->settings, "image"));
    for (size_t i = 0; rest && i < WORDS_MAX; i++) {
        const char *word = strsep(&rest, " \n");
        OWNED(found_path) struct found_path found = {.fd = -1};
        if (ANY_OF(starts_with, word, "–", "—") && isalpha((unsigned char)word[strlen("–")]))
            manifest_warn(&manifest->findings, command, "\"%.60s\" starts with a long dash; retype it as - or --",
                          word);
        if (json_array_size(manifest->spec->code) || image_may_have_it || !paths->folder || manifest->spec->step ||
            i > 4 || !is_program_file(word) || starts_with(word, "in/") || *word == '/' ||
            path_access_find(paths, word, &found, IGNORED_ERROR) != ACCESS_OK)
            continue;
        manifest_warn(&manifest->findings, command,
                      "%.100s is not in the sandbox unless it is listed; add `code: %.100s`", word, word);
    }
}

/* A program that opens an input by its path in the manifest, and never mentions in/, will not find it. */
static void check_input_paths(struct manifest *manifest)
{
    const char *script = json_text_at(manifest->settings, "script");
    OWNED_MEMORY char *program = script ? xstrdup(script) : strings_join(&manifest->spec->command, " ");
    const json_t *input = json_array_get(json_object_get(manifest->settings, "inputs"), 0);
    const char *path = json_text_at(input, "path");
    if (!path || json_object_get(input, "as") || json_array_size(manifest->spec->code) || !strchr(path, '.') ||
        strpbrk(path, "*?[$") || strlen(path) < strlen("a.csv") || !strstr(program, path) ||
        ANY_OF(holds, program, "in/", "SANDBATCH_IN", "cd in", "\"in\"", "'in'"))
        return;
    OWNED_MEMORY char *name = base_name(path);
    manifest_warn(&manifest->findings, node_at_key(manifest->node, "inputs"),
                  "the job gets %.100s as in/%.100s; open it by that path", path, name);
}

void manifest_warnings_find(struct manifest *manifest, const struct path_access *paths)
{
    struct findings *out = &manifest->findings;
    const json_t *settings = manifest->settings;
    const struct node *node = manifest->node, *command = node_at_key(node, "command");
    check_tree(out, node);
    for (const char *const *key = (const char *const[]){"env", "labels", NULL}; *key; key++)
        if (json_object_get(settings, *key))
            check_values(out, node_at_key(node, *key), *key);
    check_input_paths(manifest);
    if (json_text_at(settings, "script"))
        check_script(out, node_at_key(node, "script"), json_text_at(settings, "language"));
    if (!json_object_get(settings, "command"))
        return;
    if (command->kind == NODE_LIST)
        check_arguments(out, command);
    else
        check_shell_line(out, command);
    check_words(manifest, command, paths);
    OWNED_MEMORY char *line = strings_join(&manifest->spec->command, " ");
    if (!json_object_get(settings, "matrix") && ANY_OF(holds, line, "${{ matrix.", "${{matrix."))
        manifest_warn(out, command, "the job has no `matrix`, so ${{ matrix.NAME }} stays as typed; add the matrix");
}

static bool is_run_by_shell(const struct strings *command, const char *path)
{
    OWNED_MEMORY char *line = strings_join(command, " ");
    for (const char *const *way = (const char *const[]){"sh ", ". ", "source ", "sh ./", ". ./", "source ./", NULL};
         *way; way++) {
        OWNED_MEMORY char *call = xasprintf("%s%s", *way, path);
        const char *at = strstr(line, call);
        if (at && strchr(" ;&|\n", at[strlen(call)]))
            return true;
    }
    return false;
}

void manifest_warnings_check_script(int fd, const char *path, const struct strings *command, struct findings *findings)
{
    char head[16 * 1024] = "";
    OWNED_MEMORY char *name = base_name(path);
    ssize_t size = pread(fd, head, sizeof(head) - 1, 0);
    struct byte_order_mark mark = byte_order_mark(head, (size_t)max64(size, 0));
    bool crlf = strstr(head, "\r\n") || (strchr(head, '\r') && !strchr(head, '\n'));
    if (!crlf && !mark.size)
        return;
    char *first = head + mark.size;
    first[strcspn(first, "\r\n")] = 0;
    bool named = ANY_OF(ends_with, name, ".sh", ".bash", ".mk") || TEXT_IS_ONE_OF(name, "Makefile", "makefile");
    bool marked = starts_with(first, "#!") && (ends_with(first, "sh") || holds(first, "sh "));
    if ((starts_with(path, "in/") || !(named || marked)) && !is_run_by_shell(command, path))
        return;
    if (crlf)
        findings_add(findings, path, "line_ends", "warned",
                     "it has Windows line ends (CRLF), and a shell takes each CR for part of the line's last word; "
                     "save it with LF line ends");
    else if (!starts_with(path, "in/"))
        findings_add(findings, path, "encoding", "warned",
                     "it starts with a %s byte order mark, which a shell cannot read; save it as UTF-8 without one",
                     mark.encoding);
}
