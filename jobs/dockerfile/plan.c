#include "jobs/dockerfile/plan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "jobs/base/environment.h"
#include "jobs/dockerfile/settings.h"
#include "jobs/dockerfile/words.h"

enum { SHOWN_CHARACTERS_MAX = 200, SETTINGS_BYTES_MAX = 256 * 1024 };

/* Each instruction, with the flags that are supported. */
static const struct keyword {
    const char *name;
    const char *flags[5];
} keywords[] = {
    {"FROM", {"platform"}},
    {"RUN", {"mount", "network"}},
    {"COPY", {"from", "chown", "chmod", "link"}},
    {"ADD", {"chown", "chmod", "link"}},
    {.name = "ARG"},
    {.name = "ENV"},
    {.name = "WORKDIR"},
    {.name = "USER"},
    {.name = "SHELL"},
};

/* These tell Docker how to start a container, and change no file. A manifest says how to start a job. */
static const char *const descriptive[] = {"CMD",    "ENTRYPOINT", "EXPOSE",      "LABEL", "MAINTAINER",
                                          "VOLUME", "STOPSIGNAL", "HEALTHCHECK", NULL};

struct stage {
    const struct instruction *from, *end;
    char *name;
    char *base;     /* as FROM names it */
    char *image;    /* the base image of it, or of the stage that it extends; NULL until it is planned */
    json_t *layers; /* so far */
    struct strings shell;
    struct image_settings settings; /* without the base image's */
};

struct planner {
    const struct dockerfile *file;
    const struct strings *args;
    struct image_settings global; /* the ARGs before the first FROM */
    struct stage *stages;
    size_t stage_count;
    json_t *steps;
    struct error *err;
};

static void planner_cleanup(struct planner *planner)
{
    for (size_t i = 0; i < planner->stage_count; i++) {
        struct stage *stage = &planner->stages[i];
        free(stage->name);
        free(stage->base);
        free(stage->image);
        json_decref(stage->layers);
        strings_cleanup(&stage->shell);
        image_settings_cleanup(&stage->settings);
    }
    free(planner->stages);
    image_settings_cleanup(&planner->global);
    json_decref(planner->steps);
}

/* An error in a stage that this instruction needs has its place already. */
static bool blame(const struct planner *planner, const struct instruction *instruction)
{
    if (!planner->err->place.line)
        dockerfile_blame(planner->file, instruction->line, planner->err);
    return false;
}

/* The value of --name=value as written, or NULL. */
static const char *flag_value(const char *flag, const char *name)
{
    const size_t size = strlen(name);
    return strncmp(flag + 2, name, size) == 0 && flag[2 + size] == '=' ? flag + 3 + size : NULL;
}

static const char *find_flag(const struct instruction *instruction, const char *name)
{
    for (size_t i = 0; i < instruction->flags.count; i++)
        if (flag_value(instruction->flags.items[i], name))
            return flag_value(instruction->flags.items[i], name);
    return NULL;
}

static bool check_instruction(const struct instruction *instruction, struct error *err)
{
    if (text_among(instruction->keyword, descriptive))
        return true;
    const struct keyword *keyword = keywords;
    while (keyword < keywords + COUNT_OF(keywords) && !same_text(keyword->name, instruction->keyword))
        keyword++;
    if (same_text(instruction->keyword, "ONBUILD"))
        return error_invalid(err, "ONBUILD is not supported; put the instruction in the stage that should run it");
    if (keyword == keywords + COUNT_OF(keywords))
        return error_invalid(err, "\"%.60s\" is not an instruction; does the line before lack a \\ at its end?",
                             instruction->keyword);
    for (size_t i = 0; i < instruction->flags.count; i++) {
        const char *flag = instruction->flags.items[i];
        OWNED_MEMORY char *name = xstrndup(flag + 2, strcspn(flag + 2, "="));
        if (!text_among(name, keyword->flags))
            return error_invalid(err, "%s --%.60s is not supported", keyword->name, name);
        if (!strchr(flag, '=') && !same_text(name, "link"))
            return error_invalid(err, "write --%s=VALUE, with no space", name);
    }
    return *instruction->arguments || error_invalid(err, "%s needs an argument", keyword->name);
}

/* Adds a line "ARG NAME=word" for each name that has a value: the build's, its own default, or the global one. */
static void list_args(const struct planner *planner, const struct instruction *instruction, struct strings *lines)
{
    OWNED(strings) struct strings words = {0};
    words_split(instruction->arguments, planner->file->escape, &words);
    for (size_t i = 0; i < words.count; i++) {
        OWNED_MEMORY char *name = xstrndup(words.items[i], strcspn(words.items[i], "="));
        const bool has_default = strchr(words.items[i], '=');
        const char *value = environment_get(planner->args, name);
        if (!value && !has_default)
            value = environment_get(&planner->global.args, name);
        OWNED_MEMORY char *quoted = value ? word_quote(value) : NULL;
        if (quoted)
            strings_addf(lines, "ARG %s=%s", name, quoted);
        else if (has_default)
            strings_addf(lines, "ARG %s", words.items[i]);
    }
}

static void add_platform_args(struct strings *args)
{
    struct utsname host;
    uname(&host);
    const char *architecture = host.machine;
    if (TEXT_IS_ONE_OF(architecture, "x86_64", "aarch64"))
        architecture = *architecture == 'x' ? "amd64" : "arm64";
    for (const char *const *side = (const char *const[]){"BUILD", "TARGET", NULL}; *side; side++) {
        strings_addf(args, "%sPLATFORM=linux/%s", *side, architecture);
        strings_addf(args, "%sOS=linux", *side);
        strings_addf(args, "%sARCH=%s", *side, architecture);
    }
}

static bool check_platform(const struct planner *planner, const char *word)
{
    OWNED(strings) struct strings own = {0};
    add_platform_args(&own);
    const char *here = environment_get(&own, "BUILDPLATFORM");
    OWNED_MEMORY char *wanted = image_settings_expand(&planner->global, word, planner->err);
    if (!wanted)
        return false;
    const bool is_alias = same_text(wanted, "linux/x86_64") && same_text(here, "linux/amd64");
    return !*wanted || is_alias || starts_with(wanted, here) ||
           error_invalid(planner->err, "this machine builds only for %s, not %.60s", here, wanted);
}

static bool add_stage(struct planner *planner, const struct instruction *from)
{
    OWNED(strings) struct strings words = {0};
    words_split(from->arguments, planner->file->escape, &words);
    if (words.count != 1 && (words.count != 3 || strcasecmp(words.items[1], "AS") != 0))
        return error_invalid(planner->err, "write FROM IMAGE, or FROM IMAGE AS NAME");
    struct stage *stage = APPEND(planner->stages, planner->stage_count);
    *stage = (struct stage){from, .name = words.count == 3 ? xstrdup(words.items[2]) : NULL,
                            .base = image_settings_expand(&planner->global, words.items[0], planner->err)};
    return stage->base != NULL;
}

static bool add_global_args(struct planner *planner, const struct instruction *instruction)
{
    if (!same_text(instruction->keyword, "ARG"))
        return error_invalid(planner->err, "only ARG may come before the first FROM");
    OWNED(strings) struct strings lines = {0};
    list_args(planner, instruction, &lines);
    for (size_t i = 0; i < lines.count; i++)
        if (!image_settings_apply(&planner->global, lines.items[i], planner->err))
            return false;
    return true;
}

static bool find_stages(struct planner *planner)
{
    const struct dockerfile *file = planner->file;
    for (size_t i = 0; i < file->count; i++) {
        const struct instruction *instruction = &file->instructions[i];
        if (!check_instruction(instruction, planner->err))
            return blame(planner, instruction);
        if (same_text(instruction->keyword, "FROM") && !add_stage(planner, instruction))
            return blame(planner, instruction);
        if (planner->stage_count)
            planner->stages[planner->stage_count - 1].end = instruction + 1;
        else if (!add_global_args(planner, instruction))
            return blame(planner, instruction);
    }
    return planner->stage_count || error_invalid(planner->err, "%s has no FROM", file->label);
}

/* Among the first `count` stages. */
static struct stage *stage_named(const struct planner *planner, const char *name, size_t count)
{
    for (size_t i = count; i-- > 0;)
        if (planner->stages[i].name && strcasecmp(planner->stages[i].name, name) == 0)
            return &planner->stages[i];
    return NULL;
}

static bool add_setting(struct planner *planner, struct stage *stage, const char *line)
{
    json_t *lines = json_object_get(stage->layers, "settings");
    json_array_append_new(lines, json_lossy_text(line));
    size_t size = 0;
    for (size_t i = 0; i < json_array_size(lines); i++)
        size += json_string_length(json_array_get(lines, i));
    if (size > SETTINGS_BYTES_MAX)
        return error_invalid(planner->err, "ARG and ENV come to more than the limit of 256K");
    return image_settings_apply(&stage->settings, line, planner->err);
}

static json_t *describe(const struct instruction *instruction)
{
    OWNED(buffer) struct buffer text = {0};
    buffer_add(&text, instruction->keyword);
    for (size_t i = 0; i < instruction->flags.count; i++)
        buffer_printf(&text, " %s", instruction->flags.items[i]);
    buffer_printf(&text, " %s", instruction->arguments);
    return json_lossy_string(text.data, text.size < SHOWN_CHARACTERS_MAX ? text.size : SHOWN_CHARACTERS_MAX);
}

/* The step belongs to the planner. NULL past the limit. */
static json_t *add_step(struct planner *planner, const char *action, const struct instruction *instruction,
                        const char *image, const json_t *layers)
{
    if (json_array_size(planner->steps) == BUILD_STEPS_MAX) {
        error_invalid(planner->err, "more than the limit of %d steps; join some RUN instructions", BUILD_STEPS_MAX);
        return NULL;
    }
    json_t *step =
        json_pack("{ss so si so so}", "action", action, "step", describe(instruction), "line", (int)instruction->line,
                  "image", json_lossy_text(image), "layers", layers ? json_deep_copy(layers) : json_object());
    json_array_append_new(planner->steps, step);
    return step;
}

/* A step whose layer becomes part of the stage. */
static json_t *add_layer(struct planner *planner, struct stage *stage, const char *action,
                         const struct instruction *instruction)
{
    json_t *step = add_step(planner, action, instruction, stage->image, stage->layers);
    json_array_append_new(json_object_get(stage->layers, "steps"),
                          json_integer((json_int_t)json_array_size(planner->steps) - 1));
    return step && add_setting(planner, stage, "STEP") ? step : NULL;
}

/* A cache may always be empty, so it is a folder that stays out of the layer. */
static bool add_mount(const char *options, json_t *caches, struct error *err)
{
    OWNED_MEMORY char *copy = xstrdup(options);
    const char *type = "bind", *target = NULL;
    bool has_source = false;
    for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
        const char *name = strsep(&value, "=");
        if (same_text(name, "type") && value)
            type = value;
        if (TEXT_IS_ONE_OF(name, "target", "dst", "destination"))
            target = value;
        has_source |= same_text(name, "from");
    }
    if (!TEXT_IS_ONE_OF(type, "cache", "tmpfs") || has_source)
        return error_invalid(err, "RUN --mount=type=%.20s%s is not supported; COPY the files instead", type,
                             has_source ? ",from" : "");
    if (!target)
        return error_invalid(err, "RUN --mount needs a target");
    json_array_append_new(caches, json_lossy_text(target));
    return true;
}

static char *shell_line(const struct instruction *instruction, bool *is_script)
{
    const bool only_a_document = instruction->document_count == 1 && starts_with(instruction->arguments, "<<") &&
                                 !strpbrk(instruction->arguments + 2 + strspn(instruction->arguments + 2, "- "), " \t");
    *is_script = only_a_document && starts_with(instruction->documents[0].text, "#!");
    if (only_a_document)
        return xstrdup(instruction->documents[0].text);
    struct buffer line = {0};
    buffer_printf(&line, "%s%s", instruction->arguments, instruction->document_count ? "\n" : "");
    for (size_t i = 0; i < instruction->document_count; i++)
        buffer_add(&line, instruction->documents[i].as_written);
    return buffer_take(&line);
}

static bool plan_run(struct planner *planner, struct stage *stage, const struct instruction *instruction)
{
    const char *network = find_flag(instruction, "network");
    if (network && !TEXT_IS_ONE_OF(network, "default", "none"))
        return error_invalid(planner->err, "RUN --network=%.20s is not supported; the policy gives a build its network",
                             network);
    OWNED(json) json_t *caches = json_array();
    for (size_t i = 0; i < instruction->flags.count; i++) {
        const char *mount = flag_value(instruction->flags.items[i], "mount");
        if (mount && !add_mount(mount, caches, planner->err))
            return false;
    }
    OWNED(strings) struct strings command = {0};
    bool is_script = false;
    if (!arguments_as_list(instruction->arguments, &command)) {
        OWNED_MEMORY char *line = shell_line(instruction, &is_script);
        strings_extend(&command, is_script ? NULL : (const char *const *)stage->shell.items);
        strings_add(&command, line);
    }
    if (!command.count || !*command.items[0])
        return error_invalid(planner->err, "RUN needs a command");
    json_t *step = add_layer(planner, stage, "run", instruction);
    OWNED(json)
    json_t *rest = json_pack("{so sb sO sb}", "command", json_from_strings(&command), "script", is_script, "caches",
                             caches, "offline", same_text(network, "none"));
    return step && json_object_update(step, rest) == 0;
}

static bool plan_stage(struct planner *planner, struct stage *stage);

/* `from` names an earlier stage, or an image. */
static bool plan_export(struct planner *planner, const struct stage *stage, const struct instruction *instruction,
                        const char *from, json_t *sources)
{
    const size_t earlier = (size_t)(stage - planner->stages);
    if (strchr(from, '$'))
        return error_invalid(planner->err, "--from takes no variable; add a stage FROM that image, and name it");
    OWNED_MEMORY char *name = image_settings_expand(&planner->global, from, planner->err);
    if (!name)
        return false;
    struct stage *source = stage_named(planner, name, earlier);
    const bool is_number = *name && !name[strspn(name, "0123456789")];
    if (is_number && strtoul(name, NULL, 10) < earlier)
        source = &planner->stages[strtoul(name, NULL, 10)];
    if (!source && (is_number || stage_named(planner, name, planner->stage_count)))
        return error_invalid(planner->err, "the stage \"%.60s\" must come before the one that copies from it", name);
    if (source && !plan_stage(planner, source))
        return false;
    json_t *step =
        add_step(planner, "export", instruction, source ? source->image : name, source ? source->layers : NULL);
    return step && json_object_set(step, "sources", sources) == 0;
}

/* Sources are read when the job is submitted, before the base image's variables are known. */
static bool uses_unknown_variable(const struct stage *stage, const char *word)
{
    OWNED(strings) struct strings known = {0};
    image_settings_variables(&stage->settings, &known);
    for (const char *at = word; (at = strchr(at, '$')); at++) {
        const char *start = at + 1 + (at[1] == '{');
        const size_t size = strspn(start, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
        OWNED_MEMORY char *name = xstrndup(start, size);
        const bool is_escaped = at > word && strchr("\\`'", at[-1]), has_default = start[size] == ':';
        if (size && !is_escaped && !has_default && !environment_get(&known, name))
            return true;
    }
    return false;
}

static bool add_source(const struct stage *stage, const char *word, bool is_add, json_t *sources, struct error *err)
{
    if (uses_unknown_variable(stage, word))
        return error_invalid(err, "the source %.100s uses a variable that no ARG or ENV of this stage gives a value",
                             word);
    OWNED_MEMORY char *source = image_settings_expand(&stage->settings, word, err);
    if (!source)
        return false;
    if (strstr(source, "://") || (is_add && starts_with(source, "git@")))
        return error_invalid(err, "a URL as a source is not supported; fetch it with RUN curl or RUN git clone");
    json_array_append_new(sources, json_lossy_text(source));
    return true;
}

static bool check_word(const struct stage *stage, const char *word, struct error *err)
{
    OWNED_MEMORY char *expanded = image_settings_expand(&stage->settings, word ? word : "", err);
    return expanded != NULL;
}

static bool plan_copy(struct planner *planner, struct stage *stage, const struct instruction *instruction)
{
    struct error *err = planner->err;
    const bool is_add = same_text(instruction->keyword, "ADD");
    const char *from = find_flag(instruction, "from"), *chown = find_flag(instruction, "chown");
    const char *chmod = find_flag(instruction, "chmod");
    OWNED(strings) struct strings words = {0};
    if (!arguments_as_list(instruction->arguments, &words))
        words_split(instruction->arguments, planner->file->escape, &words);
    if (words.count < 2)
        return error_invalid(err, "%s needs a source and a destination", instruction->keyword);
    if (chmod && !strchr(chmod, '$') && (!*chmod || strlen(chmod) > 5 || chmod[strspn(chmod, "01234567")]))
        return error_invalid(err, "--chmod=%.20s is not supported; give the mode in octal, as in 755", chmod);
    const char *destination = words.items[words.count - 1];
    if (!check_word(stage, destination, err) || !check_word(stage, chown, err) || !check_word(stage, chmod, err))
        return false;

    OWNED(json) json_t *sources = json_array();
    OWNED(json) json_t *documents = json_array();
    for (size_t i = 0; i + 1 < words.count; i++) {
        const bool is_document = instruction->document_count && starts_with(words.items[i], "<<");
        if (is_document && TEXT_IS_ONE_OF(words.items[i], "<<", "<<-"))
            i++;
        if (!is_document && !add_source(stage, words.items[i], is_add, sources, err))
            return false;
    }
    for (size_t i = 0; i < instruction->document_count; i++) {
        const struct here_document *document = &instruction->documents[i];
        json_array_append_new(documents, json_pack("{so so sb}", "name", json_lossy_text(document->name), "text",
                                                   json_lossy_text(document->text), "expands", document->expands));
    }
    if (from && !plan_export(planner, stage, instruction, from, sources))
        return false;
    json_t *step = add_layer(planner, stage, "copy", instruction);
    OWNED(json)
    json_t *rest =
        json_pack("{sO sO sb sb so ss* ss*}", "sources", sources, "documents", documents, "from", !!from, "unpacks",
                  is_add, "destination", json_lossy_text(destination), "chown", chown, "chmod", chmod);
    return step && json_object_update(step, rest) == 0;
}

static bool plan_instruction(struct planner *planner, struct stage *stage, const struct instruction *instruction)
{
    const char *keyword = instruction->keyword;
    if (same_text(keyword, "RUN"))
        return plan_run(planner, stage, instruction);
    if (TEXT_IS_ONE_OF(keyword, "COPY", "ADD"))
        return plan_copy(planner, stage, instruction);
    if (same_text(keyword, "SHELL")) {
        strings_cleanup(&stage->shell);
        return (arguments_as_list(instruction->arguments, &stage->shell) && stage->shell.count) ||
               error_invalid(planner->err, "SHELL takes a list, as in SHELL [\"/bin/bash\", \"-c\"]");
    }
    OWNED(strings) struct strings lines = {0};
    if (same_text(keyword, "ARG"))
        list_args(planner, instruction, &lines);
    else if (!text_among(keyword, descriptive))
        strings_addf(&lines, "%s %s", keyword, instruction->arguments);
    for (size_t i = 0; i < lines.count; i++)
        if (!add_setting(planner, stage, lines.items[i]))
            return false;
    return true;
}

static bool begin_stage(struct planner *planner, struct stage *stage)
{
    const char *platform = find_flag(stage->from, "platform");
    struct stage *parent = stage_named(planner, stage->base, (size_t)(stage - planner->stages));
    if (!*stage->base)
        return error_invalid(planner->err, "the image's name is empty; give its ARG a value before the first FROM");
    if ((platform && !check_platform(planner, platform)) || (parent && !plan_stage(planner, parent)))
        return false;
    stage->image = xstrdup(parent ? parent->image : stage->base);
    if (parent) {
        stage->layers = json_deep_copy(parent->layers);
        strings_extend(&stage->shell, (const char *const *)parent->shell.items);
        return image_settings_apply_all(&stage->settings, json_object_get(stage->layers, "settings"), planner->err);
    }
    stage->layers = json_pack("{s[] s[]}", "steps", "settings");
    strings_add_all(&stage->shell, "/bin/sh", "-c");
    return planner->file->escape == '\\' || add_setting(planner, stage, "ESCAPE `");
}

static bool plan_stage(struct planner *planner, struct stage *stage)
{
    if (stage->image)
        return true;
    if (!begin_stage(planner, stage))
        return blame(planner, stage->from);
    const struct instruction *workdir = NULL;
    for (const struct instruction *instruction = stage->from + 1; instruction < stage->end; instruction++) {
        if (!plan_instruction(planner, stage, instruction))
            return blame(planner, instruction);
        if (same_text(instruction->keyword, "WORKDIR"))
            workdir = instruction;
    }
    if (workdir && stage->settings.new_folders.count && !add_layer(planner, stage, "mkdir", workdir))
        return blame(planner, workdir);
    return true;
}

json_t *dockerfile_plan(const struct dockerfile *file, const char *target, const struct strings *args,
                        struct error *err)
{
    OWNED(planner)
    struct planner planner = {file, args, .global.escape = file->escape, .steps = json_array(), .err = err};
    err->place = (struct error_place){0};
    add_platform_args(&planner.global.args);
    if (!find_stages(&planner))
        return NULL;
    struct stage *stage =
        target ? stage_named(&planner, target, planner.stage_count) : &planner.stages[planner.stage_count - 1];
    if (!stage) {
        error_invalid(err, "%s has no stage called \"%.100s\"", file->label, target);
        return NULL;
    }
    if (!plan_stage(&planner, stage))
        return NULL;
    return json_pack("{sO so sO}", "steps", planner.steps, "image", json_lossy_text(stage->image), "layers",
                     stage->layers);
}
