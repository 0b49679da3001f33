#include "jobs/table/table.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/sanitise/detect.h"
#include "jobs/table/readers.h"
#include "jobs/table/split.h"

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
    if (table->separator)
        return delimited_each_row(table, visit, context, err);
    return json_rows_each(table, visit, context, err);
}

void table_cleanup(struct table *table)
{
    strings_cleanup(&table->columns);
    strings_cleanup(&table->notes);
    free(table->places);
    json_decref(table->keys);
}
