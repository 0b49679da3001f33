#include "jobs/manifest/image_build.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/dockerfile/plan.h"
#include "jobs/manifest/build_context.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/shape.h"

static bool check_base(const char *image, struct error *err)
{
    if (same_text(image, "host"))
        return error_invalid(err, "a Dockerfile cannot start from the host image; use `setup.apt`, or an image such as "
                                  "debian:12");
    return image_name_check(image, err);
}

/* The guest acts on the recipe. The command is what people and guardrails see of it. */
static json_t *show_command(const json_t *step)
{
    if (json_object_get(step, "command"))
        return json_deep_copy(json_object_get(step, "command"));
    json_t *command = json_pack("[sO]", "step", json_object_get(step, "step")), *document;
    size_t index;
    json_array_foreach (json_object_get(step, "documents"), index, document)
        json_array_append(command, json_object_get(document, "text"));
    return command;
}

static bool add_step(const struct setup_maker *maker, const struct build_context *context, json_t *step,
                     struct error *err)
{
    const char *action = json_text_at(step, "action");
    const bool reads_context = same_text(action, "copy") && !json_is_true(json_object_get(step, "from"));
    if (!check_base(json_text_at(step, "image"), err))
        return false;
    OWNED_FD int files = reads_context ? file_anonymous(tar_tmp_folder(maker->tar), err) : -1;
    if (reads_context && (files < 0 || !build_context_pack(context, json_object_get(step, "sources"),
                                                           json_is_true(json_object_get(step, "unpacks")), files, err)))
        return false;
    if (reads_context)
        lseek(files, 0, SEEK_SET);
    const struct attachment attachment = {ATTACH_CODE, BUILD_FILES, .fd = files};

    OWNED(strings) struct strings hosts = {0};
    if (same_text(action, "run") && !json_is_true(json_object_get(step, "offline")))
        setup_list_hosts(maker, &hosts);
    OWNED(json)
    json_t *job = json_pack("{so ss s[]}", "command", show_command(step), "workdir", BUILD_FOLDER, "artifacts");
    OWNED(json) json_t *recipe = json_copy(step);
    json_object_del(recipe, "line"); /* so that a new comment above it causes no build */
    json_object_del(recipe, "layers");
    const struct setup_order order = {job, recipe, &hosts, .layers = json_object_get(step, "layers"),
                                      .attachment = reads_context ? &attachment : NULL};
    return setup_add(maker, &order, err);
}

static json_t *make_plan(struct dockerfile *file, const struct buffer *text, const json_t *given, struct error *err)
{
    OWNED(strings) struct strings args = {0};
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(given, "args"), name, value)
        if (json_is_string(value))
            strings_addf(&args, "%s=%s", name, json_string_value(value));
    if (!dockerfile_read(file, buffer_text(text), text->size, err))
        return NULL;
    return dockerfile_plan(file, json_text_at(given, "target"), &args, err);
}

static void warn_of_no_effect(const struct dockerfile *file, struct findings *findings)
{
    for (size_t i = 0; i < file->count; i++) {
        const struct instruction *each = &file->instructions[i];
        OWNED_MEMORY char *place = xasprintf("%s:%u", file->label, each->line);
        if (same_text(each->keyword, "ENTRYPOINT"))
            findings_add(findings, place, "dockerfile", "warned",
                         "ENTRYPOINT is not run; if the job needs it, put it in front of the job's command");
        if (same_text(each->keyword, "RUN") && strstr(each->arguments, "setcap "))
            findings_add(findings, place, "dockerfile", "warned",
                         "an image keeps no file capabilities; a job that needs one must have `user: root`");
    }
}

static void warn_of_user(const struct spec *spec, const json_t *plan, const char *label, struct findings *findings)
{
    const json_t *lines = json_object_get(json_object_get(plan, "layers"), "settings");
    const char *last = NULL;
    for (size_t i = 0; i < json_array_size(lines); i++)
        if (starts_with(json_string_value(json_array_get(lines, i)), "USER "))
            last = json_string_value(json_array_get(lines, i));
    if (!last || (spec->root && TEXT_IS_ONE_OF(last, "USER root", "USER 0")))
        return;
    findings_add(findings, label, "dockerfile", "warned", "%.200s applies only to the build; %s", last,
                 spec->root ? "the job runs as root, and can change its user with `su`"
                            : "the job runs as uid 1000, unless it has `user: root`");
}

/* Installers such as uv's and rustup put their programs there, and the job would run others, or none. */
static void warn_of_home_folders(const struct spec *spec, const json_t *plan, const char *label,
                                 struct findings *findings)
{
    const json_t *lines = json_object_get(json_object_get(plan, "layers"), "settings");
    for (size_t i = 0; !spec->root && i < json_array_size(lines); i++) {
        const char *line = json_string_value(json_array_get(lines, i));
        const bool names_home =
            strstr(line, "/root/") || strstr(line, "/home/") || strstr(line, "$HOME/") || strstr(line, "${HOME}/");
        if (!starts_with(line, "ENV ") || !strstr(line, "PATH") || !names_home)
            continue;
        findings_add(findings, label, "dockerfile", "warned",
                     "%.200s names a home folder. Outside its workdir, a job finds /root and /home empty unless it "
                     "has `user: root`",
                     line);
        return;
    }
}

bool image_build_add(const struct setup_maker *maker, struct error *err)
{
    struct manifest *manifest = maker->manifest;
    const json_t *given = json_object_get(manifest->settings, "image");
    const struct node *node = node_at_key(manifest->node, "image");
    if (maker->envelope->image) /* spec_resolve has added a finding that says so */
        return true;
    const char *folder = json_text_at(given, "build"), *name = json_text_at(given, "file");
    name = name ? name : "Dockerfile";
    OWNED(buffer) struct buffer text = {0};
    OWNED(build_context)
    struct build_context context = {maker->paths, &manifest->findings, manifest->policy->max.memory_bytes,
                                    tar_tmp_folder(maker->tar), .folder.fd = -1};
    if (!setup_check_layers(maker, "a Dockerfile", err) || !build_context_open(&context, folder, name, &text, err))
        return node_blame(node, err);

    OWNED_MEMORY char *label = join_parts(same_text(folder, ".") || *name == '/' ? "" : folder, name);
    OWNED(dockerfile) struct dockerfile file = {.label = label};
    OWNED(json) json_t *plan = make_plan(&file, &text, given, err);
    if (!plan)
        return false;
    size_t index;
    json_t *step;
    json_array_foreach (json_object_get(plan, "steps"), index, step)
        if (!add_step(maker, &context, step, err))
            return dockerfile_blame(&file, (unsigned)json_integer_at(step, "line", 1), err);
    if (!check_base(json_text_at(plan, "image"), err))
        return error_wrap(err, "%s", label);
    warn_of_no_effect(&file, &manifest->findings);
    warn_of_user(manifest->spec, plan, label, &manifest->findings);
    warn_of_home_folders(manifest->spec, plan, label, &manifest->findings);
    free(manifest->spec->image);
    manifest->spec->image = xstrdup(json_text_at(plan, "image"));
    manifest->spec->layers = json_incref(json_object_get(plan, "layers"));
    return true;
}
