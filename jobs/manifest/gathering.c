#include "jobs/manifest/gathering.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/environment.h"
#include "jobs/manifest/contents.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/repository.h"
#include "jobs/manifest/repository_commit.h"
#include "jobs/packing/tar_reader.h"

#define NEEDS_PATH ".sandbatch-needs.json"

static bool add_file(struct packer *packer, const json_t *input, const struct gathered_file *file, struct error *err)
{
    if (file->lists_needs)
        return packer_add(packer, &(struct content){.path = NEEDS_PATH, .is_code = true, .blob = &file->blob}, err);
    const char *target = json_text_at(input, "path"), *expected = json_text_at(input, "sha256");
    if (!target)
        return error_set(err, "the job has no input number %zu", file->input);
    OWNED_MEMORY char *path = join_parts(target, file->path ? file->path : "");
    if (expected && strcasecmp(expected, file->blob.sha256.hex) != 0)
        return error_invalid(err, "%s: the content has sha256 %s, not %s as the manifest says", path,
                             file->blob.sha256.hex, expected);
    bool is_code = json_is_true(json_object_get(input, "code"));
    if (is_code && path_is_reserved(path))
        return error_invalid(err, "/workspace/%s is sandbatch's own; give the code a folder with `as`", path);
    struct content content = {.path = path,
                              .is_code = is_code,
                              .executable = file->executable,
                              .format = input_format_of(input, path, NULL),
                              .blob = &file->blob};
    if (packer_has_room(packer, 1, file->blob.size_bytes, err) && packer_add(packer, &content, err))
        return true;
    if (!file->unfinished || err->kind != ERROR_INVALID || err->code)
        return error_wrap(err, "%s", path);
    tar_drop_staged(packer->tar);
    findings_add(&packer->findings, path, "unfinished", "left_out", "its job did not succeed, and %s", err->message);
    return true;
}

/* A job that left no artifacts still gives its folder. */
static bool add_folders(struct packer *packer, const json_t *inputs, struct error *err)
{
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const json_t *input = json_array_get(inputs, i);
        const char *folder = json_text_at(input, "path");
        if (json_text_at(input, "from") && *folder && !packer_add_folder(packer, folder, err))
            return false;
    }
    return true;
}

/* Code with `as: .` lands among the submitted files. Every other gathered path was kept free at submission. */
static bool gathers_into_workspace(const json_t *inputs)
{
    for (size_t i = 0; i < json_array_size(inputs); i++)
        if (same_text(json_text_at(json_array_get(inputs, i), "path"), ""))
            return true;
    return false;
}

static bool add_repositories(struct packer *packer, json_t *repos, const struct gathered_repos *source,
                             struct error *err)
{
    for (size_t i = 0; i < json_array_size(repos); i++) {
        json_t *record = json_array_get(repos, i);
        const char *url = json_text_at(record, "repo"), *folder = json_text_at(record, "path");
        if (!repository_is_url(url))
            continue;
        OWNED(private_files) struct private_files *private = private_files_load(source->home);
        OWNED(mirror) struct mirror mirror = {.lock_fd = -1};
        if (!source->fetch(source->context, url, json_text_at(record, "ref"), &mirror, err) ||
            (*folder && !packer_add_folder(packer, folder, err)) ||
            !repository_add_commit(packer, &mirror.git, private, record, err))
            return error_wrap(err, "repo %.300s", url);
    }
    return true;
}

/* Adds each member's path to a packer's `paths`. */
static bool list_paths(const struct blob *part, json_t *paths, struct error *err)
{
    OWNED(tar_reader) struct tar_reader reader = {.blob = *part};
    while (tar_reader_next(&reader)) {
        const char *path = archive_entry_pathname(reader.entry);
        json_put_at(paths, path, strlen(path) - ends_with(path, "/"),
                    json_boolean(archive_entry_filetype(reader.entry) == AE_IFDIR));
    }
    return tar_reader_check(&reader, "the pack", err);
}

bool gathering_run(const char *tmp_folder, const struct spec *spec, const struct policy *policy,
                   const struct pack *pack, const struct gathered_file *files, size_t count,
                   const struct gathered_repos *source, struct gathering *out, struct error *err)
{
    OWNED(packer) struct packer submitted = {.pack = *pack, .paths = json_object()};
    const bool shares_workspace = gathers_into_workspace(spec->inputs) || gathers_into_workspace(spec->repos);
    sha256_init(&submitted.sha256);
    for (size_t i = 0; i < pack->part_count; i++)
        if (!blob_stream(&pack->parts[i], sink_to_sha256, &submitted.sha256, err))
            return false;
    for (size_t i = 0; i < pack->part_count && shares_workspace; i++)
        if (!list_paths(&pack->parts[i], submitted.paths, err))
            return false;

    out->tar = tar_new(tmp_folder);
    OWNED(packer) struct packer packer;
    packer_start(&packer, out->tar, policy, &submitted);
    OWNED(json) json_t *repos = json_deep_copy(spec->repos);
    if (!add_repositories(&packer, repos, source, err) || !add_folders(&packer, spec->inputs, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!add_file(&packer, json_array_get(spec->inputs, files[i].input), &files[i], err))
            return false;
    if (!packer_finish(&packer, err))
        return false;

    out->pack = packer.pack;
    out->rejection = TAKE(packer.rejection);
    findings_extend(&out->findings, &packer.findings);
    out->spec = spec_copy(spec);
    out->spec->needs_gathering = false;
    json_decref(out->spec->repos);
    out->spec->repos = TAKE(repos);
    if (spec->when)
        environment_set(&out->spec->env, "SANDBATCH_NEEDS=/workspace/" NEEDS_PATH);
    return limits_fit_memory(&out->spec->limits, spec->chosen, out->pack.footprint_bytes,
                             runtime_named(spec->runtime)->files_on_disk, &policy->max, policy->name, err);
}

void gathering_cleanup(struct gathering *gathering)
{
    findings_cleanup(&gathering->findings);
    free(gathering->rejection);
    spec_free(gathering->spec);
    tar_free(gathering->tar);
    *gathering = (struct gathering){0};
}
