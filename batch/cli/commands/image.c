#include <string.h>

#include "batch/command/command.h"
#include "jobs/base/units.h"
#include "runtimes/images/catalog.h"
#include "runtimes/images/import.h"
#include "runtimes/images/reference.h"
#include "runtimes/sandbox/backend.h"

static void say(void *context, const char *line)
{
    (void)context;
    notice("%s", line);
}

static const struct progress on_stderr = {.say = say};

static json_t *describe(const json_t *image, enum record_format format)
{
    int64_t size_bytes = json_integer_at(image, "size_bytes", 0);
    bool for_people = format == FORMAT_TEXT;
    const char *digest = json_text_at(image, "digest");
    return json_pack("{sO ss% so sO? so}", "name", json_object_get(image, "name"), "digest", digest,
                     for_people ? strlen("sha256:") + 12 : strlen(digest), for_people ? "size" : "size_bytes",
                     for_people ? json_string(size_text(size_bytes).text) : json_integer(size_bytes), "source",
                     json_object_get(image, "source"), "added_at", record_time(json_integer_at(image, "added_ms", -1)));
}

static bool print_images(const struct invocation *call, const json_t *images, struct error *err)
{
    OWNED(records) struct records *records = records_new(call->format);
    const char *size = call->format == FORMAT_TEXT ? "size" : "size_bytes";
    records_columns(records, (const char *const[]){"name", "digest", size, "source", "added_at", NULL});
    for (size_t i = 0; i < json_array_size(images); i++)
        if (!records_add_new(records, describe(json_array_get(images, i), call->format), err))
            return false;
    return records_finish(records, err);
}

static bool add_record(const struct config *config, const char *name, json_t *images, struct error *err)
{
    OWNED_MEMORY char *full = reference_full(name, err);
    json_t *image;
    if (!full || !catalog_find(config, full, &image, err))
        return false;
    json_array_append_new(images, image);
    return true;
}

static bool import_from(const struct config *config, const struct import_plan *plan, struct error *err)
{
    for (const struct backend *const *each = backends; *each && !file_exists(plan->path); each++) {
        const char *prefix = (*each)->import_prefix;
        if (prefix && starts_with(plan->path, prefix))
            return (*each)->import_image(config, plan->name, plan->path + strlen(prefix), &on_stderr, err);
    }
    return image_import(config, plan, &on_stderr, err);
}

static bool run_import(struct invocation *call, struct error *err)
{
    const struct import_plan plan = {
        .name = call->arguments.items[0], .path = call->arguments.items[1], .pick = flag_text(call, "pick")};
    OWNED(json) json_t *images = json_array();
    return import_from(call->config, &plan, err) && add_record(call->config, plan.name, images, err) &&
           print_images(call, images, err);
}

static bool run_pull(struct invocation *call, struct error *err)
{
    OWNED(json) json_t *images = json_array();
    for (size_t i = 0; i < call->arguments.count; i++)
        if (!image_pull(call->config, call->arguments.items[i], true, &on_stderr, err) ||
            !add_record(call->config, call->arguments.items[i], images, err))
            return false;
    return print_images(call, images, err);
}

static bool run_ls(struct invocation *call, struct error *err)
{
    OWNED(json) json_t *images = json_array();
    return catalog_list(call->config, images, err) && print_images(call, images, err);
}

static bool run_rm(struct invocation *call, struct error *err)
{
    for (size_t i = 0; i < call->arguments.count; i++)
        if (!catalog_remove(call->config, call->arguments.items[i], err))
            return false;
    return true;
}

static const struct command import = {
    .name = "import",
    .arguments = "NAME PATH",
    .summary = "Add an image from a folder, an archive or Docker",
    .description = "PATH is a root folder, a root tar, an OCI layout (a folder or a tar) or a `docker save` archive. "
                   "A tar may be compressed, and - reads one from stdin. docker-daemon:IMAGE is one that Docker has. "
                   "An image of the same name is replaced.",
    .least_arguments = 2,
    .most_arguments = 2,
    .flag_sets = FLAGS_RECORDS,
    .flags = (const struct flag[]){{"pick", 0, "TAG", "the image to take from an archive that holds several"}, {0}},
    .run = run_import,
};

static const struct command pull = {
    .name = "pull",
    .arguments = "NAME...",
    .summary = "Fetch images from a registry, or bring them up to date",
    .description = "Pulls with skopeo, and so with its logins and registry settings. A policy's `images` patterns "
                   "bind only what a job pulls by itself.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_RECORDS,
    .run = run_pull,
};

static const struct command ls = {
    .name = "ls",
    .summary = "List the imported and pulled images",
    .flag_sets = FLAGS_RECORDS,
    .run = run_ls,
};

static const struct command rm = {
    .name = "rm",
    .arguments = "NAME...",
    .summary = "Remove images",
    .description = "A running job keeps its image's files, which `gc` removes later.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .run = run_rm,
};

const struct command command_image = {
    .name = "image",
    .group = GROUP_PREPARE,
    .summary = "Manage the images that jobs run in",
    .subcommands = (const struct command *const[]){&import, &pull, &ls, &rm, NULL},
};
