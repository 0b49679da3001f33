#include "batch/cli/help.h"

#include <ctype.h>
#include <string.h>

enum { LINE_WIDTH = 100, FLAG_WIDTH = 28, NAME_WIDTH = 16 };

const char *help_group_title(enum command_group group)
{
    static const char *const titles[] = {
        [GROUP_RUN] = "Run jobs",   [GROUP_JOBS] = "Act on jobs", [GROUP_RESULTS] = "Read results",
        [GROUP_PREPARE] = "Set up", [GROUP_OPERATE] = "Operate",
    };
    return group < COUNT_OF(titles) ? titles[group] : NULL;
}

/* Folds each line of the text at spaces. The cursor stands at column `indent` already. */
static void append_wrapped(struct buffer *out, const char *text, int indent)
{
    size_t room = (size_t)(LINE_WIDTH - indent);
    while (*text) {
        size_t length = strcspn(text, "\n");
        const char *space = length > room ? memrchr(text, ' ', room + 1) : NULL;
        if (space)
            length = (size_t)(space - text);
        buffer_append(out, text, length);
        text += length + (text[length] != '\0');
        buffer_printf(out, "\n%*s", *text ? indent : 0, "");
    }
}

static void append_entry(struct buffer *out, const char *term, const char *text, int indent)
{
    if ((int)strlen(term) + 4 > indent)
        buffer_printf(out, "  %s\n%*s", term, indent, "");
    else
        buffer_printf(out, "  %-*s", indent - 2, term);
    append_wrapped(out, text, indent);
}

static char *capitalised(const char *text)
{
    return xasprintf("%c%s", toupper((unsigned char)text[0]), text + 1);
}

static void append_commands(struct buffer *out, const struct command *parent)
{
    bool grouped = parent->subcommands == all_commands;
    for (enum command_group group = 0; grouped ? help_group_title(group) != NULL : group == 0; group++) {
        buffer_printf(out, "\n%s:\n", grouped ? help_group_title(group) : "Commands");
        for (const struct command *const *each = parent->subcommands; *each; each++) {
            OWNED_MEMORY char *summary = capitalised((*each)->summary);
            if (!grouped || (*each)->group == group)
                append_entry(out, (*each)->name, summary, NAME_WIDTH);
        }
    }
}

static void append_flags(struct buffer *out, const struct command *command)
{
    buffer_add(out, "\nFlags:\n");
    const struct flag *flag;
    for (size_t i = 0; (flag = command_flag(command, i)); i++) {
        OWNED(buffer) struct buffer term = {0};
        buffer_printf(&term, flag->letter ? "-%c, " : "    ", flag->letter);
        buffer_printf(&term, "--%s", flag->name);
        if (flag->value)
            buffer_printf(&term, " %s", flag->value);
        append_entry(out, term.data, flag->help, FLAG_WIDTH);
    }
}

void help_append(struct buffer *out, const struct command *command, const char *path)
{
    buffer_printf(out, "Usage: %s %s", path, command->subcommands ? "COMMAND [flags]" : "[flags]");
    if (!command->subcommands && command->arguments && *command->arguments)
        buffer_printf(out, " %s", command->arguments);
    OWNED_MEMORY char *summary = capitalised(command->summary);
    buffer_printf(out, "\n\n%s.\n", summary);
    if (command->description) {
        buffer_add(out, "\n");
        append_wrapped(out, command->description, 0);
    }
    if (command->subcommands)
        append_commands(out, command);
    append_flags(out, command);
    if (command->subcommands)
        buffer_printf(out, "\nSee `%s COMMAND --help` for each command.\n", path);
}
