#include "jobs/dockerfile/reader.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/json.h"
#include "jobs/base/text.h"
#include "jobs/dockerfile/words.h"

#define BLANKS " \t"

struct reader {
    struct dockerfile *file;
    struct strings lines;
    size_t next; /* also the number of the line that was taken last */
};

bool dockerfile_blame(const struct dockerfile *file, unsigned line, struct error *err)
{
    error_locate(err, file->label, line, 1);
    return false;
}

bool arguments_as_list(const char *arguments, struct strings *out)
{
    OWNED(json) json_t *list = *arguments == '[' ? json_loads(arguments, 0, NULL) : NULL;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i)))
            return false;
    json_to_strings(list, out);
    return list != NULL;
}

static void split_lines(const char *text, size_t size, struct strings *lines)
{
    OWNED_MEMORY char *copy = xstrndup(text, size);
    char *rest = copy + utf8_bom_size(copy);
    const char *line_end = strchr(rest, '\n') ? "\n" : "\r";
    for (char *line; (line = strsep(&rest, line_end));) {
        for (size_t end = strlen(line); end && line[end - 1] == '\r';)
            line[--end] = '\0';
        strings_add(lines, line);
    }
}

static size_t size_without_blanks(const char *text)
{
    size_t size = strlen(text);
    while (size && isblank((unsigned char)text[size - 1]))
        size--;
    return size;
}

static bool is_blank_or_comment(const char *line)
{
    line += strspn(line, BLANKS);
    return !*line || *line == '#';
}

/* Lines such as "# escape=`", at the very top. */
static bool read_directives(struct reader *reader, struct error *err)
{
    while (reader->next < reader->lines.count) {
        char name[8], value[256];
        if (sscanf(reader->lines.items[reader->next], " # %7[A-Za-z] = %255s", name, value) != 2)
            return true;
        const bool is_escape = strcasecmp(name, "escape") == 0, is_syntax = strcasecmp(name, "syntax") == 0;
        if (!is_escape && !is_syntax && strcasecmp(name, "check") != 0)
            return true;
        reader->next++;
        if (is_syntax && !strstr(value, "docker/dockerfile"))
            return error_invalid(err, "only the syntax docker/dockerfile is supported");
        if (is_escape && !TEXT_IS_ONE_OF(value, "\\", "`"))
            return error_invalid(err, "the escape character must be \\ or `");
        if (is_escape)
            reader->file->escape = *value;
    }
    return true;
}

static void join_continued_lines(struct reader *reader, struct buffer *out)
{
    while (reader->next < reader->lines.count) {
        const char *line = reader->lines.items[reader->next++];
        if (is_blank_or_comment(line))
            continue;
        const size_t size = size_without_blanks(line);
        const bool continues = line[size - 1] == reader->file->escape;
        buffer_append(out, line, size - continues);
        if (!continues)
            return;
    }
}

/* `name` is what follows << or <<-, with its quotes. */
static bool read_document(struct reader *reader, struct instruction *instruction, const char *name, bool drops_tabs,
                          struct error *err)
{
    struct here_document *document = APPEND(instruction->documents, instruction->document_count);
    *document =
        (struct here_document){word_expand(name, '\\', &(struct strings){0}, err), .expands = !strpbrk(name, "'\"\\")};
    if (!document->name)
        return false;
    OWNED(buffer) struct buffer text = {0};
    OWNED(buffer) struct buffer as_written = {0};
    while (reader->next < reader->lines.count) {
        const char *line = reader->lines.items[reader->next++];
        buffer_printf(&as_written, "%s\n", line);
        line += drops_tabs ? strspn(line, "\t") : 0;
        if (same_text(line, document->name)) {
            document->text = buffer_take(&text);
            document->as_written = buffer_take(&as_written);
            return true;
        }
        buffer_printf(&text, "%s\n", line);
    }
    return error_invalid(err, "the here-document never ends; put %.60s on a line of its own, with no blanks around it",
                         document->name);
}

static bool read_documents(struct reader *reader, struct instruction *instruction, struct error *err)
{
    OWNED(strings) struct strings words = {0};
    if (!TEXT_IS_ONE_OF(instruction->keyword, "RUN", "COPY", "ADD") ||
        arguments_as_list(instruction->arguments, &words))
        return true;
    words_split(instruction->arguments, '\\', &words);
    for (size_t i = 0; i < words.count; i++) {
        const char *name = words.items[i] + strspn(words.items[i], "0123456789");
        if (!starts_with(name, "<<"))
            continue;
        const bool drops_tabs = name[2] == '-';
        name += 2 + drops_tabs;
        if (!*name && i + 1 < words.count && !strstr(instruction->arguments, "$((")) /* where << shifts bits */
            name = words.items[++i];
        OWNED_MEMORY char *alone = xstrndup(name, strcspn(name, "<>|;&)"));
        const bool is_name = isalpha((unsigned char)*alone) || strspn(alone, "_'\"\\");
        if (is_name && !read_document(reader, instruction, alone, drops_tabs, err))
            return false;
    }
    return true;
}

static void split_instruction(const char *text, char escape, struct instruction *out)
{
    text += strspn(text, BLANKS);
    out->keyword = xstrndup(text, strcspn(text, BLANKS));
    for (char *at = out->keyword; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    text += strlen(out->keyword);
    text += strspn(text, BLANKS);

    OWNED(strings) struct strings words = {0};
    words_split(text, escape, &words);
    for (size_t i = 0; i < words.count && starts_with(words.items[i], "--"); i++) {
        strings_add(&out->flags, words.items[i]);
        text += strlen(words.items[i]);
        text += strspn(text, BLANKS);
    }
    out->arguments = xstrndup(text, size_without_blanks(text));
}

static bool check_text(const struct instruction *instruction, const char *line, struct error *err)
{
    size_t size = strlen(line);
    bool is_valid = text_is_valid(line, size);
    for (size_t i = 0; i < instruction->document_count; i++) {
        const char *text = instruction->documents[i].as_written;
        size += strlen(text);
        is_valid = is_valid && text_is_valid(text, strlen(text));
    }
    if (size > INSTRUCTION_BYTES_MAX)
        return error_invalid(err,
                             "the instruction is longer than the limit of 64K; put the text in a file, and COPY it");
    return is_valid || error_invalid(err, "the instruction is not UTF-8; save the file as UTF-8");
}

static bool read_instruction(struct reader *reader, struct error *err)
{
    struct dockerfile *file = reader->file;
    const unsigned line = (unsigned)reader->next + 1;
    OWNED(buffer) struct buffer text = {0};
    if (file->count == INSTRUCTIONS_MAX) {
        error_invalid(err, "more than the limit of %d instructions", INSTRUCTIONS_MAX);
        return dockerfile_blame(file, line, err);
    }
    struct instruction *instruction = APPEND(file->instructions, file->count);
    *instruction = (struct instruction){.line = line};
    join_continued_lines(reader, &text);
    split_instruction(buffer_text(&text), file->escape, instruction);
    if (!read_documents(reader, instruction, err) || !check_text(instruction, buffer_text(&text), err))
        return dockerfile_blame(file, line, err);
    return true;
}

bool dockerfile_read(struct dockerfile *file, const char *text, size_t size, struct error *err)
{
    file->escape = '\\';
    if (memchr(text, '\0', size)) {
        error_invalid(err, "it holds NUL bytes, as UTF-16 does; save it as UTF-8");
        return dockerfile_blame(file, 1, err);
    }
    OWNED(strings) struct strings lines = {0};
    split_lines(text, size, &lines);
    struct reader reader = {file, .lines = lines};
    if (!read_directives(&reader, err))
        return dockerfile_blame(file, (unsigned)reader.next, err);
    while (reader.next < lines.count) {
        if (is_blank_or_comment(lines.items[reader.next]))
            reader.next++;
        else if (!read_instruction(&reader, err))
            return false;
    }
    return true;
}

void dockerfile_cleanup(struct dockerfile *file)
{
    for (size_t i = 0; i < file->count; i++) {
        struct instruction *instruction = &file->instructions[i];
        for (size_t k = 0; k < instruction->document_count; k++) {
            free(instruction->documents[k].name);
            free(instruction->documents[k].text);
            free(instruction->documents[k].as_written);
        }
        free(instruction->documents);
        free(instruction->keyword);
        free(instruction->arguments);
        strings_cleanup(&instruction->flags);
    }
    free(file->instructions);
}
