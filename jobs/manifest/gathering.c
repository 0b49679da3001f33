#include "jobs/manifest/gathering.h"

#include <stdlib.h>
#include <strings.h>

#include "jobs/base/environment.h"
#include "jobs/manifest/contents.h"
#include "jobs/manifest/listing.h"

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
    struct content content = {.path = path,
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
        if (json_text_at(input, "from") && !packer_add_folder(packer, json_text_at(input, "path"), err))
            return false;
    }
    return true;
}

bool gathering_run(const char *tmp_folder, const struct spec *spec, const struct policy *policy,
                   const struct pack *pack, const struct gathered_file *files, size_t count, struct gathering *out,
                   struct error *err)
{
    /* The submission kept these inputs' paths free, so the old part's own paths need not be known. */
    struct packer submitted = {.pack = *pack};
    sha256_init(&submitted.sha256);
    for (size_t i = 0; i < pack->part_count; i++)
        if (!blob_stream(&pack->parts[i], sink_to_sha256, &submitted.sha256, err))
            return false;

    out->tar = tar_new(tmp_folder);
    OWNED(packer) struct packer packer;
    packer_start(&packer, out->tar, policy, &submitted);
    if (!add_folders(&packer, spec->inputs, err))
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
