#include "jobs/manifest/submission.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/text.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/manifest.h"
#include "jobs/manifest/needs.h"
#include "jobs/manifest/resolve.h"
#include "jobs/manifest/setup.h"
#include "jobs/manifest/shape.h"
#include "jobs/manifest/slips.h"

struct submission {
    const struct envelope *envelope;
    struct tar *tar;
    struct documents **files; /* kept for the positions in later errors */
    size_t file_count;
    struct policy **policies;
    size_t policy_count;
    struct manifest *manifests;
    size_t *first_jobs; /* for each manifest, the index of its first job */
    size_t manifest_count;
    size_t job_count;
};

void job_cleanup(struct job *job)
{
    spec_free(job->spec);
    findings_cleanup(&job->findings);
    free(job->rejection);
    *job = (struct job){0};
}

struct submission *submission_new(const struct envelope *envelope)
{
    struct submission *submission = xcalloc(1, sizeof(*submission));
    submission->envelope = envelope;
    submission->tar = tar_new(envelope->config->tmp_folder);
    return submission;
}

static const struct policy *load_policy(struct submission *submission, const struct manifest *manifest,
                                        struct error *err)
{
    const struct envelope *envelope = submission->envelope;
    const char *name = policy_choose(envelope, manifest->settings, manifest->node, err);
    if (!name)
        return NULL;
    for (size_t i = 0; i < submission->policy_count; i++)
        if (same_text(submission->policies[i]->name, name))
            return submission->policies[i];

    struct policy *policy = envelope->policy_text ? policy_restore(envelope->policy_text, err)
                                                  : policy_load(envelope->config->home, name, err);
    if (!policy) {
        node_blame(envelope->policy ? NULL : node_at_key(manifest->node, "policy"), err);
        return NULL;
    }
    submission->policies = array_grow(submission->policies, submission->policy_count, sizeof(void *));
    return submission->policies[submission->policy_count++] = policy;
}

static bool too_many_jobs(const struct node *node, struct error *err)
{
    return node_error(node, err, "a submission holds at most 100,000 jobs; split it");
}

static bool add_manifest(struct submission *submission, const struct node *node, const struct request *request,
                         const struct path_access *paths, struct error *err)
{
    size_t count = submission->manifest_count;
    *APPEND(submission->first_jobs, count) = submission->job_count;
    struct manifest *manifest = APPEND(submission->manifests, submission->manifest_count);
    manifest->node = node;
    if (!(manifest->settings = schema_read(&manifest_shape, node, "a job", err)) ||
        !(manifest->policy = load_policy(submission, manifest, err)) ||
        !manifest_resolve(manifest, submission->envelope, request, paths, err))
        return false;
    submission->job_count += manifest->matrix.count;
    return submission->job_count <= SUBMISSION_JOBS_MAX || too_many_jobs(node, err);
}

/* A crontab's CRON_TZ=ZONE becomes `timezone`. */
static bool move_zone(json_t *schedule, const struct node *node, struct error *err)
{
    const char *expression = json_text_at(schedule, "cron"), *named = json_text_at(schedule, "timezone");
    OWNED_MEMORY char *zone = cron_take_zone(&expression);
    if (zone && named && strcasecmp(zone, named) != 0)
        return node_error(node, err, "the schedule names two time zones, %.100s and %.100s; remove one", zone, named);
    if (zone) {
        json_object_set_new(schedule, "timezone", json_string(zone));
        json_object_set_new(schedule, "cron", json_string(expression));
    }
    return true;
}

static bool read_timetable(struct manifest *manifest, struct error *err)
{
    json_t *schedule = json_object_get(manifest->settings, "schedule");
    const struct node *node = node_at_key(manifest->node, "schedule");
    struct timetable *out = &manifest->timetable;
    if (!move_zone(schedule, node, err))
        return false;
    *out = (struct timetable){
        .cron = json_text_at(schedule, "cron"),
        .timezone = json_text_at(schedule, "timezone"),
        .overlap = choice_index(overlap_names, json_text_at(schedule, "overlap")),
        .catch_up = choice_index(catch_up_names, json_text_at(schedule, "catch_up")),
    };
    OWNED(cron) struct cron *in_utc = cron_parse(out->cron, NULL, err);
    OWNED(cron) struct cron *in_zone = in_utc ? cron_parse(out->cron, out->timezone, err) : NULL;
    if (in_zone && cron_surprise(in_zone))
        slip_add(&manifest->findings, node_at_key(node, "cron"), "cron \"%.100s\": %s", out->cron,
                 cron_surprise(in_zone));
    return in_zone || node_blame(node_at_key(node, in_utc ? "timezone" : "cron"), err);
}

/* A schedule covers its whole file: the manifests from `first` on. */
static bool settle_schedule(struct submission *submission, size_t first, struct error *err)
{
    struct manifest *scheduled = NULL, *keyed = NULL;
    for (size_t i = first; i < submission->manifest_count; i++) {
        struct manifest *manifest = &submission->manifests[i];
        const json_t *schedule = json_object_get(manifest->settings, "schedule");
        if (schedule && scheduled && !json_equal(schedule, json_object_get(scheduled->settings, "schedule")))
            return node_error(node_at_key(manifest->node, "schedule"), err,
                              "a schedule covers its whole file, and an "
                              "earlier job has a different one; move this job to a file of its own");
        scheduled = !scheduled && schedule ? manifest : scheduled;
        keyed = !keyed && manifest->spec->key ? manifest : keyed;
    }
    if (!scheduled)
        return true;
    if (keyed)
        return node_error(node_at_key(keyed->node, "key"), err,
                          "\"key\" and \"schedule\" exclude each other, as every "
                          "firing would give the first one's job; remove the key");
    return read_timetable(scheduled, err);
}

/* A document is a job, or a list of jobs, which is how JSON holds several. */
static size_t jobs_in(const struct node *root)
{
    return root->kind == NODE_LIST ? root->count : 1;
}

/* Takes `file`, which is NULL after a failure. Every job is checked before any input is read. */
static bool add_documents(struct submission *submission, struct documents *file, const struct request *request,
                          struct error *err)
{
    if (!file)
        return false;
    submission->files = array_grow(submission->files, submission->file_count, sizeof(void *));
    submission->files[submission->file_count++] = file;
    size_t first = submission->manifest_count, count = 0;
    for (size_t i = 0; i < file->count; i++)
        if (submission->job_count + (count += jobs_in(file->roots[i])) > SUBMISSION_JOBS_MAX)
            return too_many_jobs(file->roots[i], err);
    if (!count)
        return node_error((&(struct node){.file = file, .line = 1, .column = 1}), err,
                          "the manifest is empty; a job needs \"command\" or \"script\"");

    const struct envelope *envelope = submission->envelope;
    OWNED(path_access) struct path_access paths = {0};
    if (!path_access_init(&paths, envelope->config->home, request->folder, &envelope->allow_paths, err))
        return false;
    paths.remote = envelope->remote;
    for (size_t i = 0; i < file->count; i++)
        for (size_t j = 0; j < jobs_in(file->roots[i]); j++)
            if (!add_manifest(submission, node_at_index(file->roots[i], j), request, &paths, err))
                return false;
    if (!settle_schedule(submission, first, err))
        return false;
    for (size_t i = first; i < submission->manifest_count; i++)
        if (!manifest_pack(&submission->manifests[i], request, &paths, submission->tar, err) ||
            !setup_prepare(&submission->manifests[i], envelope, request, &paths, submission->tar, err))
            return false;
    return true;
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
        return add_documents(submission, documents_read("stdin", STDIN_FILENO, err),
                             &(struct request){.default_name = "stdin"}, err);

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
    return add_documents(submission, documents_read(path, fd, err),
                         &(struct request){.folder = folder, .default_name = stem}, err);
}

bool submission_add_text(struct submission *submission, const char *label, const char *folder, const char *text,
                         size_t size, struct error *err)
{
    OWNED_MEMORY char *stem = stem_of(label ? label : "");
    return add_documents(submission, documents_parse(label, text, size, err),
                         &(struct request){.folder = folder, .default_name = stem}, err);
}

bool submission_add_request(struct submission *submission, const struct request *request, struct error *err)
{
    return add_documents(submission, documents_parse(NULL, request->manifest, strlen(request->manifest), err), request,
                         err);
}

bool submission_finish(struct submission *submission, struct error *err)
{
    return needs_check(submission->manifests, submission->manifest_count, err);
}

size_t submission_count(const struct submission *submission)
{
    return submission->job_count;
}

struct job submission_job(const struct submission *submission, size_t index)
{
    size_t low = 0, high = submission->manifest_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(submission->first_jobs[middle] <= index ? &low : &high) = middle;
    }
    struct job job = manifest_job(&submission->manifests[low], index - submission->first_jobs[low]);
    job.document = low;
    return job;
}

void submission_findings(const struct submission *submission, struct findings *out)
{
    for (size_t i = 0; i < submission->manifest_count; i++) {
        const struct manifest *manifest = &submission->manifests[i];
        findings_extend(out, &manifest->findings);
        for (size_t k = 0; k < manifest->variant_count; k++)
            findings_extend(out, &manifest->variants[k].findings);
    }
}

void submission_blame_need(const struct submission *submission, const char *name, struct error *err)
{
    const struct manifest *found = NULL;
    for (size_t i = submission->manifest_count; i-- > 0;) {
        const struct manifest *manifest = &submission->manifests[i];
        if (strings_contain(&manifest->spec->needs, name) || (!found && needs_vary(manifest)))
            found = manifest;
    }
    if (found)
        node_blame(place_of_need(found, name), err);
}

struct job submission_setup(const struct submission *submission, const struct job *job)
{
    struct job build = manifest_job(&submission->manifests[job->document].setup->build, 0);
    free(build.spec->image);
    build.spec->image = xstrdup(job->spec->image);
    return build;
}

const struct policy *submission_policy(const struct submission *submission, size_t index)
{
    return index < submission->policy_count ? submission->policies[index] : NULL;
}

const struct timetable *submission_timetable(const struct submission *submission, const char **name)
{
    for (size_t i = 0; i < submission->manifest_count; i++) {
        const struct manifest *manifest = &submission->manifests[i];
        if (!manifest->timetable.cron)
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
    for (size_t i = 0; i < submission->manifest_count; i++) {
        setup_free(submission->manifests[i].setup);
        manifest_cleanup(&submission->manifests[i]);
    }
    for (size_t i = 0; i < submission->policy_count; i++)
        policy_free(submission->policies[i]);
    for (size_t i = 0; i < submission->file_count; i++)
        documents_free(submission->files[i]);
    free(submission->manifests);
    free(submission->first_jobs);
    free(submission->policies);
    free(submission->files);
    tar_free(submission->tar);
    free(submission);
}
