#include "jobs/manifest/matrix_parts.h"

#include <stdlib.h>
#include <string.h>

/* What the text below a key is. */
enum role {
    ROLE_DOCUMENT,
    ROLE_TEXT,  /* filled in for each job, or never */
    ROLE_FILES, /* the same, but for the keys that say how a file is read */
    ROLE_SETTING,
};

static enum role role_of_item(const struct node *node, size_t index, enum role role)
{
    if (node->kind != NODE_MAP)
        return role == ROLE_DOCUMENT ? ROLE_TEXT : role;
    const char *key = node->items[index - index % 2]->text;
    if (index % 2 == 0 || starts_with(key, "x-"))
        return ROLE_TEXT;
    if (role == ROLE_FILES &&
        TEXT_IS_ONE_OF(key, "type", "encoding", "mount", "history", "compare", "tolerance", "fail_fast"))
        return ROLE_SETTING;
    if (role != ROLE_DOCUMENT)
        return role;
    if (same_text(key, "image") && node->items[index]->kind == NODE_MAP) /* each Dockerfile has its own steps */
        return ROLE_SETTING;
    if (TEXT_IS_ONE_OF(key, "code", "inputs", "stdin", "cases"))
        return ROLE_FILES;
    return TEXT_IS_ONE_OF(key, "name", "image", "command", "script", "env", "labels", "state", "needs", "key", "matrix")
               ? ROLE_TEXT
               : ROLE_SETTING;
}

struct templates {
    const struct node **items;
    size_t count;
};

static void templates_cleanup(struct templates *templates)
{
    free(templates->items);
}

static bool is_template(const struct node *node, enum role role)
{
    return role == ROLE_SETTING && node->kind == NODE_SCALAR && strstr(node->text, "${{");
}

static void find_templates(const struct node *node, enum role role, struct templates *out)
{
    if (is_template(node, role)) {
        out->items = array_grow(out->items, out->count, sizeof(void *));
        out->items[out->count++] = node;
    }
    for (size_t i = 0; role != ROLE_TEXT && i < node->count; i++)
        find_templates(node->items[i], role_of_item(node, i, role), out);
}

bool matrix_has_parts(const struct node *document)
{
    OWNED(templates) struct templates templates = {0};
    if (node_at_key(document, "matrix")->kind == NODE_MAP && node_at_key(document, "matrix") != document)
        find_templates(document, ROLE_DOCUMENT, &templates);
    return templates.count;
}

static json_t *group_values(const struct matrix *whole, const struct axis *axis, json_t *texts)
{
    OWNED(json) json_t *by_settings = json_object();
    json_t *groups = json_array();
    for (size_t value = 0; value < axis->count && json_array_size(groups) <= MATRIX_PARTS_MAX; value++) {
        OWNED(json) json_t *filled = matrix_fill(whole, value * axis->stride, texts);
        OWNED_MEMORY char *settings = json_compact(filled);
        json_t *group = json_object_get(by_settings, settings);
        if (!group) {
            group = json_array();
            json_array_append_new(groups, group);
            json_object_set_nocheck(by_settings, settings, group);
        }
        json_array_append_new(group, json_integer((json_int_t)value));
    }
    return groups;
}

bool matrix_parts_find(struct matrix_parts *parts, const struct node *document, struct error *err)
{
    const struct matrix *whole = &parts->whole;
    OWNED(templates) struct templates templates = {0};
    OWNED(json) json_t *texts = json_array();
    struct dependence found = {0};
    const struct node *schedule = node_at_key(document, "schedule");
    if (schedule != document)
        find_templates(schedule, ROLE_SETTING, &templates);
    if (templates.count)
        return node_error(schedule, err, "${{ }} cannot be used in \"schedule\", which covers the whole file");
    find_templates(document, ROLE_DOCUMENT, &templates);
    for (size_t i = 0; i < templates.count; i++) {
        json_array_append_new(texts, json_lossy_text(templates.items[i]->text));
        if (!matrix_scan(whole, json_array_get(texts, i), templates.items[i], &found, err))
            return false;
    }
    const struct node *matrix = node_at_key(document, "matrix");
    if (found.most_bytes > 256 * 1024)
        return node_error(matrix, err, "the settings that use ${{ }} come to more than the limit of 256K");
    parts->groups = json_array();
    parts->count = 1;
    for (size_t i = 0; i < whole->axis_count; i++) {
        json_array_append_new(parts->groups, group_values(whole, &whole->axes[i], texts));
        parts->count *= json_array_size(json_array_get(parts->groups, i));
        if (parts->count > MATRIX_PARTS_MAX)
            return node_error(matrix, err,
                              "the matrix gives more than the limit of 1,000 different settings, such as limits or "
                              "priorities; use fewer values there");
    }
    return true;
}

/* Parts are counted as combinations are, with the last axis changing fastest. */
static const json_t *values_of_part(const struct matrix_parts *parts, size_t part, size_t axis)
{
    for (size_t later = parts->whole.axis_count - 1; later > axis; later--)
        part /= json_array_size(json_array_get(parts->groups, later));
    const json_t *groups = json_array_get(parts->groups, axis);
    return json_array_get(groups, part % json_array_size(groups));
}

void matrix_part_make(const struct matrix_parts *parts, size_t part, struct matrix *out)
{
    const struct matrix *whole = &parts->whole;
    *out = (struct matrix){.axes = xcalloc(whole->axis_count + 1, sizeof(struct axis)),
                           .axis_count = whole->axis_count,
                           .count = 1,
                           .whole_count = whole->count};
    for (size_t i = whole->axis_count; i-- > 0;) {
        const struct axis *from = &whole->axes[i];
        const json_t *places = values_of_part(parts, part, i);
        struct axis *axis = &out->axes[i];
        *axis = (struct axis){.name = xstrdup(from->name),
                              .variable = xstrdup(from->variable),
                              .column_index = json_incref(from->column_index),
                              .count = json_array_size(places),
                              .longest = from->longest,
                              .longest_secret = from->longest_secret,
                              .most_bytes = from->most_bytes,
                              .rows_path = xstrdup(from->rows_path),
                              .stride = out->count};
        strings_extend(&axis->columns, (const char *const *)from->columns.items);
        strings_extend(&axis->variables, (const char *const *)from->variables.items);
        const size_t width = from->variables.count;
        axis->secrecy = memcpy(xcalloc(width, sizeof(enum secrecy)), from->secrecy, width * sizeof(enum secrecy));
        for (size_t k = 0; k < axis->count * width; k++) {
            const size_t row = (size_t)json_integer_value(json_array_get(places, k / width));
            strings_add(&axis->values, from->values.items[row * width + k % width]);
        }
        out->count *= axis->count;
    }
}

size_t matrix_part_place(const struct matrix_parts *parts, size_t part, size_t combination)
{
    size_t place = 0;
    for (size_t i = parts->whole.axis_count; i-- > 0;) {
        const json_t *places = values_of_part(parts, part, i);
        const json_t *value = json_array_get(places, combination % json_array_size(places));
        place += (size_t)json_integer_value(value) * parts->whole.axes[i].stride;
        combination /= json_array_size(places);
    }
    return place;
}

static struct node *copy_node(const struct node *node, struct documents *file)
{
    struct node *copy = xcalloc(1, sizeof(*copy));
    *copy = *node;
    copy->text = xstrdup(node->text);
    copy->items = xcalloc(node->count + 1, sizeof(void *));
    for (size_t i = 0; i < node->count; i++)
        copy->items[i] = node->items[i];
    file->nodes = array_grow(file->nodes, file->node_count, sizeof(void *));
    return file->nodes[file->node_count++] = copy;
}

/* Gives the node itself where nothing below it changes. */
static const struct node *fill_node(const struct matrix *part, const struct node *node, enum role role,
                                    struct documents *file)
{
    struct node *copy = NULL;
    if (is_template(node, role)) {
        copy = copy_node(node, file);
        free(copy->text);
        copy->text = matrix_fill_text(part, 0, node->text);
        copy->size = strlen(copy->text);
        copy->plain = !copy->size; /* an empty cell leaves the key unset */
    }
    for (size_t i = 0; role != ROLE_TEXT && i < node->count; i++) {
        const struct node *item = fill_node(part, node->items[i], role_of_item(node, i, role), file);
        if (item == node->items[i])
            continue;
        if (!copy)
            copy = copy_node(node, file);
        copy->items[i] = item;
    }
    return copy ? copy : node;
}

const struct node *matrix_part_document(const struct matrix *part, const struct node *document, struct documents *file)
{
    return fill_node(part, document, ROLE_DOCUMENT, file);
}

void matrix_parts_cleanup(struct matrix_parts *parts)
{
    matrix_cleanup(&parts->whole);
    json_decref(parts->groups);
}
