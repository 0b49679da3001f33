#include "batch/client/wire.h"

#include <math.h>
#include <stddef.h>

#include "batch/client/schedules.h"
#include "batch/client/states.h"

/* clang-format off */
#define TYPE_OF(member) \
    _Generic((member), char *: WIRE_TEXT, const char *: WIRE_TEXT, int64_t: WIRE_INT64, int: WIRE_INT, \
             unsigned: WIRE_INT, bool: WIRE_BOOL)
#define CHOICE(type, member, limit) {#member, offsetof(struct type, member), TYPE_OF(((struct type *)0)->member), limit}
#define MEMBER(type, member) CHOICE(type, member, 0)

const struct wire_field wire_job_state[] = {
    MEMBER(job_state, id), MEMBER(job_state, name), CHOICE(job_state, status, STATUS_COUNT), MEMBER(job_state, reason),
    MEMBER(job_state, reason_code), MEMBER(job_state, cause), MEMBER(job_state, attempt), MEMBER(job_state, exit_code),
    MEMBER(job_state, signal), MEMBER(job_state, run_ms), MEMBER(job_state, run_id),
    MEMBER(job_state, cached_from), {0}};

const struct wire_field wire_artifact[] = {
    MEMBER(stored_artifact, path), MEMBER(stored_artifact, size_bytes), MEMBER(stored_artifact, executable),
    MEMBER(stored_artifact, job_id), MEMBER(stored_artifact, attempt), {0}};

static const struct wire_field schedule_fields[] = {
    MEMBER(schedule, id), MEMBER(schedule, name), MEMBER(schedule, manifest), MEMBER(schedule, scope),
    MEMBER(schedule, envelope), MEMBER(schedule, deliver), MEMBER(schedule, on_finish), MEMBER(schedule, cron),
    MEMBER(schedule, timezone), CHOICE(schedule, overlap, 3), CHOICE(schedule, catch_up, 3), MEMBER(schedule, paused),
    MEMBER(schedule, last_ms), MEMBER(schedule, next_ms), MEMBER(schedule, token), MEMBER(schedule, pause_after),
    MEMBER(schedule, paused_by_run), {0}};

const struct wire_field wire_state_name[] = {MEMBER(state_name, scope), MEMBER(state_name, name), {0}};

const struct wire_field wire_query[] = {MEMBER(query, sql), MEMBER(query, scope), MEMBER(query, timeout_ms), {0}};

const struct wire_field wire_pins[] = {
    MEMBER(envelope, policy), MEMBER(envelope, runtime), MEMBER(envelope, image), MEMBER(envelope, scope),
    MEMBER(envelope, no_cache), {0}};

const struct wire_field wire_position[] = {
    MEMBER(output_position, attempt), MEMBER(output_position, read_bytes[0]), MEMBER(output_position, read_bytes[1]),
    {0}};

static const struct wire_field filter_fields[] = {
    MEMBER(job_filter, statuses), MEMBER(job_filter, name), MEMBER(job_filter, scope), MEMBER(job_filter, schedule),
    MEMBER(job_filter, since_ms), MEMBER(job_filter, until_ms), MEMBER(job_filter, before_id),
    MEMBER(job_filter, run), MEMBER(job_filter, latest), MEMBER(job_filter, retryable), {0}};

const struct wire_field wire_run_filter[] = {
    MEMBER(run_filter, id), MEMBER(run_filter, status), MEMBER(run_filter, scope), MEMBER(run_filter, schedule),
    MEMBER(run_filter, since_ms), MEMBER(run_filter, before_id), {0}};
/* clang-format on */

json_t *wire_from_struct(const struct wire_field *fields, const void *value)
{
    json_t *object = json_object();
    for (const struct wire_field *field = fields; field->name; field++) {
        const void *member = (const char *)value + field->offset;
        if (field->type == WIRE_TEXT)
            message_set(object, field->name, message_text(*(char *const *)member));
        else if (field->type == WIRE_INT64)
            message_set(object, field->name, json_integer(*(const int64_t *)member));
        else if (field->type == WIRE_INT)
            message_set(object, field->name, json_integer(*(const int *)member));
        else
            message_set(object, field->name, json_boolean(*(const bool *)member));
    }
    return object;
}

void wire_to_struct(const struct wire_field *fields, const json_t *object, bool copies, void *out)
{
    for (const struct wire_field *field = fields; field->name; field++) {
        void *member = (char *)out + field->offset;
        const json_t *value = json_object_get(object, field->name);
        const int64_t number = json_integer_value(value);
        if (field->type == WIRE_TEXT)
            *(const char **)member = copies ? xstrdup(json_string_value(value)) : json_string_value(value);
        else if (field->type == WIRE_INT64)
            *(int64_t *)member = number;
        else if (field->type == WIRE_INT)
            *(int *)member = field->limit && (number < 0 || number >= field->limit) ? 0 : (int)number;
        else
            *(bool *)member = json_is_true(value);
    }
}

json_t *wire_from_ids(const struct ids *ids)
{
    json_t *array = json_array();
    for (size_t i = 0; i < ids->count; i++)
        json_array_append_new(array, json_integer(ids->items[i]));
    return array;
}

void wire_to_ids(const json_t *array, struct ids *out)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        ids_add(out, json_integer_value(json_array_get(array, i)));
}

json_t *wire_from_filter(const struct job_filter *filter)
{
    json_t *object = wire_from_struct(filter_fields, filter);
    if (filter->labels)
        message_set(object, "labels", message_texts(filter->labels));
    if (filter->ids)
        message_set(object, "ids", wire_from_ids(filter->ids));
    return object;
}

void wire_to_filter(const json_t *object, struct wire_filter *out)
{
    wire_to_struct(filter_fields, object, false, &out->filter);
    json_to_strings(json_object_get(object, "labels"), &out->labels);
    wire_to_ids(json_object_get(object, "ids"), &out->ids);
    out->filter.labels = &out->labels;
    out->filter.ids = json_object_get(object, "ids") ? &out->ids : NULL;
}

void wire_filter_cleanup(struct wire_filter *filter)
{
    strings_cleanup(&filter->labels);
    ids_cleanup(&filter->ids);
}

/* A blob is a string in an array. JSON has no infinities, so true is the positive one and false the negative. */
static json_t *cell_value(const struct datum *cell)
{
    switch (cell->type) {
    case DATUM_INTEGER:
        return json_integer(cell->integer);
    case DATUM_REAL:
        return isfinite(cell->real) ? json_real(cell->real) : json_boolean(cell->real > 0);
    case DATUM_TEXT:
        return json_stringn_nocheck(cell->data, cell->size);
    case DATUM_BLOB:
        return json_pack("[o]", json_stringn_nocheck(cell->size ? cell->data : "", cell->size));
    default:
        return json_null();
    }
}

static struct datum cell_of(const char *name, const json_t *value)
{
    const json_t *blob = json_array_get(value, 0);
    if (json_is_integer(value))
        return (struct datum){name, DATUM_INTEGER, .integer = json_integer_value(value)};
    if (json_is_real(value))
        return (struct datum){name, DATUM_REAL, .real = json_real_value(value)};
    if (json_is_boolean(value))
        return (struct datum){name, DATUM_REAL, .real = json_is_true(value) ? HUGE_VAL : -HUGE_VAL};
    if (json_is_string(value))
        return (struct datum){name, DATUM_TEXT, .data = json_string_value(value), .size = json_string_length(value)};
    if (json_is_string(blob))
        return (struct datum){name, DATUM_BLOB, .data = json_string_value(blob), .size = json_string_length(blob)};
    return (struct datum){name, DATUM_NULL, .data = NULL};
}

bool wire_add_row(void *context, const struct row *row, struct error *err)
{
    (void)err;
    struct wire_table *table = context;
    if (!json_object_get(table->object, "rows")) {
        json_t *names = json_array();
        for (size_t i = 0; i < row->count; i++)
            json_array_append_new(names, message_text(row->cells[i].name));
        message_set(table->object, "columns", names);
        message_set(table->object, "rows", json_array());
    }
    json_t *cells = json_array();
    for (size_t i = 0; i < row->count; i++) {
        json_array_append_new(cells, cell_value(&row->cells[i]));
        table->size_bytes += 8 + (int64_t)row->cells[i].size;
    }
    json_array_append_new(json_object_get(table->object, "rows"), cells);
    return true;
}

bool wire_each_row(const json_t *object, row_fn *take, void *context, struct error *err)
{
    const json_t *rows = json_object_get(object, "rows");
    OWNED(strings) struct strings names = {0};
    json_to_strings(json_object_get(object, "columns"), &names);
    OWNED_MEMORY struct datum *cells = xcalloc(names.count + 1, sizeof(*cells));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        for (size_t k = 0; k < names.count; k++)
            cells[k] = cell_of(names.items[k], json_array_get(json_array_get(rows, i), k));
        if (!take(context, &(struct row){cells, names.count}, err))
            return false;
    }
    return true;
}

json_t *wire_from_schedules(const struct schedules *schedules)
{
    json_t *array = json_array();
    for (size_t i = 0; i < schedules->count; i++) {
        json_t *object = wire_from_struct(schedule_fields, &schedules->items[i]);
        message_set(object, "recent_runs", message_texts(&schedules->items[i].recent_runs));
        json_array_append_new(array, object);
    }
    return array;
}

void wire_to_schedules(const json_t *array, struct schedules *out)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        struct schedule *schedule = APPEND(out->items, out->count);
        wire_to_struct(schedule_fields, json_array_get(array, i), true, schedule);
        json_to_strings(json_object_get(json_array_get(array, i), "recent_runs"), &schedule->recent_runs);
    }
}
