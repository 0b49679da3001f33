#include "jobs/table/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "jobs/sanitise/detect.h"
#include "jobs/table/readers.h"
#include "jobs/table/split.h"

enum { NAME_BYTES_MAX = 1000 };

struct cell_excerpt cell_excerpt(const char *cell)
{
    struct cell_excerpt out;
    size_t size = strnlen(cell, sizeof(out.text) - sizeof("..."));
    while (size && (cell[size] & 0xc0) == 0x80)
        size--;
    snprintf(out.text, sizeof(out.text), "%.*s%s", (int)size, cell, cell[size] ? "..." : "");
    return out;
}

static bool has_column(const struct table *table, const char *name)
{
    for (size_t i = 0; i < table->columns.count; i++)
        if (strcasecmp(table->columns.items[i], name) == 0)
            return true;
    return false;
}

void table_add_column(struct table *table, const char *name, size_t place)
{
    size_t size = strnlen(name, NAME_BYTES_MAX);
    while (size && (name[size] & 0xc0) == 0x80)
        size--;
    OWNED(buffer) struct buffer own = {0};
    buffer_append(&own, name, size);
    if (!size)
        buffer_printf(&own, "column%zu", place);
    while (has_column(table, own.data))
        buffer_printf(&own, "_%zu", place);
    if (size && own.size > size)
        strings_addf(&table->notes, "two columns are named \"%s\", so the later one is \"%s\"", cell_excerpt(name).text,
                     cell_excerpt(own.data).text);
    strings_add(&table->columns, own.data);
}

void table_skip_line(struct table *table)
{
    const char *next = line_at(table->text, table->text + table->size).next;
    table->size -= (size_t)(next - table->text);
    table->text = next;
    table->first_line++;
}

static void trim_end(struct table *table, const char *characters)
{
    while (table->size && strchr(characters, table->text[table->size - 1]))
        table->size--;
}

/* What an editor, DOS or a chat leaves around the table. */
static void unwrap(struct table *table)
{
    if (table->size >= 3 && memcmp(table->text, "\xef\xbb\xbf", 3) == 0) {
        table->text += 3;
        table->size -= 3;
    }
    trim_end(table, "\x1a\r\n");
    if (table->size >= 6 && memcmp(table->text, "```", 3) == 0) {
        trim_end(table, "\r\n ");
        trim_end(table, "`");
        table_skip_line(table);
    }
}

static bool starts_like_json(const struct table *table)
{
    size_t at = 0;
    while (at < table->size && strchr(" \t\r\n", table->text[at]))
        at++;
    return at < table->size && strchr("[{", table->text[at]);
}

bool table_open(struct table *table, const char *name, const char *text, size_t size, struct error *err)
{
    *table = (struct table){.text = text, .size = size, .first_line = 1};
    if (memchr(text, 0, size))
        return error_invalid(err, "it has a NUL byte, so it is not text; save it as CSV in UTF-8");
    unwrap(table);
    enum input_type type = type_from_name(name);
    if (type == INPUT_JSON || type == INPUT_JSONL || (type == INPUT_DETECT && starts_like_json(table)))
        return json_rows_open(table, type == INPUT_JSONL, err);
    return delimited_open(table, err);
}

bool table_each_row(const struct table *table, table_row_fn *visit, void *context, struct error *err)
{
    return (table->separator ? delimited_each_row : json_rows_each)(table, visit, context, err);
}

void table_cleanup(struct table *table)
{
    strings_cleanup(&table->columns);
    strings_cleanup(&table->notes);
    free(table->places);
    json_decref(table->keys);
}
