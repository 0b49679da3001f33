#include "jobs/manifest/manifest.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/manifest/cases.h"
#include "jobs/manifest/contents.h"
#include "jobs/manifest/repository.h"
#include "jobs/manifest/resolve.h"
#include "jobs/manifest/shape.h"
#include "jobs/manifest/warnings.h"

/* Text that is stored with every job, and that a matrix multiplies. */
#define SPEC_BYTES_MAX MIB

static bool check_matrix_fit(const struct manifest *manifest, struct error *err)
{
    const struct matrix *matrix = &manifest->matrix;
    for (const struct axis *axis = matrix->axes; axis && axis < matrix->axes + matrix->axis_count; axis++)
        for (char **variable = axis->variables.items; *variable; variable++)
            if (json_object_get(json_object_get(manifest->settings, "env"), *variable))
                return node_error(node_at_key(node_at_key(manifest->node, "env"), *variable), err,
                                  "the matrix sets %s itself; remove it from env", *variable);
    return true;
}

/* Finds what depends on the matrix, and bounds how much text that can become. */
static bool scan_settings(struct manifest *manifest, struct error *err)
{
    const struct matrix *matrix = &manifest->matrix;
    int64_t spec_bytes = 0, packed_bytes = 0;
    const char *name;
    json_t *value;
    json_object_foreach (manifest->settings, name, value) {
        const struct node *node = node_at_key(manifest->node, name);
        struct dependence found = {0};
        if (!same_text(name, "matrix") && !matrix_scan(matrix, value, node, &found, err))
            return false;
        manifest->spec_varies = manifest->spec_varies || found.axes;
        if (same_text(name, "cases")) {
            manifest->pack_axes |= manifest->case_axes = found.axes;
            if (found.most_bytes > CASE_FILE_BYTES_MAX)
                return node_error(node, err, "a job's cases come to more than the limit of 64M; put them in a folder");
        } else if (manifest_key_is_packed(name)) {
            manifest->pack_axes |= found.axes;
            packed_bytes += found.axes ? found.most_bytes : 0;
        } else if ((spec_bytes += found.most_bytes) > SPEC_BYTES_MAX) {
            return node_error(node, err,
                              "the command, env and labels come to more than the limit of 1M; pass large "
                              "text as an input");
        }
    }
    for (size_t i = 0; i < matrix->axis_count; i++)
        spec_bytes += (int64_t)matrix->axes[i].most_bytes;
    if (spec_bytes > SPEC_BYTES_MAX || packed_bytes > 4 * DOCUMENT_BYTES_MAX ||
        (spec_bytes + packed_bytes) * (int64_t)matrix->whole_count > MATRIX_BYTES_MAX)
        return node_error(node_at_key(manifest->node, "matrix"), err,
                          "the matrix makes more text than the limit of 1M "
                          "a job and 1G in all; move large text into a file, and read $MATRIX_NAME in the job");
    return check_matrix_fit(manifest, err);
}

/* Checks each value that a key's text can take, and adds them to `out` unless that is NULL. */
static bool check_filled(const struct manifest *manifest, const char *key, const char *text, text_check_fn *check,
                         struct strings *out, struct error *err)
{
    const struct matrix *matrix = &manifest->matrix;
    json_t *value = json_object_get(manifest->settings, key);
    const struct node *node = node_at_key(manifest->node, key);
    struct dependence found = {0};
    if (!text)
        return true;
    if (!matrix_scan(matrix, value, node, &found, err))
        return false;
    for (size_t i = 0, next = 0; i < (found.axes ? matrix->count : 1); i++) {
        if (matrix_variant(matrix, found.axes, i) != next)
            continue;
        next++;
        OWNED_MEMORY char *filled = matrix_fill_text(matrix, i, text);
        if (!check(filled, err))
            return node_error(node, err, "%s: %s", key, err->message);
        if (out)
            strings_add(out, filled);
    }
    return true;
}

bool manifest_resolve(struct manifest *manifest, const struct envelope *envelope, const struct request *request,
                      const struct path_access *paths, struct error *err)
{
    manifest->spec =
        spec_resolve(envelope, request, manifest->policy, manifest->settings, manifest->node, &manifest->findings, err);
    if (!manifest->spec)
        return false;
    manifest_warnings_find(manifest, paths);
    const struct matrix_source source = {paths, manifest->policy, &manifest->findings};
    const bool is_part = manifest->matrix.count;
    if (!is_part &&
        !matrix_read(&manifest->matrix, json_object_get(manifest->settings, "matrix"), manifest->node, &source, err))
        return false;
    const struct spec *spec = manifest->spec;
    return scan_settings(manifest, err) &&
           check_filled(manifest, "name", spec->name, job_name_check, &manifest->names, err) &&
           check_filled(manifest, "state", spec->state, job_name_check, NULL, err) &&
           check_filled(manifest, "key", spec->key, job_name_check, NULL, err) &&
           check_filled(manifest, "image", spec->image, image_name_check, NULL, err);
}

static void fill_text(const struct matrix *matrix, size_t combination, char **text)
{
    OWNED_MEMORY char *template = *text;
    *text = matrix_fill_text(matrix, combination, template);
}

static void fill_json(const struct matrix *matrix, size_t combination, json_t **value)
{
    OWNED(json) json_t *template = *value;
    *value = matrix_fill(matrix, combination, template);
}

void manifest_needs(const struct manifest *manifest, size_t combination, struct strings *out)
{
    for (size_t i = 0; i < manifest->spec->needs.count; i++) {
        OWNED_MEMORY char *name = matrix_fill_text(&manifest->matrix, combination, manifest->spec->needs.items[i]);
        if (*name)
            strings_add(out, name);
    }
}

static void fill_spec(const struct manifest *manifest, size_t combination, struct spec *spec)
{
    const struct matrix *matrix = &manifest->matrix;
    fill_text(matrix, combination, &spec->name);
    fill_text(matrix, combination, &spec->image);
    if (spec->key)
        fill_text(matrix, combination, &spec->key);
    if (spec->state)
        fill_text(matrix, combination, &spec->state);
    for (size_t i = 0; i < spec->command.count; i++)
        fill_text(matrix, combination, &spec->command.items[i]);
    for (size_t i = 0; i < spec->env.count; i++)
        fill_text(matrix, combination, &spec->env.items[i]);
    fill_json(matrix, combination, &spec->labels);
    strings_cleanup(&spec->needs);
    manifest_needs(manifest, combination, &spec->needs);
    if (!manifest->pack_axes)
        return;

    fill_json(matrix, combination, &spec->code);
    OWNED(json) json_t *inputs = matrix_fill(matrix, combination, json_object_get(manifest->settings, "inputs"));
    OWNED(json) json_t *template = spec->inputs;
    spec->inputs = inputs_describe(inputs, spec->code);
    for (size_t i = 0; i < json_array_size(spec->inputs); i++) {
        const char *from = json_text_at(json_array_get(template, i), "from");
        if (from && strstr(from, "${{"))
            json_object_set_new_nocheck(json_array_get(spec->inputs, i), "flat", json_true());
    }
    for (size_t i = json_array_size(spec->inputs); i < json_array_size(template); i++) /* attachments */
        json_array_append(spec->inputs, json_array_get(template, i));
}

static void need_fetch(struct spec *spec, const struct policy *policy)
{
    spec->needs_gathering = true;
    spec->needs_approval |= policy_wants_approval(policy, false, false, true);
}

struct job manifest_job(const struct manifest *manifest, size_t combination)
{
    const struct matrix *matrix = &manifest->matrix;
    const struct variant *variant = &manifest->variants[matrix_variant(matrix, manifest->pack_axes, combination)];
    struct job job = {.spec = spec_copy(manifest->spec),
                      .policy = manifest->policy,
                      .pack = variant->pack,
                      .timetable = manifest->timetable.cron ? &manifest->timetable : NULL,
                      .rejection = xstrdup(variant->rejection)};
    findings_extend(&job.findings, &manifest->findings);
    findings_extend(&job.findings, &variant->findings);
    job.spec->limits.memory_bytes = variant->memory_bytes;
    job.spec->mounts = json_incref(variant->mounts);
    job.spec->repos = json_incref(variant->repos);
    for (size_t i = 0; i < json_array_size(variant->repos); i++) /* only now, as a matrix may fill in a URL */
        if (repository_is_url(json_text_at(json_array_get(variant->repos, i), "repo")))
            need_fetch(job.spec, manifest->policy);
    if (manifest->spec_varies)
        fill_spec(manifest, combination, job.spec);

    job.spec->params = matrix_params(matrix, combination, &job.spec->env);
    return job;
}

void job_cleanup(struct job *job)
{
    spec_free(job->spec);
    findings_cleanup(&job->findings);
    free(job->rejection);
    *job = (struct job){0};
}

void manifest_cleanup(struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->variant_count; i++) {
        findings_cleanup(&manifest->variants[i].findings);
        free(manifest->variants[i].rejection);
        json_decref(manifest->variants[i].mounts);
        json_decref(manifest->variants[i].repos);
    }
    free(manifest->variants);
    findings_cleanup(&manifest->findings);
    strings_cleanup(&manifest->names);
    matrix_cleanup(&manifest->matrix);
    spec_free(manifest->spec);
    json_decref(manifest->withheld);
    json_decref(manifest->settings);
}
