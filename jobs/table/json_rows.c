/* JSON and JSON Lines: an object is a row. Once the text is known to be valid, values are cut from it, because jansson
 * would respell 1.10 and refuse a long integer. */
#include <string.h>

#include "jobs/sanitise/json_scan.h"
#include "jobs/table/cells.h"
#include "jobs/table/readers.h"

struct cursor {
    const char *at;
    const char *end;
    size_t line;
    size_t non_finite_line; /* where take_text first met NaN or Infinity, or 0 */
};

/* Steps over what stands between values, and gives the next character, or 0 at the end. */
static char peek(struct cursor *cursor)
{
    for (; cursor->at < cursor->end && strchr(" \t\r\n,:", *cursor->at); cursor->at++)
        cursor->line += *cursor->at == '\n';
    return (char)(cursor->at < cursor->end ? *cursor->at : 0);
}

static void skip_value(struct cursor *cursor)
{
    struct json_lexer lexer = {0};
    peek(cursor);
    do {
        cursor->line += *cursor->at == '\n';
        json_lex(&lexer, *cursor->at++);
    } while (cursor->at < cursor->end && (lexer.depth || lexer.in_string || !strchr(" \t\r\n,:]}", *cursor->at)));
}

/* A string's text, nothing for null, NaN and Infinity, and any other value as it stands. */
static json_t *take_text(struct cursor *cursor, struct error *err)
{
    char first = peek(cursor);
    const char *start = cursor->at;
    skip_value(cursor);
    size_t size = (size_t)(cursor->at - start);
    bool non_finite = first == 'N' || start[first == '-'] == 'I', is_null = non_finite || first == 'n';
    if (non_finite && !cursor->non_finite_line)
        cursor->non_finite_line = cursor->line;
    json_t *text = NULL;
    if (size <= TABLE_ROW_BYTES_MAX && first == '"')
        text = json_loadb(start, size, JSON_DECODE_ANY, NULL);
    else if (size <= TABLE_ROW_BYTES_MAX)
        text = json_stringn_nocheck(start, is_null ? 0 : size);
    if (!text)
        error_invalid(err, "a value on line %zu has a NUL or half a surrogate pair, or is longer than the limit of %dM",
                      cursor->line, TABLE_ROW_BYTES_MAX >> 20);
    return text;
}

static json_t *take_row(struct cursor *cursor, struct error *err)
{
    if (*cursor->at++ != '{') {
        error_invalid(err, "line %zu: a row is an object, as in {\"name\": \"value\"}", cursor->line);
        return NULL;
    }
    OWNED(json) json_t *row = json_object();
    while (peek(cursor) != '}' && json_object_size(row) <= TABLE_COLUMNS_MAX) {
        OWNED(json) json_t *key = take_text(cursor, err);
        if (!key)
            return NULL;
        OWNED(json) json_t *value = take_text(cursor, err);
        if (!value)
            return NULL;
        if (json_object_get(row, json_string_value(key))) {
            error_invalid(err, "line %zu: the row has \"%s\" twice; remove one", cursor->line,
                          cell_excerpt(json_string_value(key)).text);
            return NULL;
        }
        json_object_set_nocheck(row, json_string_value(key), value);
    }
    cursor->at++;
    return TAKE(row);
}

static struct cursor first_row(const struct table *table)
{
    struct cursor cursor = {table->text, table->text + table->size, table->first_line, 0};
    cursor.at += peek(&cursor) == '[';
    return cursor;
}

static bool has_row(struct cursor *cursor)
{
    return peek(cursor) && *cursor->at != ']';
}

static bool is_valid(const struct table *table, bool lines, struct error *err)
{
    struct json_scan scan = {.lines = lines, .allows_non_finite = true, .line_feeds = (int64_t)table->first_line - 1};
    return json_scan_feed(&scan, table->text, table->size, err) && json_scan_finish(&scan, err);
}

/* {"cases": [{...}, ...]} stands for its list. */
static void enter_wrapper(struct table *table)
{
    struct cursor cursor = {table->text, table->text + table->size, table->first_line, 0}, list = {0};
    size_t lists = 0;
    if (peek(&cursor) != '{')
        return;
    for (cursor.at++; peek(&cursor) != '}';) {
        skip_value(&cursor);
        bool is_list = peek(&cursor) == '[';
        struct cursor start = cursor, inside = {cursor.at + 1, cursor.end, 0, 0};
        skip_value(&cursor);
        if (!is_list || peek(&inside) != '{')
            continue;
        list = (struct cursor){start.at, cursor.at, start.line, 0};
        lists++;
    }
    if (lists != 1)
        return;
    table->text = list.at;
    table->size = (size_t)(list.end - list.at);
    table->first_line = list.line;
    strings_addf(&table->notes, "the rows are the list on line %zu; what is around it was left out", list.line);
}

static bool add_columns(struct table *table, json_t *row, struct error *err)
{
    for (void *at = json_object_iter(row); at; at = json_object_iter_next(row, at)) {
        const char *key = json_object_iter_key(at);
        if (json_object_get(table->keys, key))
            continue;
        if (table->columns.count == TABLE_COLUMNS_MAX)
            return error_invalid(err, "it has more than the limit of %d columns", TABLE_COLUMNS_MAX);
        json_object_set_new_nocheck(table->keys, key, json_integer((json_int_t)table->columns.count));
        table_add_column(table, key, table->columns.count + 1);
    }
    return true;
}

bool json_rows_open(struct table *table, bool lines, struct error *err)
{
    struct error other;
    if (!is_valid(table, lines, err) && !is_valid(table, !lines, &other))
        return false;
    bool is_whole = is_valid(table, false, &other);
    if (is_whole && !lines)
        enter_wrapper(table);
    table->keys = json_object();
    struct cursor cursor = first_row(table);
    for (; has_row(&cursor); table->row_count++) {
        OWNED(json) json_t *row = take_row(&cursor, err);
        if (!row || !add_columns(table, row, err))
            return false;
    }
    if (cursor.non_finite_line)
        strings_addf(&table->notes, "NaN or Infinity, first on line %zu, was read as null", cursor.non_finite_line);
    if (!is_whole && peek(&cursor))
        return error_invalid(err, "line %zu: a row is an object, as in {\"name\": \"value\"}", cursor.line);
    return table->columns.count || error_invalid(err, "it has no rows; write [{\"name\": \"value\"}, ...]");
}

bool json_rows_each(const struct table *table, table_row_fn *visit, void *context, struct error *err)
{
    const char *cells[TABLE_COLUMNS_MAX], *key;
    for (struct cursor cursor = first_row(table); has_row(&cursor);) {
        size_t line = cursor.line;
        OWNED(json) json_t *row = take_row(&cursor, err);
        json_t *value;
        for (size_t i = 0; i < table->columns.count; i++)
            cells[i] = "";
        json_object_foreach (row, key, value)
            cells[json_integer_at(table->keys, key, 0)] = json_string_value(value);
        if (!row || !visit(context, cells, line, err))
            return false;
    }
    return true;
}
