/* A manifest's `matrix`: its combinations, counted from 0 with the last axis changing fastest, and the text that
 * ${{ matrix.NAME }} stands for in each. */
#pragma once

#include <string.h>

#include "jobs/base/json.h"
#include "jobs/manifest/path_access.h"
#include "jobs/policy/policy.h"
#include "jobs/result/findings.h"
#include "jobs/yaml/document.h"

/* Whether the values of a column are the expected output of `cases`. Such a value is in no job's `env` or `params`. */
enum secrecy { SECRET_NEVER, SECRET_IF_LIST, SECRET_ALWAYS };

struct axis {
    char *name;
    char *variable;           /* MATRIX_NAME */
    struct strings columns;   /* none unless its values are rows */
    json_t *column_index;     /* column_key -> place in `columns` */
    struct strings variables; /* one for each column, or else just MATRIX_NAME */
    struct strings values;    /* one for each variable, row after row */
    size_t count;             /* of values or rows */
    enum secrecy *secrecy;    /* one for each variable */
    char *rows_path;          /* the file that the rows came from, or NULL */
    size_t longest;           /* of the values that are not secret, in bytes */
    size_t longest_secret;    /* of the others */
    size_t most_bytes;        /* of a row, with its variables' names */
    size_t stride;            /* combinations from one value to the next */
};

/* With no axes it has one combination, and ${{ }} is ordinary text. */
struct matrix {
    struct axis *axes;
    size_t axis_count;
    size_t count;
    size_t whole_count; /* `count`, or that of the matrix which this is a part of */
};

/* What a matrix may read, and where its warnings go. */
struct matrix_source {
    const struct path_access *paths;
    const struct policy *policy;
    struct findings *findings;
};

/* Whether a cell is a list, in JSON. */
static inline bool cell_is_list(const char *cell)
{
    return cell[strspn(cell, " \t\r\n")] == '[';
}

/* `settings` is the value of the document's `matrix`, or NULL. */
MUST_CHECK bool matrix_read(struct matrix *matrix, json_t *settings, const struct node *document,
                            const struct matrix_source *source, struct error *err);
void matrix_cleanup(struct matrix *matrix);

/* How a value depends on the matrix. Starts as {0}. */
struct dependence {
    uint32_t axes;      /* a bit for each that it names */
    int64_t most_bytes; /* of text, once filled in */
};

/* Adds what `value` depends on to `out`, and refuses a ${{ matrix.NAME }} that names no axis. */
MUST_CHECK bool matrix_scan(const struct matrix *matrix, json_t *value, const struct node *node, struct dependence *out,
                            struct error *err);
/* Combinations with the same values on `axes` form one variant. Returns this combination's variant. Variants are
 * numbered from 0, in the order in which they first appear. */
size_t matrix_variant(const struct matrix *matrix, uint32_t axes, size_t combination);

/* Adds a combination's variables to `env`, and gives its `params`: NULL when there are no axes. */
json_t *matrix_params(const struct matrix *matrix, size_t combination, struct strings *env);
/* Both return a new copy with each ${{ matrix.NAME }} filled in. The input must have passed matrix_scan. */
char *matrix_fill_text(const struct matrix *matrix, size_t combination, const char *text);
json_t *matrix_fill(const struct matrix *matrix, size_t combination, json_t *value);
