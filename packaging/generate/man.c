#include <ctype.h>
#include <string.h>

#include "batch/cli/command_line.h"
#include "batch/cli/help.h"
#include "jobs/base/embedded.h"
#include "packaging/generate/generate.h"

EMBEDDED(overview_roff)

char *man_name(const char *path)
{
    char *name = xstrdup(path);
    for (char *space = name; (space = strchr(space, ' '));)
        *space = '-';
    return name;
}

/* Adds markup as it is, then text that roff will print as it stands, with `code` in bold. */
static void append(struct buffer *out, const char *markup, const char *text)
{
    buffer_add(out, markup);
    bool bold = false;
    for (; *text; text++) {
        if (out->data[out->size - 1] == '\n' && *text == '.')
            buffer_add(out, "\\&");
        switch (*text) {
        case '`':
            bold = !bold;
            buffer_add(out, bold ? "\\fB" : "\\fR");
            break;
        case '\\':
            buffer_add(out, "\\e");
            break;
        case '-':
            buffer_add(out, "\\-");
            break;
        case '\'':
            buffer_add(out, "\\(aq");
            break;
        case '~':
            buffer_add(out, "\\(ti");
            break;
        case '\n':
            buffer_add(out, text[1] == '\n' ? "" : "\n.PP\n");
            break;
        default:
            buffer_append(out, text, 1);
        }
    }
}

static void append_sentence(struct buffer *out, const char *text)
{
    OWNED_MEMORY char *sentence = xasprintf("%c%s.", toupper((unsigned char)text[0]), text + 1);
    append(out, "\n", sentence);
}

static void append_commands(struct buffer *out, const struct command *parent, const char *name)
{
    bool grouped = parent == &program_command;
    buffer_add(out, "\n.SH COMMANDS");
    for (enum command_group group = 0; grouped ? help_group_title(group) != NULL : group == 0; group++) {
        if (grouped)
            append(out, "\n.SS ", help_group_title(group));
        for (const struct command *const *each = parent->subcommands; *each; each++) {
            if (grouped && (*each)->group != group)
                continue;
            append(out, "\n.TP\n\\fB", name);
            append(out, "\\-", (*each)->name);
            buffer_add(out, "\\fR(1)");
            append_sentence(out, (*each)->summary);
        }
    }
}

static void append_flags(struct buffer *out, const struct command *command)
{
    buffer_add(out, "\n.SH OPTIONS");
    const struct flag *flag;
    for (size_t i = 0; (flag = command_flag(command, i)); i++) {
        buffer_add(out, "\n.TP\n");
        if (flag->letter)
            buffer_printf(out, "\\fB\\-%c\\fR, ", flag->letter);
        append(out, "\\fB\\-\\-", flag->name);
        if (flag->value)
            append(out, "\\fR \\fI", flag->value);
        append(out, "\\fR\n", flag->help);
    }
}

void man_append_page(struct buffer *out, const struct command *command, const char *path)
{
    OWNED_MEMORY char *name = man_name(path);
    append(out, ".TH ", name);
    append(out, " 1 \"\" \"sandbatch " SANDBATCH_VERSION "\" \"sandbatch manual\"\n.nh\n.ad l\n.SH NAME\n", name);
    append(out, " \\- ", command->summary);
    append(out, "\n.SH SYNOPSIS\n\\fB", path);
    buffer_add(out, command->subcommands ? "\\fR \\fICOMMAND\\fR [\\fIflags\\fR]" : "\\fR [\\fIflags\\fR]");
    if (!command->subcommands && command->arguments && *command->arguments)
        append(out, " ", command->arguments);
    buffer_add(out, "\n.SH DESCRIPTION");
    append_sentence(out, command->summary);
    if (command->description)
        append(out, "\n.PP\n", command->description);
    if (command->subcommands)
        append_commands(out, command, name);
    append_flags(out, command);
    buffer_printf(out, "\n%s",
                  command == &program_command ? embedded_overview_roff : ".SH SEE ALSO\n.BR sandbatch (1)\n");
}
