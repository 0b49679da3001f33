#include "jobs/manifest/matrix.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/text.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/submission.h"
#include "jobs/yaml/schema.h"

enum { AXES_MAX = 32 };

enum value_part { PART_WHOLE, PART_NAME, PART_STEM };

/* One ${{ matrix.NAME }}, ${{ matrix.NAME.name }} or ${{ matrix.NAME.stem }}. */
struct placeholder {
    const char *start;
    const char *end;
    const char *name;
    size_t name_size;
    enum value_part part;
    const struct axis *axis; /* NULL when it is malformed or names none */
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
                        const struct path_access *paths, struct error *err)
{
    json_to_strings(given, &axis->values);
    if (json_is_array(given))
        return true;
    if (json_object_size(given) != 1)
        return node_error(node, err, "matrix.%s needs a list of values, or one of \"glob\" and \"range\"", axis->name);
    if (json_text_at(given, "glob"))
        return read_glob(axis, json_text_at(given, "glob"), node_at_key(node, "glob"), paths, err);
    return read_range(axis, json_object_get(given, "range"), node_at_key(node, "range"), err);
}

static bool add_axis(struct matrix *matrix, const char *name, const json_t *given, const struct node *node,
                     const struct path_access *paths, struct error *err)
{
    if (matrix->axis_count == AXES_MAX)
        return node_error(node, err, "the matrix has more than the limit of %d axes", AXES_MAX);
    struct axis *axis = APPEND(matrix->axes, matrix->axis_count);
    *axis = (struct axis){.name = xstrdup(name), .variable = xasprintf("MATRIX_%s", name), .stride = 1};
    for (char *at = axis->variable; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    if (!read_values(axis, given, node, paths, err))
        return false;
    for (size_t i = 0; i < axis->values.count; i++)
        axis->longest = (size_t)max64((int64_t)axis->longest, (int64_t)strlen(axis->values.items[i]));

    for (struct axis *earlier = matrix->axes; earlier < axis; earlier++) {
        if (same_text(earlier->variable, axis->variable))
            return node_error(node, err, "\"%s\" and \"%s\" would share $%s; rename one", earlier->name, name,
                              axis->variable);
        earlier->stride *= axis->values.count;
    }
    matrix->count *= axis->values.count;
    return matrix->count <= SUBMISSION_JOBS_MAX || too_many(node, err);
}

bool matrix_read(struct matrix *matrix, json_t *settings, const struct node *node, const struct path_access *paths,
                 struct error *err)
{
    *matrix = (struct matrix){.count = 1};
    const char *name;
    json_t *given;
    json_object_foreach (settings, name, given) {
        if (!add_axis(matrix, name, given, node_at_key(node, name), paths, err))
            return false;
    }
    return true;
}

void matrix_cleanup(struct matrix *matrix)
{
    for (size_t i = 0; i < matrix->axis_count; i++) {
        free(matrix->axes[i].name);
        free(matrix->axes[i].variable);
        strings_cleanup(&matrix->axes[i].values);
    }
    free(matrix->axes);
}

static struct placeholder read_placeholder(const struct matrix *matrix, const char *start, const char *name)
{
    const char *at = name;
    while (isalnum((unsigned char)*at) || *at == '_' || *at == '-')
        at++;
    struct placeholder found = {.start = start, .name = name, .name_size = (size_t)(at - name)};
    found.part = starts_with(at, ".name") ? PART_NAME : starts_with(at, ".stem") ? PART_STEM : PART_WHOLE;
    at += found.part == PART_WHOLE ? 0 : strlen(".name");
    at += strspn(at, " ");
    found.end = starts_with(at, "}}") ? at + 2 : NULL;
    for (const struct axis *axis = matrix->axes; found.end && axis < matrix->axes + matrix->axis_count; axis++)
        if (strncmp(axis->name, name, found.name_size) == 0 && !axis->name[found.name_size])
            found.axis = axis;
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

static bool bad_placeholder(const struct matrix *matrix, const struct placeholder *found, const struct node *node,
                            struct error *err)
{
    OWNED_MEMORY char *name = xstrndup(found->name, found->name_size);
    if (!found->end)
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
        if (!found.axis)
            return bad_placeholder(matrix, &found, node, err);
        out->axes |= 1U << (found.axis - matrix->axes);
        out->most_bytes += (int64_t)found.axis->longest;
    }
    return true;
}

size_t matrix_variant(const struct matrix *matrix, uint32_t axes, size_t combination)
{
    size_t variant = 0;
    for (size_t i = 0; i < matrix->axis_count; i++) {
        const struct axis *axis = &matrix->axes[i];
        if (axes & 1U << i)
            variant = variant * axis->values.count + combination / axis->stride % axis->values.count;
    }
    return variant;
}

const char *axis_value(const struct axis *axis, size_t combination)
{
    return axis->values.items[combination / axis->stride % axis->values.count];
}

static void fill(const struct matrix *matrix, size_t combination, const char *at, size_t size, struct buffer *out)
{
    const char *end = at + size;
    for (struct placeholder found; find_placeholder(matrix, at, end, &found) && found.axis; at = found.end) {
        const char *value = axis_value(found.axis, combination), *slash = strrchr(value, '/');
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
