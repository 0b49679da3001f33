#include "jobs/manifest/submission_reader.h"

#include <string.h>

#include "jobs/manifest/contents.h"
#include "jobs/manifest/matrix_parts.h"
#include "jobs/manifest/resolve.h"
#include "jobs/manifest/setup.h"
#include "jobs/manifest/shape.h"
#include "jobs/manifest/timetable.h"
#include "jobs/manifest/warnings.h"
#include "jobs/policy/languages.h"

/* Once a submission has more manifests than this, each further one is moved to a temporary file when it is packed. */
enum { DOCUMENTS_HELD_MAX = 256 };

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
    if (script && !language_choose(manifest->policy, json_text_at(manifest->settings, "language"), script, &language,
                                   IGNORED_ERROR))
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

/* The state of reading one file. */
struct reading {
    struct submission *submission;
    const struct request *request;
    const struct path_access *paths;
    size_t document_count;
    bool is_long;
    struct file_schedule schedule;
};

/* Moves the manifests from `first` on, which are those of the last batch, out of memory. If none of them has to stay,
 * it frees that batch's parsed documents too. */
static bool set_aside(struct reading *reading, size_t first, struct error *err)
{
    struct submission *submission = reading->submission;
    struct manifest_list *list = &submission->manifests;
    bool any_stays = false;
    for (size_t i = first; i < list->count; i++) {
        if (list->items[i].manifest != reading->schedule.scheduled &&
            list->items[i].manifest != reading->schedule.keyed &&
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
        if (!add_document(submission, batch->roots[i], batch, reading->request, reading->paths, err) ||
            !file_schedule_add(&reading->schedule, list->items[place].manifest, err))
            return false;
    }
    if (last && !file_schedule_finish(&reading->schedule, err))
        return false;
    for (size_t i = first; i < list->count; i++)
        if (!manifest_pack(list->items[i].manifest, reading->request, reading->paths, submission->tar, err) ||
            !setup_prepare(list->items[i].manifest, submission->envelope, reading->request, reading->paths,
                           submission->tar, err))
            return false;
    return list->count <= DOCUMENTS_HELD_MAX || set_aside(reading, first, err);
}

/* A long file is read twice. This first pass checks only that it is YAML and within the limits. A file that fits in one
 * batch is added right away. */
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

bool submission_read(struct submission *submission, const char *label, const char *text, size_t size,
                     const struct request *request, const struct path_access *paths, struct error *err)
{
    struct reading reading = {.submission = submission, .request = request, .paths = paths};
    if (!documents_parse_batches(label, text, size, survey_batch, &reading, err)) {
        if (label && is_program_file(label))
            return error_invalid(err,
                                 "%s is a program, not a manifest; write a manifest with `script: {path: FILE}` and "
                                 "`language`, or use `sandbatch exec --code FILE -- COMMAND`",
                                 label);
        return false;
    }
    return !reading.is_long || documents_parse_batches(label, text, size, add_batch, &reading, err);
}
