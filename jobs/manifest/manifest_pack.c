/* Packs a manifest's files. What all the jobs of a matrix share is packed once. Each different set of the remaining
 * files is then packed as a variant, which follows that common part. */
#include <stdlib.h>

#include "jobs/manifest/cases.h"
#include "jobs/manifest/contents.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/manifest.h"
#include "jobs/manifest/mounts.h"
#include "jobs/manifest/repository.h"
#include "jobs/manifest/warnings.h"
#include "jobs/policy/languages.h"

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

bool manifest_key_is_packed(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(packed_keys); i++)
        if (same_text(packed_keys[i].name, name))
            return true;
    return false;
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
