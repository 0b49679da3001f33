#include "jobs/manifest/matrix.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/text.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/rows.h"
#include "jobs/manifest/submission.h"
#include "jobs/yaml/schema.h"

enum { AXES_MAX = 32, PLACEHOLDER_BYTES_MAX = 1100 };

enum value_part { PART_WHOLE, PART_NAME, PART_STEM };

/* One ${{ matrix.NAME }} or ${{ matrix.NAME.COLUMN }}, either with .name or .stem at its end. */
struct placeholder {
    const char *start;
    const char *end;
    const char *name;
    size_t name_size;
    const char *rest; /* after the name and its dot */
    size_t rest_size;
    const struct axis *axis; /* NULL when it names none */
    bool valid;
    size_t column;
    enum value_part part;
};

static bool too_many(const struct node *node, struct error *err)
{
    return node_error(node, err, "the matrix has more than the limit of 100,000 jobs; split it over submissions");
}

static bool read_range(struct axis *axis, const json_t *range, const struct node *node, struct error *err)
{
    int64_t first = json_integer_value(json_array_get(range, 0)), last = json_integer_value(json_array_get(range, 1));
    if (json_array_size(range) != 2 || first > last)
        return node_error(node, err, "range takes the first and the last number, as in [1, 100]");
    if (last - first >= SUBMISSION_JOBS_MAX)
        return too_many(node, err);
    for (int64_t number = first; number <= last; number++)
        strings_addf(&axis->values, "%" PRId64, number);
    return true;
}

static bool read_glob(struct axis *axis, const char *glob, const struct node *node, const struct path_access *paths,
                      struct error *err)
{
    OWNED(listing) struct listing listing = {0};
    if (!listing_make(paths, glob, &listing, err))
        return node_blame(node, err);
    for (size_t i = 0; i < listing.count; i++) {
        const char *path = listing.items[i].path;
        if (!text_is_valid(path, strlen(path)))
            return node_error(node, err, "the name \"%s\" is not UTF-8; rename the file", path);
        if (!listing.items[i].folder)
            strings_add(&axis->values, path);
    }
    return axis->values.count || node_error(node, err, "\"%s\" matches no file", glob);
}

static bool read_values(struct axis *axis, const json_t *given, const struct node *node,
                        const struct matrix_source *source, struct error *err)
{
    json_to_strings(given, &axis->values);
    const bool is_list_of_rows = axis->values.count != json_array_size(given);
    if (is_list_of_rows && !rows_from_list(axis, given, err))
        return node_error(node, err, "matrix.%s: %s", axis->name, err->message);
    if (json_is_array(given))
        return true;
    if (json_object_get(given, "rows") && json_object_size(given) == 1 + !!json_object_get(given, "encoding"))
        return rows_from_file(axis, given, source, err) || node_blame(node_at_key(node, "rows"), err);
    if (json_object_size(given) != 1 || json_object_get(given, "encoding"))
        return node_error(node, err, "matrix.%s needs a list of values, or one of \"glob\" and \"range\", or \"rows\"",
                          axis->name);
    if (json_text_at(given, "glob"))
        return read_glob(axis, json_text_at(given, "glob"), node_at_key(node, "glob"), source->paths, err);
    return read_range(axis, json_object_get(given, "range"), node_at_key(node, "range"), err);
}

/* `owners` maps each variable so far to its axis's name. */
static bool add_axis(struct matrix *matrix, const char *name, const json_t *given, const struct node *node,
                     const struct matrix_source *source, json_t *owners, struct error *err)
{
    if (matrix->axis_count == AXES_MAX)
        return node_error(node, err, "the matrix has more than the limit of %d axes", AXES_MAX);
    struct axis *axis = APPEND(matrix->axes, matrix->axis_count);
    *axis = (struct axis){.name = xstrdup(name), .variable = variable_name("MATRIX_", name), .stride = 1};
    if (!read_values(axis, given, node, source, err))
        return false;
    if (!axis->columns.count)
        strings_add(&axis->variables, axis->variable);
    axis->count = axis->values.count / axis->variables.count;
    axis->secrecy = xcalloc(axis->variables.count, sizeof(enum secrecy));
    for (size_t i = 0; i < axis->variables.count; i++) {
        const char *variable = axis->variables.items[i];
        if (json_text_at(owners, variable))
            return node_error(node, err, "\"%s\" and \"%s\" would share $%s; rename one",
                              json_text_at(owners, variable), name, variable);
        json_object_set_new_nocheck(owners, variable, json_string_nocheck(name));
    }
    for (struct axis *earlier = matrix->axes; earlier < axis; earlier++)
        earlier->stride *= axis->count;
    matrix->count *= axis->count;
    return matrix->count <= SUBMISSION_JOBS_MAX || too_many(node, err);
}

void matrix_cleanup(struct matrix *matrix)
{
    for (size_t i = 0; i < matrix->axis_count; i++) {
        free(matrix->axes[i].name);
        free(matrix->axes[i].variable);
        free(matrix->axes[i].secrecy);
        free(matrix->axes[i].rows_path);
        strings_cleanup(&matrix->axes[i].columns);
        json_decref(matrix->axes[i].column_index);
        strings_cleanup(&matrix->axes[i].variables);
        strings_cleanup(&matrix->axes[i].values);
    }
    free(matrix->axes);
}

/* A column is found as its variable is, so first_name stands for "First Name". */
static bool find_column(struct placeholder *found, size_t size)
{
    if (!found->axis->columns.count)
        return !size;
    OWNED_MEMORY char *key = column_key(found->rest, size);
    int64_t column = json_integer_at(found->axis->column_index, key, -1);
    found->column = (size_t)column;
    return column >= 0;
}

static bool find_part(struct placeholder *found)
{
    size_t size = found->rest_size, suffix = strlen("name");
    if (find_column(found, size))
        return true;
    const char *last = found->rest + size - suffix;
    if (size < suffix || last[-1] != '.' || !(starts_with(last, "name") || starts_with(last, "stem")))
        return false;
    found->part = *last == 'n' ? PART_NAME : PART_STEM;
    return find_column(found, size - suffix - (size > suffix));
}

static struct placeholder read_placeholder(const struct matrix *matrix, const char *start, const char *name)
{
    const char *at = name;
    while (isalnum((unsigned char)*at) || *at == '_' || *at == '-')
        at++;
    struct placeholder found = {
        .start = start, .name = name, .name_size = (size_t)(at - name), .rest = at + (*at == '.')};
    const char *close = memmem(at, strnlen(at, PLACEHOLDER_BYTES_MAX), "}}", 2);
    if (!close)
        return found;
    found.rest_size = (size_t)(close - found.rest);
    while (found.rest_size && found.rest[found.rest_size - 1] == ' ')
        found.rest_size--;
    found.end = (*at == '.') == (found.rest_size > 0) ? close + 2 : NULL;
    for (const struct axis *axis = matrix->axes; found.end && axis < matrix->axes + matrix->axis_count; axis++)
        if (strncmp(axis->name, name, found.name_size) == 0 && !axis->name[found.name_size])
            found.axis = axis;
    found.valid = found.axis && find_part(&found);
    return found;
}

/* Other text in ${{ }} is left alone: it may belong to the script's own language. `end` holds a NUL. */
static bool find_placeholder(const struct matrix *matrix, const char *at, const char *end, struct placeholder *out)
{
    for (; matrix->axis_count && (at = memmem(at, (size_t)(end - at), "${{", 3)); at += 3) {
        const char *word = at + 3 + strspn(at + 3, " ");
        if (starts_with(word, "matrix.")) {
            *out = read_placeholder(matrix, at, word + strlen("matrix."));
            return true;
        }
    }
    return false;
}

/* Marks the columns that `cases`, or a part of it, takes its expected output from. */
static void find_secrets(struct matrix *matrix, const struct node *node, enum secrecy secrecy)
{
    for (size_t i = 0; i < node->count; i++) {
        const char *key = node->kind == NODE_MAP ? node->items[i - i % 2]->text : NULL;
        if (!key || TEXT_IS_ONE_OF(key, "list", "path", "stdout"))
            find_secrets(matrix, node->items[i], same_text(key, "stdout") ? SECRET_ALWAYS : secrecy);
    }
    if (node->kind != NODE_SCALAR)
        return;
    struct placeholder found;
    for (const char *at = node->text; find_placeholder(matrix, at, node->text + node->size, &found) && found.valid;
         at = found.end)
        if (found.axis->secrecy[found.column] < secrecy)
            found.axis->secrecy[found.column] = secrecy;
}

static bool is_secret(const struct axis *axis, size_t column, const char *value)
{
    return axis->secrecy[column] == SECRET_ALWAYS || (axis->secrecy[column] == SECRET_IF_LIST && cell_is_list(value));
}

static bool measure(struct axis *axis, struct error *err)
{
    const size_t width = axis->variables.count;
    for (size_t i = 0, row_bytes = 0; i < axis->values.count; i++) {
        const size_t column = i % width, size = strlen(axis->values.items[i]);
        if (!column)
            row_bytes = 0;
        if (is_secret(axis, column, axis->values.items[i])) {
            axis->longest_secret = (size_t)max64((int64_t)axis->longest_secret, (int64_t)size + 1);
            continue;
        }
        if (axis->columns.count && !rows_check_cell(axis, column, axis->values.items[i], err))
            return error_wrap(err, "row %zu", i / width + 1);
        row_bytes += size + (axis->columns.count ? strlen(axis->variables.items[column]) : 0);
        axis->longest = (size_t)max64((int64_t)axis->longest, (int64_t)size);
        axis->most_bytes = (size_t)max64((int64_t)axis->most_bytes, (int64_t)row_bytes);
    }
    return true;
}

bool matrix_read(struct matrix *matrix, json_t *settings, const struct node *document,
                 const struct matrix_source *source, struct error *err)
{
    *matrix = (struct matrix){.count = 1};
    const struct node *node = node_at_key(document, "matrix"), *cases = node_at_key(document, "cases");
    OWNED(json) json_t *owners = json_object();
    const char *name;
    json_t *given;
    json_object_foreach (settings, name, given) {
        if (!add_axis(matrix, name, given, node_at_key(node, name), source, owners, err))
            return false;
    }
    matrix->whole_count = matrix->count;
    if (cases != document)
        find_secrets(matrix, cases, SECRET_IF_LIST);
    for (struct axis *axis = matrix->axes; axis && axis < matrix->axes + matrix->axis_count; axis++)
        if (!measure(axis, err))
            return node_error(node_at_key(node, axis->name), err, "matrix.%s: %s", axis->name, err->message);
    return true;
}

static bool bad_placeholder(const struct matrix *matrix, const struct placeholder *found, const struct node *node,
                            struct error *err)
{
    OWNED_MEMORY char *name = xstrndup(found->name, found->name_size);
    if (found->axis && found->axis->columns.count) {
        OWNED_MEMORY char *column = xstrndup(found->rest, found->rest_size);
        OWNED_MEMORY char *hint = schema_hint(column, &found->axis->columns);
        if (!*column)
            return node_error(node, err, "matrix.%s is a row; name a column, as in ${{ matrix.%s.%.100s }}", name, name,
                              found->axis->columns.items[0]);
        return node_error(node, err, "matrix.%s has no column \"%.100s\"%s", name, column, hint);
    }
    if (!found->end || found->axis)
        return node_error(node, err, "write ${{ matrix.%.100s }}, with nothing but .name or .stem after the name",
                          name);
    OWNED(strings) struct strings known = {0};
    for (size_t i = 0; i < matrix->axis_count; i++)
        strings_add(&known, matrix->axes[i].name);
    OWNED_MEMORY char *hint = schema_hint(name, &known);
    return node_error(node, err, "the matrix has no \"%.100s\"%s", name, hint);
}

bool matrix_scan(const struct matrix *matrix, json_t *value, const struct node *node, struct dependence *out,
                 struct error *err)
{
    size_t index;
    const char *key;
    json_t *item;
    json_array_foreach (value, index, item) {
        if (!matrix_scan(matrix, item, node_at_index(node, index), out, err))
            return false;
    }
    index = 0;
    json_object_foreach (value, key, item) {
        /* A large map has no unset keys, so its entries are where the node's are, and need no search. */
        bool in_step = node->kind == NODE_MAP && index < node->count && same_text(node->items[index]->text, key);
        out->most_bytes += (int64_t)strlen(key);
        if (!matrix_scan(matrix, item, in_step ? node->items[index + 1] : node_at_key(node, key), out, err))
            return false;
        index += 2;
    }
    if (!json_is_string(value))
        return true;

    const char *at = json_string_value(value), *end = at + json_string_length(value);
    out->most_bytes += end - at;
    for (struct placeholder found; find_placeholder(matrix, at, end, &found); at = found.end) {
        if (!found.valid)
            return bad_placeholder(matrix, &found, node, err);
        out->axes |= 1U << (found.axis - matrix->axes);
        const size_t secret_bytes = found.axis->secrecy[found.column] ? found.axis->longest_secret : 0;
        out->most_bytes += max64((int64_t)found.axis->longest, (int64_t)secret_bytes);
    }
    return true;
}

size_t matrix_variant(const struct matrix *matrix, uint32_t axes, size_t combination)
{
    size_t variant = 0;
    for (size_t i = 0; i < matrix->axis_count; i++) {
        const struct axis *axis = &matrix->axes[i];
        if (axes & 1U << i)
            variant = variant * axis->count + combination / axis->stride % axis->count;
    }
    return variant;
}

static const char *axis_value(const struct axis *axis, size_t combination, size_t column)
{
    return axis->values.items[combination / axis->stride % axis->count * axis->variables.count + column];
}

json_t *matrix_params(const struct matrix *matrix, size_t combination, struct strings *env)
{
    json_t *params = matrix->axis_count ? json_object() : NULL;
    for (const struct axis *axis = matrix->axes; axis && axis < matrix->axes + matrix->axis_count; axis++) {
        json_t *owner = params;
        if (axis->columns.count) {
            owner = json_object();
            json_object_set_new_nocheck(params, axis->name, owner);
        }
        for (size_t i = 0; i < axis->variables.count; i++) {
            const char *value = axis_value(axis, combination, i);
            if (is_secret(axis, i, value))
                continue;
            json_object_set_new_nocheck(owner, axis->columns.count ? axis->columns.items[i] : axis->name,
                                        json_string_nocheck(value));
            strings_addf(env, "%s=%s", axis->variables.items[i], value);
        }
    }
    return params;
}

static void fill(const struct matrix *matrix, size_t combination, const char *at, size_t size, struct buffer *out)
{
    const char *end = at + size;
    for (struct placeholder found; find_placeholder(matrix, at, end, &found) && found.valid; at = found.end) {
        const char *value = axis_value(found.axis, combination, found.column), *slash = strrchr(value, '/');
        value = slash && found.part != PART_WHOLE ? slash + 1 : value;
        const char *dot = found.part == PART_STEM ? strrchr(value, '.') : NULL;
        buffer_append(out, at, (size_t)(found.start - at));
        buffer_append(out, value, dot && dot > value ? (size_t)(dot - value) : strlen(value));
    }
    buffer_append(out, at, (size_t)(end - at));
}

char *matrix_fill_text(const struct matrix *matrix, size_t combination, const char *text)
{
    struct buffer filled = {0};
    fill(matrix, combination, text, strlen(text), &filled);
    return buffer_take(&filled);
}

json_t *matrix_fill(const struct matrix *matrix, size_t combination, json_t *value)
{
    if (matrix->axis_count && json_is_string(value)) {
        OWNED(buffer) struct buffer filled = {0};
        fill(matrix, combination, json_string_value(value), json_string_length(value), &filled);
        return json_stringn_nocheck(filled.data, filled.size);
    }
    if (!matrix->axis_count || !(json_is_array(value) || json_is_object(value)))
        return json_incref(value);

    json_t *filled = json_is_array(value) ? json_array() : json_object(), *item;
    size_t index;
    const char *key;
    json_array_foreach (value, index, item)
        json_array_append_new(filled, matrix_fill(matrix, combination, item));
    json_object_foreach (value, key, item)
        json_object_set_new_nocheck(filled, key, matrix_fill(matrix, combination, item));
    return filled;
}
