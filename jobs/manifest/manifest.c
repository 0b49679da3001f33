#include "jobs/manifest/manifest.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/manifest/cases.h"
#include "jobs/manifest/contents.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/mounts.h"
#include "jobs/manifest/repository.h"
#include "jobs/manifest/resolve.h"
#include "jobs/manifest/shape.h"
#include "jobs/manifest/warnings.h"
#include "jobs/policy/languages.h"

/* Text that is stored with every job, and that a matrix multiplies. */
#define SPEC_BYTES_MAX MIB
#define MATRIX_BYTES_MAX GIB
#define MATRIX_ROWS_MAX 10000000

/* The keys whose value, or each of whose items, is packed. */
static const struct packed_key {
    const char *name;
    contents_fn *add;
} packed_keys[] = {
    {"script", contents_add_script},
    {"code", contents_add_code},
    {"inputs", contents_add_input},
    {"stdin", contents_add_stdin},
};

static const struct packed_key *packed_key(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(packed_keys); i++)
        if (same_text(packed_keys[i].name, name))
            return &packed_keys[i];
    return NULL;
}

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
        const struct packed_key *key = packed_key(name);
        struct dependence found = {0};
        if (!same_text(name, "matrix") && !matrix_scan(matrix, value, node, &found, err))
            return false;
        manifest->spec_varies = manifest->spec_varies || found.axes;
        if (same_text(name, "cases")) {
            manifest->pack_axes |= manifest->case_axes = found.axes;
            if (found.most_bytes > CASE_FILE_BYTES_MAX)
                return node_error(node, err, "a job's cases come to more than the limit of 64M; put them in a folder");
        } else if (key) {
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

/* One thing that the manifest lists, and that depends on the matrix. */
struct varying {
    contents_fn *add;
    json_t *value;
    const struct node *node;
};

struct packing {
    struct manifest *manifest;
    struct contents contents;
    struct packer common;
    struct varying *varying;
    size_t varying_count;
    struct packer **cases; /* by matrix_variant of the case_axes. Each follows `common`. */
    size_t cases_count;
    int64_t listed_cases_bytes;
};

static void packing_cleanup(struct packing *packing)
{
    json_decref(packing->contents.code_paths);
    json_decref(packing->contents.mounts);
    json_decref(packing->contents.repos);
    packer_cleanup(&packing->common);
    free(packing->varying);
    for (size_t i = 0; i < packing->cases_count; i++) {
        packer_cleanup(packing->cases[i]);
        free(packing->cases[i]);
    }
    free(packing->cases);
}

/* The command and its environment are code too. They are stored in the spec, so what is blocked goes from there. */
static bool scan_command(struct packer *packer, struct spec *spec, struct error *err)
{
    OWNED_MEMORY char *command = strings_join(&spec->command, " ");
    OWNED_MEMORY char *env = strings_join(&spec->env, "\n");
    if (!packer_scan(packer, "command", command, err) || (*env && !packer_scan(packer, "env", env, err)))
        return false;
    if (packer->rejection) {
        strings_cleanup(&spec->command);
        strings_cleanup(&spec->env);
        strings_add(&spec->command, "[blocked]");
    }
    return true;
}

/* Packs what all jobs share, and sets the rest aside. */
static bool pack_common(struct packing *packing, const struct request *request, struct error *err)
{
    const struct manifest *manifest = packing->manifest;
    for (const struct packed_key *key = packed_keys; key < packed_keys + COUNT_OF(packed_keys); key++) {
        json_t *value = json_object_get(manifest->settings, key->name);
        size_t count = json_is_array(value) ? json_array_size(value) : value != NULL;
        for (size_t i = 0; i < count; i++) {
            struct varying item = {key->add, json_is_array(value) ? json_array_get(value, i) : value,
                                   node_at_index(node_at_key(manifest->node, key->name), i)};
            struct dependence found = {0};
            if (!matrix_scan(&manifest->matrix, item.value, item.node, &found, err))
                return false;
            if (found.axes)
                *APPEND(packing->varying, packing->varying_count) = item;
            else if (!item.add(&packing->contents, item.value, item.node, err))
                return false;
        }
    }
    for (size_t i = 0; i < request->attachment_count; i++)
        if (!contents_add_attachment(&packing->contents, &request->attachments[i], err))
            return false;
    return packer_finish(&packing->common, err);
}

/* Finds the files that hold expected output, so that no `code` or input brings one into the sandbox: those in the
 * folders of cases, a file of rows with such a column, and the manifest itself. */
static bool withhold_expected(struct manifest *manifest, const struct path_access *paths, struct error *err)
{
    const struct matrix *matrix = &manifest->matrix;
    json_t *cases = json_object_get(manifest->settings, "cases");
    if (!cases)
        return true;
    manifest->withheld = json_object();
    bool any_listed = false;
    for (size_t i = 0, next = 0; i < matrix->count; i++) {
        if (matrix_variant(matrix, manifest->case_axes, i) != next)
            continue;
        next++;
        OWNED(json) json_t *filled = matrix_fill(matrix, i, cases);
        any_listed = any_listed || cases_are_listed(filled);
        if (!cases_withhold(filled, paths, manifest->withheld, err))
            return node_blame(node_at_key(manifest->node, "cases"), err);
    }
    for (size_t i = 0; i < matrix->axis_count; i++)
        if (matrix->axes[i].rows_path && matrix->axes[i].longest_secret)
            path_access_withhold(paths, matrix->axes[i].rows_path, manifest->withheld);
    if (any_listed && manifest->node->file->label) {
        OWNED_MEMORY char *own_name = base_name(manifest->node->file->label);
        path_access_withhold(paths, own_name, manifest->withheld);
    }
    return true;
}

static bool pack_cases(struct packing *packing, size_t combination, struct error *err)
{
    struct manifest *manifest = packing->manifest;
    struct packer *packer = xcalloc(1, sizeof(*packer));
    packing->cases = array_grow(packing->cases, packing->cases_count, sizeof(void *));
    packing->cases[packing->cases_count++] = packer;
    packer_start(packer, packing->common.tar, manifest->policy, &packing->common);
    struct path_access paths = *packing->contents.paths;
    paths.withheld = NULL;
    OWNED(json)
    json_t *filled = matrix_fill(&manifest->matrix, combination, json_object_get(manifest->settings, "cases"));
    if (!cases_pack(packer, filled, &paths, err)) {
        if (manifest->case_axes && manifest->matrix.count == manifest->matrix.whole_count)
            error_prefix(err, "job %zu of the matrix", combination + 1);
        return false;
    }
    if (cases_are_listed(filled) && packer->pack.part_count)
        packing->listed_cases_bytes += packer->pack.parts[packer->pack.part_count - 1].size_bytes;
    if (packing->listed_cases_bytes > 4 * MATRIX_BYTES_MAX)
        return error_invalid(err, "the matrix's cases come to more than the limit of 4G; split it over submissions");
    if (!manifest->case_axes) {
        findings_extend(&manifest->findings, &packer->findings);
        findings_cleanup(&packer->findings);
    }
    return true;
}

/* The part that a job's own files follow: its cases, which are packed when first needed, or else the common part. */
static const struct packer *base_of_variant(struct packing *packing, size_t combination, struct error *err)
{
    const struct manifest *manifest = packing->manifest;
    if (!manifest->spec->cases)
        return &packing->common;
    const size_t index = matrix_variant(&manifest->matrix, manifest->case_axes, combination);
    if (index == packing->cases_count && !pack_cases(packing, combination, err)) {
        node_blame(node_at_key(manifest->node, "cases"), err);
        return NULL;
    }
    return packing->cases[index];
}

static bool pack_variant(struct packing *packing, size_t combination, struct error *err)
{
    struct manifest *manifest = packing->manifest;
    const struct policy *policy = manifest->policy;
    const struct packer *base = base_of_variant(packing, combination, err);
    if (!base)
        return false;
    OWNED(packer) struct packer packer;
    packer_start(&packer, packing->common.tar, policy, base);
    if (base != &packing->common)
        findings_extend(&packer.findings, &base->findings);
    struct contents contents = packing->contents;
    contents.packer = &packer;
    OWNED(json) json_t *mounts = contents.mounts = json_copy(contents.mounts);
    OWNED(json) json_t *repos = contents.repos = json_copy(contents.repos);
    for (size_t i = 0; i < packing->varying_count; i++) {
        const struct varying *item = &packing->varying[i];
        OWNED(json) json_t *filled = matrix_fill(&manifest->matrix, combination, item->value);
        if (!item->add(&contents, filled, item->node, err))
            return false;
    }
    if (!packer_finish(&packer, err))
        return false;
    if (manifest->spec->cases && repository_with_patch(repos))
        return node_error(node_at_key(manifest->node, "cases"), err,
                          "each case starts from the same files, so \"cases\" excludes `patch: true`");
    if (!mounts_check_runtime(mounts, policy, manifest->spec->runtime, err))
        return node_blame(node_at_key(manifest->node, "inputs"), err);

    struct limits limits = manifest->spec->limits;
    if (!limits_fit_memory(&limits, manifest->spec->chosen, packer.pack.footprint_bytes,
                           runtime_named(manifest->spec->runtime)->files_on_disk, &policy->max, policy->name, err))
        return node_blame(node_at_key(node_at_key(manifest->node, "limits"), "memory"), err);
    *APPEND(manifest->variants, manifest->variant_count) = (struct variant){
        packer.pack, packer.findings, TAKE(packer.rejection), limits.memory_bytes, TAKE(mounts), TAKE(repos)};
    packer.findings = (struct findings){0};
    return true;
}

/* Each job of a matrix is stored with its own list of inputs and its own findings. */
static bool check_repeated_rows(const struct manifest *manifest, struct error *err)
{
    size_t rows =
        json_array_size(manifest->spec->inputs) + json_array_size(manifest->spec->code) + manifest->findings.count;
    return rows * manifest->matrix.whole_count <= MATRIX_ROWS_MAX ||
           node_error(node_at_key(manifest->node, "matrix"), err,
                      "%zu jobs with %zu listed files and findings each are more than the limit of ten million in all; "
                      "put the files in an archive",
                      manifest->matrix.whole_count, rows);
}

bool manifest_pack(struct manifest *manifest, const struct request *request, const struct path_access *paths,
                   struct tar *tar, struct error *err)
{
    struct path_access own_paths = *paths;
    own_paths.credentials = &manifest->policy->credential_files;
    if (!withhold_expected(manifest, &own_paths, err))
        return false;
    own_paths.withheld = manifest->withheld;
    const char *script = script_text(manifest->settings);
    OWNED(language) struct language language = {0};
    if (script &&
        !language_choose(manifest->policy, json_text_at(manifest->settings, "language"), script, &language, err))
        return false;
    OWNED(packing) struct packing packing = {.manifest = manifest};
    packing.contents = (struct contents){&packing.common,
                                         &own_paths,
                                         language.file,
                                         json_object(),
                                         &manifest->spec->command,
                                         json_array(),
                                         manifest->spec->lists_artifacts,
                                         .for_cache = manifest->spec->cache,
                                         .repos = json_array()};
    packer_start(&packing.common, tar, manifest->policy, NULL);
    packing.common.paths_only = paths->sent && paths->sent->recording;
    if (!scan_command(&packing.common, manifest->spec, err) || !pack_common(&packing, request, err))
        return false;
    if (packing.common.rejection)
        manifest_warnings_withdraw(&manifest->findings);
    findings_extend(&manifest->findings, &packing.common.findings);
    if (!check_repeated_rows(manifest, err))
        return false;
    for (size_t i = 0; i < manifest->matrix.count; i++)
        if (matrix_variant(&manifest->matrix, manifest->pack_axes, i) == manifest->variant_count &&
            !pack_variant(&packing, i, err))
            return false;
    return true;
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
