#include "jobs/manifest/submission.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/text.h"
#include "jobs/manifest/contents.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/manifest_list.h"
#include "jobs/manifest/matrix_parts.h"
#include "jobs/manifest/needs.h"
#include "jobs/manifest/resolve.h"
#include "jobs/manifest/sent_request.h"
#include "jobs/manifest/setup.h"
#include "jobs/manifest/shape.h"
#include "jobs/manifest/warnings.h"
#include "jobs/policy/languages.h"

/* Documents past these are set aside as soon as they are packed. */
enum { DOCUMENTS_HELD_MAX = 256 };

struct submission {
    const struct envelope *envelope;
    struct tar *tar;
    struct documents **files; /* kept for the positions in later errors */
    size_t file_count;
    struct policy **policies;
    size_t policy_count;
    struct manifest_list manifests;
    json_t *needed; /* a set of names */
    struct sent_files sent;
    json_t *recorded; /* with `for_server`, an entry for each manifest; else NULL */
    size_t job_count;
    uint32_t *order; /* for each job, its place among the manifests' jobs; they differ where a matrix has parts */
    struct buffer sources;
};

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

static const struct policy *load_policy(struct submission *submission, const struct manifest *manifest,
                                        struct error *err)
{
    const struct envelope *envelope = submission->envelope;
    const char *name = envelope->for_server ? "open" : policy_choose(envelope, manifest->settings, manifest->node, err);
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
    if (envelope->token_file)
        strings_add(&policy->credential_files, envelope->token_file);
    submission->policies = array_grow(submission->policies, submission->policy_count, sizeof(void *));
    return submission->policies[submission->policy_count++] = policy;
}

static bool too_many_jobs(const struct node *node, struct error *err)
{
    return node_error(node, err, "a submission holds at most 100,000 jobs; split it");
}

/* Only the server has the policy that judges these keys, and none of them names a file. */
static void leave_to_server(struct manifest *manifest)
{
    static const char *const keys[] = {"runtime", "trace", "limits", "network", "services"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_object_del(manifest->settings, keys[i]);
    const char *script = script_text(manifest->settings);
    OWNED(language) struct language language = {0};
    struct error unused;
    if (script &&
        !language_choose(manifest->policy, json_text_at(manifest->settings, "language"), script, &language, &unused))
        json_object_set_new(manifest->settings, "language", json_string("sh"));
}

/* A remote command line's --runtime or --image takes the place of the manifest's key, so it is judged as that would be.
 * In the envelope it would count as the operator's permission. */
static void take_sent_flag(const struct submission *submission, struct manifest *manifest, const char *key)
{
    const char *flag = json_text_at(json_object_get(submission->sent.message.head, "pins"), key);
    if (!flag)
        return;
    note_if_overruled(key, flag, manifest->settings, &manifest->findings);
    json_object_set_new(manifest->settings, key, json_lossy_text(flag));
}

/* Takes `part`, which is a part of the document's matrix, or else {0}. */
static bool add_manifest(struct submission *submission, const struct node *node, struct matrix part,
                         const struct request *request, const struct path_access *paths, struct error *err)
{
    struct manifest *manifest = manifest_list_add(&submission->manifests, submission->job_count);
    manifest->node = node;
    manifest->matrix = part;
    manifest->settings = schema_read(&manifest_shape, node, "a job", err);
    if (!manifest->settings)
        return false;
    take_sent_flag(submission, manifest, "runtime");
    take_sent_flag(submission, manifest, "image");
    manifest->policy = load_policy(submission, manifest, err);
    if (manifest->policy && submission->recorded)
        leave_to_server(manifest);
    if (!manifest->policy || !manifest_resolve(manifest, submission->envelope, request, paths, err))
        return false;
    if (submission->job_count + manifest->matrix.count > SUBMISSION_JOBS_MAX)
        return too_many_jobs(node, err);
    for (size_t i = 0; i < manifest->matrix.count; i++) {
        const uint32_t place = (uint32_t)submission->job_count;
        *APPEND(submission->order, submission->job_count) = place;
    }
    return true;
}

static bool read_matrix(struct matrix *out, const struct node *document, const struct matrix_source *source,
                        struct error *err)
{
    const struct node *node = node_at_key(document, "matrix");
    OWNED(json) json_t *given = schema_read(schema_field(&manifest_shape, "matrix")->shape, node, "matrix", err);
    return given && matrix_read(out, given, document, source, err);
}

/* The policy whose guardrails a matrix's rows pass first: the document's, or the default where the matrix names it. */
static const struct policy *load_first_policy(struct submission *submission, const struct node *document,
                                              struct error *err)
{
    const struct node *name = node_at_key(document, "policy");
    const bool is_fixed = name->kind == NODE_SCALAR && !node_is_null(name) && !strstr(name->text, "${{");
    OWNED(json) json_t *settings = json_pack("{ss*}", "policy", is_fixed ? name->text : NULL);
    return load_policy(submission, &(struct manifest){.node = document, .settings = settings}, err);
}

/* Where the matrix names the policy, its rows must be the same after each policy's guardrails. */
static bool check_rows(const struct matrix *whole, const struct node *document, const struct matrix_source *source,
                       struct error *err)
{
    OWNED(matrix) struct matrix again = {0};
    if (!read_matrix(&again, document, source, err))
        return false;
    for (size_t i = 0; i < whole->axis_count; i++) {
        OWNED(json) json_t *before = json_from_strings(&whole->axes[i].values);
        OWNED(json) json_t *after = json_from_strings(&again.axes[i].values);
        if (!json_equal(before, after))
            return node_error(node_at_key(document, "policy"), err,
                              "the guardrails of policy \"%s\" redact other cells of matrix.%s than the default "
                              "policy's; give it a document of its own",
                              source->policy->name, whole->axes[i].name);
    }
    return true;
}

/* Adds a manifest for each part of the document's matrix, and keeps the jobs in the order of the whole. */
static bool add_parts(struct submission *submission, const struct node *document, struct documents *file,
                      const struct request *request, const struct path_access *paths, struct error *err)
{
    OWNED(matrix_parts) struct matrix_parts parts = {0};
    OWNED(findings) struct findings findings = {0};
    const struct matrix_source source = {paths, load_first_policy(submission, document, err), &findings};
    if (!source.policy || !read_matrix(&parts.whole, document, &source, err) ||
        !matrix_parts_find(&parts, document, err))
        return false;
    struct manifest_list *list = &submission->manifests;
    const size_t first = list->count, first_job = submission->job_count;
    OWNED(strings) struct strings checked = {0};
    strings_add(&checked, source.policy->name);
    for (size_t i = 0; i < parts.count; i++) {
        struct matrix part;
        matrix_part_make(&parts, i, &part);
        if (!add_manifest(submission, matrix_part_document(&part, document, file), part, request, paths, err))
            return false;
        struct manifest *manifest = list->items[first + i].manifest;
        list->items[first + i].document = (uint32_t)first;
        findings_extend(&manifest->findings, &findings);
        if (strings_contain(&checked, manifest->policy->name))
            continue;
        strings_add(&checked, manifest->policy->name);
        if (!check_rows(&parts.whole, document, &(struct matrix_source){paths, manifest->policy, &manifest->findings},
                        err))
            return false;
    }
    for (size_t i = 0; i < parts.count; i++) {
        const struct listed_manifest *item = &list->items[first + i];
        for (size_t k = 0; k < item->manifest->matrix.count; k++)
            submission->order[first_job + matrix_part_place(&parts, i, k)] = item->first_job + (uint32_t)k;
    }
    return true;
}

static bool add_document(struct submission *submission, const struct node *document, struct documents *file,
                         const struct request *request, const struct path_access *paths, struct error *err)
{
    if (matrix_has_parts(document))
        return add_parts(submission, document, file, request, paths, err);
    return add_manifest(submission, document, (struct matrix){0}, request, paths, err);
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
        .pause_after = json_integer_at(schedule, "pause_after", 0),
    };
    OWNED(cron) struct cron *in_utc = cron_parse(out->cron, NULL, err);
    OWNED(cron) struct cron *in_zone = in_utc ? cron_parse(out->cron, out->timezone, err) : NULL;
    if (in_zone && cron_surprise(in_zone))
        manifest_warn(&manifest->findings, node_at_key(node, "cron"), "cron \"%.100s\": %s", out->cron,
                      cron_surprise(in_zone));
    return in_zone || node_blame(node_at_key(node, in_utc ? "timezone" : "cron"), err);
}

/* One file on its way in. */
struct reading {
    struct submission *submission;
    const struct request *request;
    struct path_access paths;
    size_t document_count;
    bool is_long;
    struct manifest *scheduled; /* the first with a schedule, and with a key */
    struct manifest *keyed;
};

static void reading_cleanup(struct reading *reading)
{
    path_access_cleanup(&reading->paths);
}

/* A schedule covers its whole file. */
static bool note_schedule(struct reading *reading, struct manifest *manifest, struct error *err)
{
    const json_t *schedule = json_object_get(manifest->settings, "schedule");
    if (schedule && reading->scheduled &&
        !json_equal(schedule, json_object_get(reading->scheduled->settings, "schedule")))
        return node_error(node_at_key(manifest->node, "schedule"), err,
                          "a schedule covers its whole file, and an "
                          "earlier job has a different one; move this job to a file of its own");
    if (schedule && !reading->scheduled)
        reading->scheduled = manifest;
    if (manifest->spec->key && !reading->keyed)
        reading->keyed = manifest;
    return true;
}

static bool settle_schedule(const struct reading *reading, struct error *err)
{
    if (reading->scheduled && reading->keyed)
        return node_error(node_at_key(reading->keyed->node, "key"), err,
                          "\"key\" and \"schedule\" exclude each other, as every "
                          "firing would give the first one's job; remove the key");
    return !reading->scheduled || read_timetable(reading->scheduled, err);
}

/* Lets go of the last batch too, whose documents are those from `first` on, unless one of them stays. */
static bool set_aside(struct reading *reading, size_t first, struct error *err)
{
    struct submission *submission = reading->submission;
    struct manifest_list *list = &submission->manifests;
    bool any_stays = false;
    for (size_t i = first; i < list->count; i++) {
        if (list->items[i].manifest != reading->scheduled && list->items[i].manifest != reading->keyed &&
            !manifest_list_set_aside(list, i, submission->envelope->config->tmp_folder, err))
            return false;
        any_stays = any_stays || list->items[i].manifest;
    }
    if (!any_stays)
        documents_free(submission->files[--submission->file_count]);
    return true;
}

/* Every job of a batch is checked before any of its inputs is read. */
static bool add_batch(void *context, struct documents *batch, bool last, struct error *err)
{
    struct reading *reading = context;
    struct submission *submission = reading->submission;
    const struct manifest_list *list = &submission->manifests;
    submission->files = array_grow(submission->files, submission->file_count, sizeof(void *));
    submission->files[submission->file_count++] = batch;
    const size_t first = list->count;
    for (size_t i = 0; i < batch->count; i++) {
        const size_t place = list->count;
        if (!add_document(submission, batch->roots[i], batch, reading->request, &reading->paths, err) ||
            !note_schedule(reading, list->items[place].manifest, err))
            return false;
    }
    if (last && !settle_schedule(reading, err))
        return false;
    for (size_t i = first; i < list->count; i++)
        if (!manifest_pack(list->items[i].manifest, reading->request, &reading->paths, submission->tar, err) ||
            !setup_prepare(list->items[i].manifest, submission->envelope, reading->request, &reading->paths,
                           submission->tar, err))
            return false;
    return list->count <= DOCUMENTS_HELD_MAX || set_aside(reading, first, err);
}

/* The first reading of a long file only shows that it is YAML, and within the limits. A short one needs no second. */
static bool survey_batch(void *context, struct documents *taken, bool last, struct error *err)
{
    OWNED(documents) struct documents *batch = taken;
    struct reading *reading = context;
    const size_t room = SUBMISSION_JOBS_MAX - reading->submission->job_count - reading->document_count;
    if (batch->count > room)
        return too_many_jobs(batch->roots[room], err);
    reading->document_count += batch->count;
    reading->is_long = reading->is_long || !last;
    if (!reading->document_count)
        return node_error((&(struct node){.file = batch, .line = 1, .column = 1}), err,
                          "the manifest is empty; a job needs \"command\" or \"script\"");
    return reading->is_long || add_batch(reading, TAKE(batch), true, err);
}

static bool read_documents(struct reading *reading, const char *label, const char *text, size_t size, struct error *err)
{
    return documents_parse_batches(label, text, size, survey_batch, reading, err) &&
           (!reading->is_long || documents_parse_batches(label, text, size, add_batch, reading, err));
}

/* A mistake in the manifest only ends the recording. The server comes to the same place, and reports it. */
static bool record_documents(struct reading *reading, const char *label, const char *text, size_t size,
                             struct error *err)
{
    struct submission *submission = reading->submission;
    json_t *entry = sent_request_record(&submission->sent, label, text, size, reading->request, err);
    if (!entry)
        return false;
    json_array_append_new(submission->recorded, entry);
    reading->paths.sent = &submission->sent;
    reading->paths.entry = entry;
    if (!read_documents(reading, label, text, size, err))
        sent_record_failure(entry, err);
    return !submission->sent.too_large ||
           error_as(err, CODE_TOO_LARGE, "a server takes at most %s of files at once; give large inputs as a `url`",
                    size_text(SENT_BYTES_MAX).text);
}

static bool add_documents(struct submission *submission, const char *label, const char *text, size_t size,
                          const struct request *request, struct error *err)
{
    const struct envelope *envelope = submission->envelope;
    OWNED(reading) struct reading reading = {.submission = submission, .request = request};
    if (!path_access_init(&reading.paths, envelope->config->home, request->folder, &envelope->allow_paths, err))
        return false;
    reading.paths.remote = envelope->remote;
    return (submission->recorded ? record_documents : read_documents)(&reading, label, text, size, err);
}

bool submission_add_sent(struct submission *submission, const struct message *message, struct error *err)
{
    const json_t *entries = json_object_get(message->head, "manifests");
    submission->sent.message = *message;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        OWNED(sent_request) struct sent_request sent = {0};
        if (!sent_request_read(&submission->sent, entry, &sent, err))
            return false;
        OWNED(reading)
        struct reading reading = {
            .submission = submission,
            .request = &sent.request,
            .paths = {.folder = xstrdup(sent.request.folder),
                      .remote = true,
                      .sent = &submission->sent,
                      .entry = entry},
        };
        OWNED_MEMORY char *name = sent.label ? base_name(sent.label) : NULL;
        if (name && json_text_at(entry, "folder"))
            buffer_printf(&submission->sources, "%s%.2000s/%.255s", submission->sources.size ? "\n" : "",
                          json_text_at(entry, "folder"), name);
        if (!read_documents(&reading, sent.label, sent.text, sent.size, err))
            return false;
    }
    return submission->job_count || error_invalid(err, "the request holds no manifest");
}

bool submission_check_recorded(const struct submission *submission, struct error *err)
{
    for (size_t i = 0; i < json_array_size(submission->recorded); i++) {
        const json_t *failure = json_object_get(json_array_get(submission->recorded, i), "failure");
        if (failure)
            return sent_error(failure, err);
    }
    return true;
}

json_t *submission_to_send(const struct submission *submission, const struct buffer **data)
{
    *data = &submission->sent.data;
    return json_incref(submission->recorded);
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
        *(list->items[middle].first_job <= index ? &low : &high) = middle;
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
