/* The manifests of one submission. A manifest of a single job can be moved to a temporary file ("set aside"), so that
 * 100,000 take little memory. Failing to read that back aborts, as running out of memory does. */
#pragma once

#include "jobs/manifest/manifest.h"

struct listed_manifest {
    struct manifest *manifest; /* NULL once it is set aside */
    const struct setup *setup; /* its set-up, once it is set aside */
    int64_t offset;
    uint32_t size;
    uint32_t first_job; /* its index in the submission */
    uint32_t document;  /* the first item that came from the same document: a matrix's parts are several */
    bool has_needs;     /* these two are known once it is set aside */
    bool has_findings;
};

/* Starts as {.fd = -1}. */
struct manifest_list {
    struct listed_manifest *items;
    size_t count;
    struct setup **setups;
    size_t setup_count;
    int fd;
    int64_t file_bytes;
};

/* Gives a zeroed manifest, which the list owns. */
struct manifest *manifest_list_add(struct manifest_list *list, size_t first_job);
/* Moves a packed manifest to the file. One with a matrix, a `when` or many needs stays in memory. */
MUST_CHECK bool manifest_list_set_aside(struct manifest_list *list, size_t document, const char *tmp_folder,
                                        struct error *err);

struct job manifest_list_job(const struct manifest_list *list, size_t document, size_t combination);
const struct setup *manifest_list_setup(const struct manifest_list *list, size_t document);
/* Prefixes the error with the file:line at which the document needs `name`. Returns false. */
bool manifest_list_blame_need(const struct manifest_list *list, size_t document, const char *name, struct error *err);
void manifest_list_cleanup(struct manifest_list *list);
