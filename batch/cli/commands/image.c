#include <string.h>

#include "batch/cli/follow.h"
#include "batch/cli/summary.h"
#include "batch/client/operator.h"
#include "batch/command/command.h"
#include "jobs/base/signals.h"
#include "jobs/base/units.h"
#include "runtimes/images/catalog.h"
#include "runtimes/images/import.h"
#include "runtimes/images/reference.h"
#include "runtimes/sandbox/backend.h"

static const struct progress on_stderr = {.say = notice_progress};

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

static json_t *describe_build(const struct invocation *call, struct error *err)
{
    OWNED(strings) struct strings args = {0};
    for (size_t i = 0; i < call->value_count; i++) {
        const struct flag_value *given = &call->values[i];
        if (!same_text(given->flag->name, "build-arg"))
            continue;
        if (!strchr(given->text, '=')) {
            error_invalid(err, "--build-arg takes NAME=VALUE, and \"%s\" has no \"=\"", given->text);
            return NULL;
        }
        strings_add(&args, given->text);
    }
    return json_pack("{s{ss so so so}}", "image", "build", ".", "file", json_lossy_text(flag_text(call, "file")),
                     "target", json_lossy_text(flag_text(call, "target")), "args", json_from_strings(&args));
}

/* Submits a job that has no command. It needs each step, and shows that a sandbox starts on the result. */
static bool await_build(struct invocation *call, const char *folder, int64_t *id, struct error *err)
{
    OWNED(json) json_t *manifest = describe_build(call, err);
    const struct request request = {.folder = folder, .default_name = "image-build", .step = STEP_PUT};
    if (!manifest)
        return false;
    json_object_set_new(manifest, "workdir", json_string("/workspace")); /* the image's own may be only root's */
    OWNED(submission) struct submission *submission = request_prepare(&call->envelope, manifest, request, err);
    if (!submission || !client_open(&call->client, err))
        return false;
    OWNED_FD int signal_fd = signals_open(err);
    OWNED(receipt) struct receipt jobs = {0};
    OWNED(job_state) struct job_state job = {0};
    struct waiting waiting = {.execute = true, .stop_fd = signal_fd};
    if (signal_fd < 0 || !client_submit(&call->caller, submission, 0, &jobs, err) ||
        !follow_jobs(&(struct follower){.caller = &call->caller}, &jobs, &waiting, err) ||
        !client_job_state(&call->caller, jobs.ids.items[0], &job, err))
        return false;
    *id = jobs.ids.items[0];
    call->exit_code = waiting_exit_code(&waiting, 1);
    if (call->exit_code)
        summary_notice(&job);
    return true;
}

static bool run_build(struct invocation *call, struct error *err)
{
    const char *name = call->arguments.items[0];
    OWNED_MEMORY char *full = reference_full(name, err);
    OWNED_MEMORY char *folder = full ? path_absolute(call->arguments.items[1], err) : NULL;
    if (!folder)
        return false;
    if (TEXT_IS_ONE_OF(name, IMAGE_HOST, IMAGE_SCRATCH) || strchr(name, '@'))
        return error_invalid(err, "\"%s\" is built in, or names a digest; choose another name", name);
    if (call->envelope.image)
        return error_invalid(err, "--image does not apply; the Dockerfile's FROM names the base image");
    int64_t id;
    if (!await_build(call, folder, &id, err))
        return false;
    if (call->exit_code)
        return true;
    OWNED(json) json_t *images = json_array();
    return client_keep_image(&call->client, id, name, folder, err) && add_record(call->config, name, images, err) &&
           print_images(call, images, err);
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
                   "A tar may be compressed, and - reads one from stdin. docker-daemon:IMAGE takes an image from the "
                   "Docker daemon. "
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
    .description = "Pulls use skopeo, with its logins and registry settings. A policy's `images` patterns do not limit "
                   "this command, only the images that a job may pull.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_RECORDS,
    .run = run_pull,
};

static const struct command build = {
    .name = "build",
    .arguments = "NAME DIR",
    .summary = "Build an image from a Dockerfile, without Docker",
    .description = "Each step runs in a sandbox, with the network that the policy gives set-ups: none under strict. A "
                   "step that has not changed is not run again. An image of the same name is replaced.",
    .least_arguments = 2,
    .most_arguments = 2,
    .flag_sets = FLAGS_RECORDS | FLAGS_ENVELOPE,
    .flags = (const struct flag[]){{"file", 'f', "PATH", "the Dockerfile, from DIR (default: Dockerfile)"},
                                   {"target", 0, "STAGE", "the stage to build (default: the last)"},
                                   {"build-arg", 0, "NAME=VALUE", "the value of an ARG; may be repeated"},
                                   {0}},
    .run = run_build,
};

static const struct command ls = {
    .name = "ls",
    .summary = "List the imported, pulled and built images",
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
    .subcommands = (const struct command *const[]){&import, &pull, &build, &ls, &rm, NULL},
};
