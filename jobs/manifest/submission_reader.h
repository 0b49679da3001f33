/* Private to the submission*.c files. It turns the text of one manifest file into manifests of the submission: it
 * parses the documents, checks each against its policy, and packs their files. */
#pragma once

#include "jobs/manifest/manifest_list.h"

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

/* Adds the jobs of one file. `label` is the file's name in errors, or NULL for text that no user has seen. */
MUST_CHECK bool submission_read(struct submission *submission, const char *label, const char *text, size_t size,
                                const struct request *request, const struct path_access *paths, struct error *err);
