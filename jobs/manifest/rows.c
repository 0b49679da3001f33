#include "jobs/manifest/rows.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

#include "jobs/guardrails/guardrails.h"
#include "jobs/manifest/submission.h"
#include "jobs/sanitise/decode.h"
#include "jobs/sanitise/detect.h"
#include "jobs/table/cells.h"

enum {
    FILE_BYTES_MAX = 64 << 20,
    CELLS_MAX = 10000000,
    VARIABLE_BYTES_MAX = 128 * 1024 - 1, /* Linux's */
};

char *column_key(const char *name, size_t size)
{
    OWNED_MEMORY char *typed = xstrndup(name, size);
    OWNED_MEMORY char *composed = (char *)utf8proc_NFKC((const uint8_t *)typed);
    struct buffer key = {0};
    bool gap = false;
    for (const char *at = composed ? composed : typed; *at; at++) {
        bool kept = isalnum((unsigned char)*at) || *at == '_' || (*at & 0x80);
        if (kept)
            buffer_printf(&key, "%s%c", gap && key.size ? "_" : "", *at & 0x80 ? *at : toupper(*at));
        gap = !kept;
    }
    return buffer_take(&key);
}

static bool add_column(struct axis *axis, const char *name, struct error *err)
{
    OWNED_MEMORY char *plain = column_key(name, strlen(name));
    OWNED_MEMORY char *key = *plain ? xstrdup(plain) : xasprintf("COLUMN%zu", axis->columns.count + 1);
    int64_t earlier = json_integer_at(axis->column_index, key, -1);
    if (earlier >= 0)
        return error_invalid(err, "the columns \"%s\" and \"%s\" would share $%s_%.60s; rename one",
                             cell_excerpt(axis->columns.items[earlier]).text, cell_excerpt(name).text, axis->variable,
                             key);
    json_object_set_new_nocheck(axis->column_index, key, json_integer((json_int_t)axis->columns.count));
    strings_add(&axis->columns, name);
    strings_addf(&axis->variables, "%s_%s", axis->variable, key);
    return true;
}

static bool check_size(const struct axis *axis, size_t rows, struct error *err)
{
    if (!rows || !axis->columns.count)
        return error_invalid(err, "it has no rows, so there would be no job");
    return (rows <= SUBMISSION_JOBS_MAX && rows * axis->columns.count <= CELLS_MAX &&
            axis->columns.count <= TABLE_COLUMNS_MAX) ||
           error_invalid(err, "it has more than the limit of 100,000 rows, 2,000 columns or ten million cells; split "
                              "it over submissions");
}

bool rows_check_cell(const struct axis *axis, size_t column, const char *cell, struct error *err)
{
    if (strlen(axis->variables.items[column]) + 1 + strlen(cell) > VARIABLE_BYTES_MAX)
        return error_invalid(
            err, "\"%s\" is longer than Linux's limit of 128K a variable; put it in a file, and name that here",
            cell_excerpt(axis->columns.items[column]).text);
    return true;
}

static bool add_cell(struct axis *axis, size_t column, const char *cell, struct error *err)
{
    strings_add(&axis->values, cell);
    return cell_is_list(cell) || rows_check_cell(axis, column, cell, err);
}

static bool add_row(void *context, const char *const *cells, size_t line, struct error *err)
{
    struct axis *axis = context;
    for (size_t i = 0; i < axis->columns.count; i++)
        if (!add_cell(axis, i, cells[i], err))
            return error_wrap(err, "line %zu", line);
    return true;
}

static bool keep_bytes(void *context, const void *data, size_t size, struct error *err)
{
    buffer_append(context, data, size);
    return ((struct buffer *)context)->size <= FILE_BYTES_MAX ||
           error_invalid(err,
                         "it is larger than the limit of %dM; put large values in files, and name those in the rows",
                         FILE_BYTES_MAX >> 20);
}

/* Unlike an input, nothing is cleaned away: a cell is exactly as typed. */
static bool decode(const struct buffer *bytes, const char *encoding, struct buffer *out, struct error *err)
{
    const char *data = buffer_text(bytes);
    if (!encoding && !byte_order_mark(data, bytes->size).size &&
        looks_binary(data, (size_t)min64((int64_t)bytes->size, 4096), false))
        return error_invalid(err,
                             "it has NUL bytes or is not text; save a workbook as CSV, or name the encoding, as in "
                             "`encoding: UTF-16LE`");
    return decode_text(data, bytes->size, encoding, out, err) ||
           error_invalid(err, "%s, or name its encoding, as in `encoding: windows-1252`", err->message);
}

/* The rows are data, so the guardrails see them as they see an input. Values are stored with each job, so a blocked
 * file gives no job at all. */
static bool guard(const char *path, const struct buffer *text, const struct matrix_source *source, struct buffer *out,
                  struct error *err)
{
    OWNED(guard_filter)
    struct guard_filter *filter = guard_filter_new(source->policy->guardrails, path, GUARDED_DATA, sink_to_buffer, out);
    return guard_filter_write(filter, buffer_text(text), text->size, err) &&
           guard_filter_finish(filter, source->findings, err) &&
           (!guard_filter_blocked(filter) || error_as(err, CODE_NOT_PERMITTED, "%s", guard_filter_blocked(filter)));
}

static bool read_table(struct axis *axis, int fd, const char *path, const char *encoding,
                       const struct matrix_source *source, struct error *err)
{
    OWNED(buffer) struct buffer bytes = {0};
    OWNED(buffer) struct buffer decoded = {0};
    OWNED(buffer) struct buffer text = {0};
    OWNED(table) struct table table = {0};
    if (!fd_stream(fd, keep_bytes, &bytes, err) || !decode(&bytes, encoding, &decoded, err) ||
        !guard(path, &decoded, source, &text, err) || !table_open(&table, path, buffer_text(&text), text.size, err))
        return false;
    for (size_t i = 0; i < table.notes.count; i++)
        findings_add(source->findings, path, "table", "warned", "%s", table.notes.items[i]);
    for (size_t i = 0; i < table.columns.count; i++)
        if (!add_column(axis, table.columns.items[i], err))
            return false;
    return check_size(axis, table.row_count, err) && table_each_row(&table, add_row, axis, err);
}

bool rows_from_file(struct axis *axis, const json_t *given, const struct matrix_source *source, struct error *err)
{
    const char *path = json_text_at(given, "rows");
    struct path_access paths = *source->paths;
    paths.credentials = &source->policy->credential_files;
    OWNED(found_path) struct found_path found = {.fd = -1};
    if (path_access_find(&paths, path, &found, err) != ACCESS_OK)
        return false;
    OWNED_FD int fd = found_path_open(&found, path, err);
    if (fd < 0)
        return false;
    axis->column_index = json_object();
    axis->rows_path = xstrdup(path);
    return read_table(axis, fd, path, json_text_at(given, "encoding"), source, err) || error_wrap(err, "%s", path);
}

bool rows_from_list(struct axis *axis, const json_t *list, struct error *err)
{
    OWNED(json) json_t *names = json_object();
    size_t index;
    const char *name;
    json_t *row, *unused;
    json_array_foreach (list, index, row) {
        if (!json_is_object(row))
            return error_invalid(err, "item %zu is a single value among mappings; make them all of one kind",
                                 index + 1);
        json_object_update(names, row);
    }
    axis->column_index = json_object();
    json_object_foreach (names, name, unused) {
        if (!add_column(axis, name, err))
            return false;
    }
    if (!check_size(axis, json_array_size(list), err))
        return false;
    json_array_foreach (list, index, row) {
        for (size_t i = 0; i < axis->columns.count; i++) {
            const json_t *value = json_object_get(row, axis->columns.items[i]);
            OWNED_MEMORY char *cell = json_is_array(value) ? json_compact(value) : xstrdup(json_string_value(value));
            if (!add_cell(axis, i, cell ? cell : "", err))
                return false;
        }
    }
    return true;
}
