#include "jobs/manifest/submission.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/text.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/needs.h"
#include "jobs/manifest/setup.h"
#include "jobs/manifest/submission_sent.h"

struct submission *submission_new(const struct envelope *envelope)
{
    struct submission *submission = xcalloc(1, sizeof(*submission));
    submission->envelope = envelope;
    submission->tar = tar_new(envelope->config->tmp_folder);
    submission->manifests.fd = -1;
    submission->needed = json_object();
    submission->sent =
        (struct sent_files){.recording = envelope->for_server, .tmp_folder = envelope->config->tmp_folder};
    if (envelope->for_server) {
        submission->sent.seen = json_object();
        submission->recorded = json_array();
    }
    return submission;
}

static bool add_documents(struct submission *submission, const char *label, const char *text, size_t size,
                          const struct request *request, struct error *err)
{
    const struct envelope *envelope = submission->envelope;
    OWNED(path_access) struct path_access paths = {0};
    if (!path_access_init(&paths, envelope->config->home, request->folder, &envelope->allow_paths, err))
        return false;
    paths.remote = envelope->remote;
    if (envelope->for_server)
        return submission_record(submission, label, text, size, request, &paths, err);
    return submission_read(submission, label, text, size, request, &paths, err);
}

static bool add_stream(struct submission *submission, const char *label, int fd, const struct request *request,
                       struct error *err)
{
    OWNED(buffer) struct buffer text = {0};
    return documents_read_text(label, fd, &text, err) &&
           add_documents(submission, label, buffer_text(&text), text.size, request, err);
}

/* The file's stem, made fit to be a job's name. */
static char *stem_of(const char *path)
{
    OWNED_MEMORY char *name = base_name(path);
    const char *dot = strrchr(name, '.');
    struct buffer stem = {0};
    text_append_inert(&stem, name, dot && dot > name ? (size_t)(dot - name) : strlen(name), false);
    buffer_add(&stem, stem.size ? "" : "job");
    return buffer_take(&stem);
}

/* NULL for /dev/stdin, a shell's <(...) and any other manifest that is not a file in a folder. */
static char *folder_of(const char *path, const struct stat *status)
{
    OWNED_MEMORY char *copy = xstrdup(path);
    OWNED_MEMORY char *folder = S_ISREG(status->st_mode) ? realpath(dirname(copy), NULL) : NULL;
    return folder && !same_text(folder, "/dev") && !starts_with(folder, "/proc/") ? TAKE(folder) : NULL;
}

bool submission_add_file(struct submission *submission, const char *path, struct error *err)
{
    if (same_text(path, "-"))
        return add_stream(submission, "stdin", STDIN_FILENO, &(struct request){.default_name = "stdin"}, err);

    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0) {
        error_format(err, ERROR_INVALID, errno, "cannot read the manifest %s", path);
        return false;
    }
    if (S_ISDIR(status.st_mode))
        return error_invalid(err, "%s is a folder; name the manifests in it, as in %s/*.yaml", path, path);
    OWNED_MEMORY char *folder = folder_of(path, &status);
    OWNED_MEMORY char *stem = stem_of(path);
    OWNED_MEMORY char *name = base_name(path);
    if (folder && !submission->envelope->remote)
        buffer_printf(&submission->sources, "%s%s/%s", submission->sources.size ? "\n" : "", folder, name);
    return add_stream(submission, path, fd, &(struct request){.folder = folder, .default_name = stem}, err);
}

bool submission_add_text(struct submission *submission, const char *label, const char *folder, const char *text,
                         size_t size, struct error *err)
{
    OWNED_MEMORY char *stem = stem_of(label ? label : "");
    return add_documents(submission, label, text, size, &(struct request){.folder = folder, .default_name = stem}, err);
}

bool submission_add_request(struct submission *submission, const struct request *request, struct error *err)
{
    return add_documents(submission, NULL, request->manifest, strlen(request->manifest), request, err);
}

bool submission_finish(struct submission *submission, struct error *err)
{
    return submission->recorded || needs_check(&submission->manifests, submission->needed, err);
}

const char *submission_sources(const struct submission *submission)
{
    return submission->sources.data;
}

size_t submission_count(const struct submission *submission)
{
    return submission->job_count;
}

struct job submission_job(const struct submission *submission, size_t index)
{
    const struct manifest_list *list = &submission->manifests;
    index = submission->order[index];
    size_t low = 0, high = list->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (list->items[middle].first_job <= index)
            low = middle;
        else
            high = middle;
    }
    struct job job = manifest_list_job(list, low, index - list->items[low].first_job);
    job.document = low;
    job.matrix = list->items[low].document;
    return job;
}

/* The parts of a matrix mostly have the findings of the first, in the same order. */
static void add_other_findings(struct findings *out, const struct findings *own, const struct findings *first)
{
    for (size_t i = 0; i < own->count; i++)
        if (i >= first->count || !same_text(own->items[i].source, first->items[i].source) ||
            !same_text(own->items[i].detail, first->items[i].detail))
            findings_extend(out, &(struct findings){&own->items[i], 1});
}

void submission_findings(const struct submission *submission, struct findings *out)
{
    const struct manifest_list *list = &submission->manifests;
    for (size_t i = 0; i < list->count; i++) {
        const struct manifest *manifest = list->items[i].manifest;
        OWNED(job) struct job job = list->items[i].has_findings ? manifest_list_job(list, i, 0) : (struct job){0};
        if (manifest && list->items[i].document != i)
            add_other_findings(out, &manifest->findings, &list->items[list->items[i].document].manifest->findings);
        else
            findings_extend(out, manifest ? &manifest->findings : &job.findings);
        for (size_t k = 0; manifest && k < manifest->variant_count; k++)
            findings_extend(out, &manifest->variants[k].findings);
    }
}

bool submission_needs(const struct submission *submission, const char *name)
{
    return json_object_get(submission->needed, name) != NULL;
}

void submission_blame_need(const struct submission *submission, const char *name, struct error *err)
{
    const struct manifest_list *list = &submission->manifests;
    size_t found = SIZE_MAX;
    for (size_t i = list->count; i-- > 0;) {
        const struct manifest *manifest = list->items[i].manifest;
        OWNED(job) struct job job = list->items[i].has_needs ? manifest_list_job(list, i, 0) : (struct job){0};
        const struct spec *spec = manifest ? manifest->spec : job.spec;
        if ((spec && strings_contain(&spec->needs, name)) || (found == SIZE_MAX && manifest && needs_vary(manifest)))
            found = i;
    }
    if (found != SIZE_MAX)
        manifest_list_blame_need(list, found, name, err);
}

size_t submission_setup_count(const struct submission *submission, const struct job *job)
{
    return job->spec->setup ? manifest_list_setup(&submission->manifests, job->document)->index + 1 : 0;
}

struct job submission_setup(const struct submission *submission, const struct job *job, size_t index)
{
    const struct setup *setup = manifest_list_setup(&submission->manifests, job->document);
    while (setup->index > index)
        setup = setup->before;
    struct job build = manifest_job(&setup->build, 0);
    const char *stage_image = json_text_at(build.spec->setup, "image");
    free(build.spec->image);
    build.spec->image = xstrdup(stage_image ? stage_image : job->spec->image);
    return build;
}

const struct policy *submission_policy(const struct submission *submission, size_t index)
{
    return index < submission->policy_count ? submission->policies[index] : NULL;
}

const struct timetable *submission_timetable(const struct submission *submission, const char **name)
{
    for (size_t i = 0; i < submission->manifests.count; i++) {
        const struct manifest *manifest = submission->manifests.items[i].manifest;
        if (!manifest || !manifest->timetable.cron)
            continue;
        if (name)
            *name = manifest->spec->name;
        return &manifest->timetable;
    }
    return NULL;
}

void submission_free(struct submission *submission)
{
    if (!submission)
        return;
    manifest_list_cleanup(&submission->manifests);
    for (size_t i = 0; i < submission->policy_count; i++)
        policy_free(submission->policies[i]);
    for (size_t i = 0; i < submission->file_count; i++)
        documents_free(submission->files[i]);
    json_decref(submission->needed);
    json_decref(submission->recorded);
    sent_files_cleanup(&submission->sent);
    free(submission->order);
    buffer_cleanup(&submission->sources);
    free(submission->policies);
    free(submission->files);
    tar_free(submission->tar);
    free(submission);
}
