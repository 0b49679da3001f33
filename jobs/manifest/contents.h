/* Packs what a manifest lists under script, code, inputs and stdin. */
#pragma once

#include "jobs/manifest/path_access.h"
#include "jobs/manifest/submission.h"
#include "jobs/packing/packer.h"

struct contents {
    struct packer *packer;
    const struct path_access *paths;
    const char *script_file;
    json_t *code_paths; /* a set: where `code` has put files from the same place in the manifest's folder */
    const struct strings *command;
    json_t *mounts;        /* an array that takes the inputs with `mount` */
    bool frees_in_and_out; /* the job lists its artifacts, so a file may be called `in` or `out` */
    bool for_cache;        /* the job has `cache: true` */
    json_t *repos;         /* an array that takes a record of each repository */
};

/* Entries of `code` may overlap, as a folder and a file in it do. Returns false if an earlier entry has packed this
 * path. Otherwise it notes the path in `code_paths`, and the caller packs the file. */
static inline bool contents_claim_code(const struct contents *contents, const char *path)
{
    if (json_object_get(contents->code_paths, path) && packer_holds(contents->packer, path))
        return false;
    json_object_set_new_nocheck(contents->code_paths, path, json_true());
    return true;
}

/* Packs one value, which has ${{ }} filled in. `node` is where it stood, for errors. */
typedef bool contents_fn(const struct contents *contents, const json_t *value, const struct node *node,
                         struct error *err);

contents_fn contents_add_script, contents_add_code, contents_add_input, contents_add_stdin;
MUST_CHECK bool contents_add_attachment(const struct contents *contents, const struct attachment *attachment,
                                        struct error *err);

/* The text of a job's `script`, for its #! line. It is empty for {path: FILE}, and NULL for a job with a command. */
const char *script_text(const json_t *settings);

/* An input as a spec keeps it: its path and its source, and never its text. */
json_t *input_describe(const json_t *input);
/* The same for a `from` under `code`, which is gathered like an input. It has "code": true. */
json_t *gathered_code_describe(const json_t *value);
/* Like input_describe, for an attachment; for code, its path. */
json_t *attachment_describe(const struct attachment *attachment);
/* The format that an input asks for, with the hint of its packed name or else of `other_name`, which may be NULL. */
struct input_format input_format_of(const json_t *input, const char *path, const char *other_name);
