#include "batch/output/records.h"

#include <ctype.h>
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "jobs/base/text.h"

enum {
    HELD_BYTES_MAX = 256 * 1024, /* of cells that wait to be aligned */
    PADDED_WIDTH_MAX = 48,       /* a longer cell pushes only its own row out of line */
};

struct records {
    enum record_format format;
    struct strings columns;
    bool has_header;
    size_t *widths;
    struct strings held; /* a table's cells, row after row */
    size_t held_bytes;
};

struct records *records_new(enum record_format format)
{
    struct records *records = xcalloc(1, sizeof(*records));
    records->format = format;
    return records;
}

void records_columns(struct records *records, const char *const *names)
{
    if (!records->has_header)
        strings_extend(&records->columns, names);
}

static size_t display_width(const char *text)
{
    size_t width = 0;
    utf8proc_int32_t code;
    for (utf8proc_ssize_t size; *text && (size = utf8proc_iterate((const uint8_t *)text, -1, &code)) > 0; text += size)
        width += (size_t)utf8proc_charwidth(code);
    return width;
}

static void hold_cell(struct records *records, size_t column, const struct buffer *text)
{
    OWNED(buffer) struct buffer cell = {0};
    text_append_inert(&cell, buffer_text(text), text->size, false);
    size_t width = display_width(buffer_text(&cell));
    if (width > records->widths[column] && width <= PADDED_WIDTH_MAX)
        records->widths[column] = width;
    strings_add(&records->held, buffer_text(&cell));
    records->held_bytes += cell.size + 1;
}

static bool print_held(struct records *records, struct error *err)
{
    OWNED(buffer) struct buffer text = {0};
    size_t padding = 0;
    for (size_t i = 0; records->columns.count && i < records->held.count; i++) {
        const char *cell = records->held.items[i];
        size_t column = i % records->columns.count;
        if (*cell) {
            buffer_printf(&text, "%*s%s", (int)padding, "", cell);
            padding = 0;
        }
        padding += (size_t)max64((int64_t)records->widths[column] - (int64_t)display_width(cell), 0) + 2;
        if (column + 1 == records->columns.count) {
            buffer_add(&text, "\n");
            padding = 0;
        }
    }
    strings_cleanup(&records->held);
    records->held = (struct strings){0};
    records->held_bytes = 0;
    return sink_to_stdout(NULL, text.data, text.size, err);
}

/* Spreadsheets skip leading blanks, and some read the full-width signs too. A plain number is harmless. */
static bool could_be_formula(const char *text)
{
    static const char *const signs[] = {"=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20"};
    if (text[0] == '-' && isdigit((unsigned char)text[1]) && !text[1 + strspn(text + 1, "0123456789.")])
        return false;
    const char *start = text + strspn(text, " \t\n");
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (starts_with(start, signs[i]))
            return true;
    }
    return text[0] == '\t';
}

static void append_csv_cell(struct buffer *line, const struct buffer *text, bool exact)
{
    OWNED(buffer) struct buffer safe = {0};
    if (!exact) {
        text_append_inert(&safe, buffer_text(text), text->size, true);
        text = &safe;
    }
    const char *data = buffer_text(text);
    /* Spreadsheets may also split at a semicolon, a tab or a space, which would start a new cell. */
    bool quoted = strcspn(data, exact ? ",\"\r\n" : ",\"\n;\t ") < text->size;
    buffer_add(line, quoted ? "\"" : "");
    buffer_add(line, !exact && could_be_formula(data) ? "'" : "");
    for (size_t i = 0; i < text->size; i++)
        buffer_append(line, data[i] == '"' ? "\"\"" : &data[i], data[i] == '"' ? 2 : 1);
    buffer_add(line, quoted ? "\"" : "");
}

/* Excel guesses the encoding and the separator of a CSV file from the machine's region, except in UTF-16 with a byte
 * order mark, which it splits at tabs. */
static bool print_utf16(const struct buffer *line, bool first, struct error *err)
{
    OWNED(buffer) struct buffer wide = {0};
    buffer_add(&wide, first ? "\xff\xfe" : "");
    utf8proc_int32_t code;
    const uint8_t *at = (const uint8_t *)buffer_text(line);
    for (utf8proc_ssize_t size; *at && (size = utf8proc_iterate(at, -1, &code)) > 0; at += size) {
        bool pair = code > 0xffff;
        uint16_t units[] = {htole16(pair ? 0xd7c0 + (code >> 10) : code), htole16(0xdc00 | (code & 0x3ff))};
        buffer_append(&wide, units, pair ? 4 : 2);
    }
    return sink_to_stdout(NULL, wide.data, wide.size, err);
}

/* With no record, adds the header. */
static bool add_cells(struct records *records, const json_t *record, struct error *err)
{
    bool table = records->format == FORMAT_TEXT, excel = records->format == FORMAT_CSV_EXCEL;
    OWNED(buffer) struct buffer line = {0};
    for (size_t column = 0; column < records->columns.count; column++) {
        const char *name = records->columns.items[column];
        const json_t *value = json_object_get(record, name);
        OWNED(buffer) struct buffer text = {0};
        if (record)
            record_append_text(&text, value, !table);
        else
            buffer_add(&text, name);
        for (size_t i = 0; table && !record && i < text.size; i++)
            text.data[i] = (char)toupper((unsigned char)text.data[i]);

        if (table) {
            hold_cell(records, column, &text);
        } else {
            append_csv_cell(&line, &text, records->format == FORMAT_CSV_RAW || json_is_number(value));
            buffer_add(&line, column + 1 < records->columns.count ? (excel ? "\t" : ",") : (excel ? "\r\n" : "\n"));
        }
    }
    if (table)
        return records->held_bytes < HELD_BYTES_MAX || print_held(records, err);
    return excel ? print_utf16(&line, !record, err) : sink_to_stdout(NULL, line.data, line.size, err);
}

static bool add_header(struct records *records, const json_t *first, struct error *err)
{
    if (records->has_header)
        return true;
    records->has_header = true;
    if (!records->columns.count) {
        for (void *at = json_object_iter((json_t *)first); at; at = json_object_iter_next((json_t *)first, at))
            strings_add(&records->columns, json_object_iter_key(at));
    }
    records->widths = xcalloc(records->columns.count + 1, sizeof(*records->widths));
    return add_cells(records, NULL, err);
}

bool records_add(struct records *records, const json_t *record, struct error *err)
{
    if (records->format != FORMAT_JSON)
        return add_header(records, record, err) && add_cells(records, record, err);
    OWNED(buffer) struct buffer line = {0};
    record_append_json(&line, record);
    buffer_add(&line, "\n");
    return sink_to_stdout(NULL, line.data, line.size, err);
}

bool records_add_new(struct records *records, json_t *record, struct error *err)
{
    OWNED(json) json_t *owned = record;
    return records_add(records, owned, err);
}

bool records_add_row(void *context, const struct row *row, struct error *err)
{
    return records_add_new(context, record_from_row(row), err);
}

bool records_finish(struct records *records, struct error *err)
{
    bool csv = records->format != FORMAT_TEXT && records->format != FORMAT_JSON;
    if (csv && records->columns.count && !add_header(records, NULL, err))
        return false;
    return print_held(records, err) && (fflush(stdout) == 0 || error_errno(err, "cannot write to stdout"));
}

void records_free(struct records *records)
{
    if (!records)
        return;
    strings_cleanup(&records->columns);
    strings_cleanup(&records->held);
    free(records->widths);
    free(records);
}

bool records_print(enum record_format format, const json_t *array_or_record, struct error *err)
{
    OWNED(records) struct records *records = records_new(format);
    if (json_is_object(array_or_record) && !records_add(records, array_or_record, err))
        return false;
    for (size_t i = 0; i < json_array_size(array_or_record); i++) {
        if (!records_add(records, json_array_get(array_or_record, i), err))
            return false;
    }
    return records_finish(records, err);
}

bool sink_to_stdout(void *context, const void *data, size_t size, struct error *err)
{
    (void)context;
    return !size || fwrite(data, 1, size, stdout) == size || error_errno(err, "cannot write to stdout");
}
