#include "batch/cli/command_line.h"

#include <string.h>

#include "jobs/base/text.h"

const struct command program_command = {
    .name = "sandbatch",
    .summary = "Run untrusted code as batch jobs in sandboxes, with the results in SQLite",
    .flags = (const struct flag[]){{"version", 0, NULL, "show the version"}, {0}},
    .subcommands = all_commands,
};

struct parser {
    char *const *next;
    struct invocation *call;
    struct buffer *path;
};

static bool refuse_unknown(const struct parser *parser, const char *what, const char *dashes,
                           const struct suggestion *guess, struct error *err)
{
    if (guess->best)
        return error_invalid(err, "unknown %s \"%s%s\"; did you mean \"%s%s\"?", what, dashes, guess->word, dashes,
                             guess->best);
    return error_invalid(err, "unknown %s \"%s%s\"; see `%s --help`", what, dashes, guess->word, parser->path->data);
}

/* `text` is the value that was attached to the flag, or NULL. */
static bool take_flag(struct parser *parser, const struct flag *flag, const char *text, struct error *err)
{
    if (flag->value && !text) {
        if (!*parser->next)
            return error_invalid(err, "--%s needs a value: --%s %s", flag->name, flag->name, flag->value);
        text = *parser->next++;
    }
    if (!flag->value && text && !same_text(flag->name, "csv"))
        return error_invalid(err, "--%s takes no value", flag->name);
    *APPEND(parser->call->values, parser->call->value_count) = (struct flag_value){flag, text};
    return true;
}

static bool take_long_flag(struct parser *parser, const char *word, struct error *err)
{
    const char *equals = strchr(word, '=');
    OWNED_MEMORY char *name = xstrndup(word, strcspn(word, "="));
    struct suggestion guess = {.word = name};
    const struct flag *flag;
    for (size_t i = 0; (flag = command_flag(parser->call->command, i)); i++) {
        if (same_text(flag->name, name))
            return take_flag(parser, flag, equals ? equals + 1 : NULL, err);
        suggestion_offer(&guess, flag->name);
    }
    return refuse_unknown(parser, "flag", "--", &guess, err);
}

static const struct flag *flag_with_letter(const struct command *command, char letter)
{
    const struct flag *flag;
    for (size_t i = 0; (flag = command_flag(command, i)); i++) {
        if (flag->letter == letter)
            break;
    }
    return flag;
}

static bool take_short_flags(struct parser *parser, const char *letters, struct error *err)
{
    for (; *letters; letters++) {
        const struct flag *flag = flag_with_letter(parser->call->command, *letters);
        if (!flag)
            return refuse_unknown(parser, "flag", "-", &(struct suggestion){.word = letters}, err);
        if (flag->value)
            return take_flag(parser, flag, letters[1] ? letters + 1 + (letters[1] == '=') : NULL, err);
        if (!take_flag(parser, flag, NULL, err))
            return false;
    }
    return true;
}

static bool take_subcommand(struct parser *parser, const char *word, struct error *err)
{
    if (same_text(word, "help"))
        return take_long_flag(parser, word, err);
    struct suggestion guess = {.word = word};
    for (const struct command *const *each = parser->call->command->subcommands; *each; each++) {
        if (same_text((*each)->name, word)) {
            parser->call->command = *each;
            buffer_printf(parser->path, " %s", word);
            return true;
        }
        suggestion_offer(&guess, (*each)->name);
    }
    return refuse_unknown(parser, "command", "", &guess, err);
}

static bool take_words(struct parser *parser, struct error *err)
{
    struct invocation *call = parser->call;
    bool flags_ended = false;
    while (*parser->next) {
        const char *word = *parser->next++;
        bool ok = true;
        if (!flags_ended && same_text(word, "--")) {
            flags_ended = true;
        } else if (!flags_ended && word[0] == '-' && word[1]) {
            ok = word[1] == '-' ? take_long_flag(parser, word + 2, err) : take_short_flags(parser, word + 1, err);
        } else if (call->command->subcommands) {
            ok = take_subcommand(parser, word, err);
        } else {
            strings_add(&call->arguments, word);
            flags_ended |= call->command->takes_command && call->arguments.count >= call->command->least_arguments;
        }
        if (!ok)
            return false;
    }
    return true;
}

static bool check_arguments(const struct invocation *call, const char *path, struct error *err)
{
    const struct command *command = call->command;
    const char *usage = command->arguments ? command->arguments : "";
    if (call->arguments.count < command->least_arguments)
        return error_invalid(err, "too few arguments; usage: %s [flags] %s", path, usage);
    if (call->arguments.count > command->most_arguments)
        return error_invalid(err, "unexpected argument \"%s\"; usage: %s [flags] %s",
                             call->arguments.items[command->most_arguments], path, usage);
    return true;
}

static bool read_format(struct invocation *call, struct error *err)
{
    if (flag_given(call, "json"))
        call->format = FORMAT_JSON;
    if (!flag_given(call, "csv"))
        return true;
    if (call->format == FORMAT_JSON)
        return error_invalid(err, "--json and --csv exclude each other");
    const char *style = flag_text(call, "csv");
    if (style && !same_text(style, "raw") && !same_text(style, "excel"))
        return error_invalid(err, "--csv=%s is unknown; write --csv, --csv=excel or --csv=raw", style);
    call->format = !style ? FORMAT_CSV : same_text(style, "raw") ? FORMAT_CSV_RAW : FORMAT_CSV_EXCEL;
    return true;
}

static void read_envelope(struct invocation *call)
{
    call->envelope.policy = flag_text(call, "policy");
    call->envelope.runtime = flag_text(call, "runtime");
    call->envelope.image = flag_text(call, "image");
    call->envelope.scope = flag_text(call, "scope");
    flag_list(call, "allow-path", &call->envelope.allow_paths);
}

/* An empty value is most often an unset shell variable, and must not pass for the default. */
static bool refuse_empty_values(const struct invocation *call, struct error *err)
{
    static const char *const names[] = {"home", "server", "policy", "runtime", "image", "scope", "allow-path"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (same_text(flag_text(call, names[i]), ""))
            return error_invalid(err, "--%s is empty; give it a value or leave it out", names[i]);
    }
    return true;
}

bool command_line_parse(char *const *words, struct invocation *call, struct buffer *path, struct error *err)
{
    call->command = &program_command;
    buffer_add(path, program_command.name);
    if (!take_words(&(struct parser){words, call, path}, err))
        return false;
    if (flag_given(call, "help") || flag_given(call, "version"))
        return true;
    read_envelope(call);
    return check_arguments(call, path->data, err) && read_format(call, err) && refuse_empty_values(call, err);
}
