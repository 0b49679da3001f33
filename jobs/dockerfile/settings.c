#include "jobs/dockerfile/settings.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/environment.h"
#include "jobs/base/files.h"
#include "jobs/dockerfile/words.h"

enum { VARIABLES_BYTES_MAX = 32 * 1024, VARIABLES_MAX = 1000, WORKDIR_BYTES_MAX = 1000 };

static char escape_of(const struct image_settings *settings)
{
    return (char)(settings->escape ? settings->escape : '\\');
}

void image_settings_variables(const struct image_settings *settings, struct strings *out)
{
    strings_extend(out, (const char *const *)settings->args.items);
    environment_merge(out, &settings->env);
}

char *image_settings_expand(const struct image_settings *settings, const char *word, struct error *err)
{
    OWNED(strings) struct strings variables = {0};
    strings_extend(&variables, (const char *const *)settings->env.items); /* the first of a name is found */
    strings_extend(&variables, (const char *const *)settings->args.items);
    return word_expand(word, escape_of(settings), &variables, err);
}

static bool check_size(const struct strings *variables, struct error *err)
{
    OWNED_MEMORY char *all = strings_join(variables, " ");
    return (variables->count <= VARIABLES_MAX && strlen(all) <= VARIABLES_BYTES_MAX) ||
           error_invalid(err, "the variables come to more than the limit of 1,000, or of 32K");
}

/* Every value of one instruction sees the variables as they were before it. */
static bool assign(struct image_settings *settings, const char *text, struct strings *variables, struct error *err)
{
    OWNED(strings) struct strings words = {0};
    OWNED(strings) struct strings assignments = {0};
    words_split(text, escape_of(settings), &words);
    if (words.count > 1 && !strchr(words.items[0], '=')) { /* the older form: ENV NAME some value */
        OWNED_MEMORY char *name = xstrdup(words.items[0]);
        const char *value = strstr(text, name) + strlen(name);
        strings_cleanup(&words);
        strings_addf(&words, "%s=%s", name, value + strspn(value, " \t"));
    }
    for (size_t i = 0; i < words.count; i++) {
        OWNED_MEMORY char *assignment = image_settings_expand(settings, words.items[i], err);
        if (!assignment)
            return false;
        if (*assignment == '=' || !strchr(words.items[i], '=') || !strchr(assignment, '='))
            return error_invalid(err, "\"%.100s\" is not NAME=value; put quotes around a value that has a space",
                                 words.items[i]);
        strings_add(&assignments, assignment);
        if (!check_size(&assignments, err))
            return false;
    }
    environment_merge(variables, &assignments);
    return check_size(variables, err);
}

static bool set_workdir(struct image_settings *settings, const char *word, struct error *err)
{
    OWNED_MEMORY char *path = image_settings_expand(settings, word, err);
    if (!path)
        return false;
    OWNED_MEMORY char *before = settings->workdir;
    settings->workdir = path_from(before, path);
    strings_addf(&settings->new_folders, "%s %s", settings->user ? settings->user : "", settings->workdir);
    return strlen(settings->workdir) <= WORKDIR_BYTES_MAX ||
           error_invalid(err, "the folder's path is longer than the limit of %d bytes", WORKDIR_BYTES_MAX);
}

static bool set_user(struct image_settings *settings, const char *word, struct error *err)
{
    free(settings->user);
    settings->user = image_settings_expand(settings, word, err);
    if (!settings->user)
        return false;
    return !strpbrk(settings->user, " \t") || error_invalid(err, "USER takes one name, or NAME:GROUP");
}

bool image_settings_apply(struct image_settings *settings, const char *line, struct error *err)
{
    const char *rest = line + strcspn(line, " ");
    rest += *rest == ' ';
    if (starts_with(line, "ENV "))
        return assign(settings, rest, &settings->env, err);
    if (starts_with(line, "ARG "))
        return assign(settings, rest, &settings->args, err);
    if (starts_with(line, "WORKDIR "))
        return set_workdir(settings, rest, err);
    if (starts_with(line, "USER "))
        return set_user(settings, rest, err);
    if (starts_with(line, "ESCAPE "))
        settings->escape = *rest;
    else
        strings_cleanup(&settings->new_folders);
    return true;
}

bool image_settings_apply_all(struct image_settings *settings, const json_t *lines, struct error *err)
{
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const char *line = json_string_value(json_array_get(lines, i));
        if (!image_settings_apply(settings, line, err))
            return error_wrap(err, "%.100s", line);
    }
    return true;
}

void image_settings_cleanup(struct image_settings *settings)
{
    strings_cleanup(&settings->env);
    strings_cleanup(&settings->args);
    strings_cleanup(&settings->new_folders);
    free(settings->workdir);
    free(settings->user);
}
