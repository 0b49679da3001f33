#include "runtimes/attempt/shell_words.h"

#include <string.h>

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define BLANKS " \t"

/* Appends a quoted or a plain piece of a word, and says where the next begins. NULL if there is neither. */
static const char *take_piece(const char *at, struct buffer *word)
{
    if (*at != '\'' && *at != '"') {
        const size_t size = strspn(at, NAME_BYTES "./,:@%+-=");
        buffer_append(word, at, size);
        return size ? at + size : NULL;
    }
    const size_t size = strcspn(at + 1, *at == '"' ? "\"$`\\" : "'");
    buffer_append(word, at + 1, size);
    return at[size + 1] == *at ? at + size + 2 : NULL;
}

bool shell_words(const char *line, struct strings *out)
{
    for (const char *at = line + strspn(line, BLANKS); at[strspn(at, BLANKS "\n")]; at += strspn(at, BLANKS)) {
        OWNED(buffer) struct buffer word = {0};
        do
            at = take_piece(at, &word);
        while (at && !strchr(BLANKS "\n", *at));
        if (!at)
            return false;
        strings_add(out, buffer_text(&word));
    }
    return out->count;
}

bool shell_ignores_variable(const char *assignment)
{
    static const char *const own[] = {"BASH", "ENV=", "IFS=", "LINENO=", "OLDPWD=",    "OPTIND=", "PPID=",
                                      "PS1=", "PS2=", "PS4=", "PWD=",    "SHELLOPTS=", "SHLVL=",  "_="};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (starts_with(assignment, own[i]))
            return false;
    const size_t size = strspn(assignment, NAME_BYTES);
    return size && assignment[size] == '=' && !strchr("0123456789", *assignment);
}
