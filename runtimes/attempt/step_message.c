#include "runtimes/attempt/step_message.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/environment.h"
#include "jobs/dockerfile/words.h"
#include "runtimes/attempt/gateway_link.h"
#include "runtimes/channel/frame.h"
#include "runtimes/guest/build_step.h"

/* Leaves room in the job's frame for its other fields. */
enum { STEP_BYTES_MAX = FRAME_PAYLOAD_MAX - 16 * 1024 };

struct step {
    const json_t *recipe;
    const struct image_settings *settings;
    struct buffer fields;
    struct error err;
};

static void add(struct step *step, const char *name, const char *value)
{
    fields_add(&step->fields, "arg", "%s=%s", name, value ? value : "");
}

static void add_each(struct step *step, const char *name, const struct strings *values)
{
    for (size_t i = 0; i < values->count; i++)
        add(step, name, values->items[i]);
}

static bool describe_run(struct step *step, const struct spec *spec)
{
    OWNED(strings) struct strings env = {0};
    OWNED(strings) struct strings command = {0};
    OWNED(strings) struct strings caches = {0};
    OWNED(strings) struct strings gateway = {0};
    OWNED(buffer) struct buffer sent_already = {0};
    image_settings_variables(step->settings, &env);
    gateway_describe(spec, &env, &sent_already, &gateway);
    environment_merge(&env, &gateway);
    json_to_strings(json_object_get(step->recipe, "command"), &command);
    json_to_strings(json_object_get(step->recipe, "caches"), &caches);
    add(step, "user", step->settings->user);
    add_each(step, "env", &env);
    add_each(step, "arg", &command);
    if (json_is_true(json_object_get(step->recipe, "script")))
        add(step, "script", "1");
    for (size_t i = 0; i < caches.count; i++) {
        OWNED_MEMORY char *target = image_settings_expand(step->settings, caches.items[i], &step->err);
        if (!target)
            return false;
        OWNED_MEMORY char *path = path_from(step->settings->workdir, target);
        add(step, "cache", path);
        fields_add(&step->fields, "layer_ignores", "%s", path);
    }
    return true;
}

static bool add_flag(struct step *step, const char *name)
{
    const char *word = json_text_at(step->recipe, name);
    OWNED_MEMORY char *value = word ? image_settings_expand(step->settings, word, &step->err) : NULL;
    if (value)
        add(step, name, value);
    return value || !word;
}

static bool add_document(struct step *step, const json_t *document)
{
    OWNED(strings) struct strings variables = {0};
    image_settings_variables(step->settings, &variables);
    const char *written = json_text_at(document, "text"), *name = json_text_at(document, "name");
    const bool expands = json_is_true(json_object_get(document, "expands"));
    OWNED_MEMORY char *text = expands ? document_expand(written, &variables, &step->err) : xstrdup(written);
    if (text)
        fields_add(&step->fields, "arg", "document=%s/%s", basename(name), text);
    return text != NULL;
}

static bool describe_copy(struct step *step)
{
    const json_t *documents = json_object_get(step->recipe, "documents");
    OWNED_MEMORY char *written =
        image_settings_expand(step->settings, json_text_at(step->recipe, "destination"), &step->err);
    if (!written)
        return false;
    OWNED_MEMORY char *path = path_from(step->settings->workdir, written);
    const bool is_folder = TEXT_IS_ONE_OF(basename(written), "", ".", "..");
    fields_add(&step->fields, "arg", "destination=%s%s", path, is_folder && path[1] ? "/" : "");
    const bool from_stage = json_is_true(json_object_get(step->recipe, "from"));
    add(step, "files", from_stage ? SETUP_FOLDER EXPORTED_FILES : BUILD_FOLDER "/" BUILD_FILES);
    for (size_t i = 0; i < json_array_size(documents); i++)
        if (!add_document(step, json_array_get(documents, i)))
            return false;
    return add_flag(step, "chown") && add_flag(step, "chmod");
}

static bool describe(struct step *step, const struct spec *spec)
{
    const char *action = json_text_at(step->recipe, "action");
    const json_t *sources = json_object_get(step->recipe, "sources");
    add(step, "action", action);
    add(step, "workdir", step->settings->workdir ? step->settings->workdir : "/");
    add_each(step, "new_folder", &step->settings->new_folders);
    for (size_t i = 0; same_text(action, "export") && i < json_array_size(sources); i++) {
        OWNED_MEMORY char *path = path_from("/", json_string_value(json_array_get(sources, i)));
        add(step, "source", path);
    }
    if ((same_text(action, "run") && !describe_run(step, spec)) || (same_text(action, "copy") && !describe_copy(step)))
        return false;
    return step->fields.size <= STEP_BYTES_MAX ||
           error_invalid(&step->err, "the step and its variables come to more than the limit of 112K");
}

void step_message_write(const struct spec *spec, const struct image *image, struct buffer *fields)
{
    fields_add(fields, "layer", "%s", SETUP_ARTIFACT);
    if (!spec_is_dockerfile_step(spec)) {
        fields_add(fields, "layer_ignores", "/workspace");
        return;
    }
    fields_add(fields, "arg", "/proc/self/exe");
    fields_add(fields, "arg", GUEST_STEP_ARGUMENT);
    struct step step = {spec->setup, .settings = &image->settings};
    if (describe(&step, spec))
        buffer_append(fields, step.fields.data, step.fields.size);
    else
        fields_add(fields, "arg", "problem=%s", step.err.message);
    buffer_cleanup(&step.fields);
}
