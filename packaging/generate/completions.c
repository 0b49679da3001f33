#include <string.h>

#include "packaging/generate/generate.h"

/* What a word may be, by its name in the usage line: "files", "folders", a list of words, or "". The caller frees it.
 */
static char *candidates(const char *usage)
{
    if (!usage)
        return xstrdup("");
    if (strchr(usage, '|') && strspn(usage, "abcdefghijklmnopqrstuvwxyz|") == strlen(usage)) {
        char *words = xstrdup(usage);
        for (char *bar = words; (bar = strchr(bar, '|'));)
            *bar = ' ';
        return words;
    }
    if (strstr(usage, "FILE") || strstr(usage, "PATH"))
        return xstrdup("files");
    return xstrdup(strstr(usage, "DIR") ? "folders" : "");
}

static char *flag_candidates(const struct flag *flag)
{
    OWNED(strings) struct strings names = {0};
    if (same_text(flag->name, "runtime"))
        strings_extend(&names, runtime_shape.choices);
    for (enum status status = 0; same_text(flag->value, "STATUS") && status < STATUS_INTERRUPTED; status++)
        strings_add(&names, status_name(status));
    return names.count ? strings_join(&names, " ") : candidates(flag->value);
}

void bash_append_arm(struct buffer *out, const struct command *command, const char *path)
{
    OWNED(strings) struct strings flags = {0}, values = {0}, commands = {0};
    const struct flag *flag;
    for (size_t i = 0; (flag = command_flag(command, i)); i++) {
        strings_addf(&flags, "--%s", flag->name);
        OWNED_MEMORY char *words = flag_candidates(flag);
        if (flag->value)
            strings_addf(&values, "[--%s]='%s'", flag->name, words);
        if (flag->value && flag->letter)
            strings_addf(&values, "[-%c]='%s'", flag->letter, words);
    }
    for (const struct command *const *each = command->subcommands; each && *each; each++)
        strings_add(&commands, (*each)->name);

    OWNED_MEMORY char *flag_words = strings_join(&flags, " ");
    OWNED_MEMORY char *value_words = strings_join(&values, " ");
    OWNED_MEMORY char *words = commands.count ? strings_join(&commands, " ") : candidates(command->arguments);
    buffer_printf(out, "    '%s')\n        flags='%s'\n        values=(%s)\n        arguments='%s'\n        ;;\n", path,
                  flag_words, value_words, words);
}

/* For inside single quotes, and there inside the brackets of an _arguments specification. */
static void append_zsh_text(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '\'')
            buffer_add(out, "'\\''");
        else
            buffer_printf(out, strchr("[]:\\", *text) ? "\\%c" : "%c", *text);
    }
}

/* Ends a specification with ":what it is:how to complete it". */
static void append_zsh_action(struct buffer *out, const char *name, const char *words)
{
    buffer_add(out, ":");
    append_zsh_text(out, name);
    if (same_text(words, "files") || same_text(words, "folders"))
        buffer_add(out, same_text(words, "files") ? ":_files" : ":_files -/");
    else
        buffer_printf(out, *words ? ":(%s)" : ": ", words);
}

static void append_zsh_flag(struct buffer *out, const struct flag *flag)
{
    buffer_add(out, "            '*'");
    if (flag->letter)
        buffer_printf(out, flag->value ? "{-%c+,--%s=}" : "{-%c,--%s}", flag->letter, flag->name);
    else
        buffer_printf(out, flag->value ? "--%s=" : "--%s", flag->name);
    buffer_add(out, "'[");
    append_zsh_text(out, flag->help);
    buffer_add(out, "]");
    OWNED_MEMORY char *words = flag_candidates(flag);
    if (flag->value)
        append_zsh_action(out, flag->value, words);
    buffer_add(out, "'\n");
}

void zsh_append_arm(struct buffer *out, const struct command *command, const char *path)
{
    buffer_printf(out, "    '%s')\n        specs=(\n", path);
    const struct flag *flag;
    for (size_t i = 0; (flag = command_flag(command, i)); i++)
        append_zsh_flag(out, flag);
    if (!command->subcommands && command->most_arguments) {
        OWNED_MEMORY char *words = candidates(command->arguments);
        buffer_add(out, "            '*");
        append_zsh_action(out, command->arguments, words);
        buffer_add(out, "'\n");
    }
    buffer_add(out, "        )\n        subcommands=(");
    for (const struct command *const *each = command->subcommands; each && *each; each++) {
        buffer_printf(out, "\n            '%s:", (*each)->name);
        append_zsh_text(out, (*each)->summary);
        buffer_add(out, "'");
    }
    buffer_add(out, ")\n        ;;\n");
}
