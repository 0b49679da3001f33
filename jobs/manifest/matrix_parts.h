/* ${{ matrix.NAME }} in a setting, such as `language` or `limits`. Text, such as a command, is filled in for each job.
 * A setting must be filled in earlier, since it is checked against the policy and decides how the files are packed.
 *
 * So the matrix is cut into parts whose jobs have the same settings. Each part is read as a manifest of its own, from
 * a copy of the document in which the settings are filled in. */
#pragma once

#include "jobs/manifest/matrix.h"

enum { MATRIX_PARTS_MAX = 1000 };

/* Whether the document has a matrix, and a setting that depends on it. */
bool matrix_has_parts(const struct node *document);

struct matrix_parts {
    struct matrix whole;
    size_t count;
    json_t *groups; /* for each axis, its values' places in lists: those of one list give the same settings */
};

/* For parts whose `whole` has been read. */
MUST_CHECK bool matrix_parts_find(struct matrix_parts *parts, const struct node *document, struct error *err);
void matrix_part_make(const struct matrix_parts *parts, size_t part, struct matrix *out);
/* The number in the whole matrix of one of a part's combinations. */
size_t matrix_part_place(const struct matrix_parts *parts, size_t part, size_t combination);
/* The document with a part's settings filled in. `file` owns the new nodes. */
const struct node *matrix_part_document(const struct matrix *part, const struct node *document, struct documents *file);
void matrix_parts_cleanup(struct matrix_parts *parts);
