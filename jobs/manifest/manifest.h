/* One document of a manifest file, read and packed: a job, or the jobs of a matrix. */
#pragma once

#include "jobs/manifest/matrix.h"
#include "jobs/manifest/submission.h"
#include "jobs/packing/packer.h"

/* The most text that all the jobs of a matrix may hold together. */
#define MATRIX_BYTES_MAX GIB

/* The pack and findings of those jobs of a matrix that have the same files. */
struct variant {
    struct pack pack;
    struct findings findings; /* besides the manifest's */
    char *rejection;
    int64_t memory_bytes;
    json_t *mounts;
    json_t *repos;
};

struct manifest {
    const struct node *node;
    json_t *settings;
    const struct policy *policy;
    struct timetable timetable; /* its cron is NULL unless this is the first in its file to have one */
    struct spec *spec;          /* with ${{ }} still in it */
    struct matrix matrix;
    struct strings names; /* of its jobs, one for each way that the matrix fills the name in */
    uint32_t pack_axes;   /* the axes that its files depend on */
    uint32_t case_axes;   /* those of them that its cases depend on */
    json_t *withheld;     /* as in struct path_access; NULL without cases */
    bool spec_varies;     /* some text in the spec depends on an axis */
    struct findings findings;
    struct variant *variants; /* by matrix_variant */
    size_t variant_count;
    struct setup *setup; /* or NULL; see setup.h */
};

/* Call these in this order, on a manifest with `node`, `settings` and `policy` set. A part of a matrix, as
 * matrix_parts.h makes them, also has its `matrix` set. */
MUST_CHECK bool manifest_resolve(struct manifest *manifest, const struct envelope *envelope,
                                 const struct request *request, const struct path_access *paths, struct error *err);
MUST_CHECK bool manifest_pack(struct manifest *manifest, const struct request *request, const struct path_access *paths,
                              struct tar *tar, struct error *err);
/* True for a key such as `code`, whose value goes into the pack and not into the spec. */
bool manifest_key_is_packed(const char *name);

/* Adds what one of its jobs needs. A name that the matrix leaves empty is no need. */
void manifest_needs(const struct manifest *manifest, size_t combination, struct strings *out);
struct job manifest_job(const struct manifest *manifest, size_t combination);
void manifest_cleanup(struct manifest *manifest);
