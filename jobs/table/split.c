#include "jobs/table/split.h"

#include <csv.h>
#include <string.h>

struct splitter {
    struct csv_parser parser;
    struct buffer bytes; /* the record's fields so far: each trimmed and then as typed, with NULs */
    const char *piece;   /* the text between two separators that was fed last */
    size_t piece_size;
    struct record record;
    bool too_wide;
    bool ended;
};

static void splitter_cleanup(struct splitter *splitter)
{
    csv_free(&splitter->parser);
    buffer_cleanup(&splitter->bytes);
}

struct line line_at(const char *start, const char *end)
{
    const char *at = start;
    while (at < end && *at != '\n' && *at != '\r')
        at++;
    return (struct line){(size_t)(at - start), at + (at < end) + (end - at > 1 && at[0] == '\r' && at[1] == '\n')};
}

void table_skip_line(struct table *table)
{
    const char *next = line_at(table->text, table->text + table->size).next;
    table->size -= (size_t)(next - table->text);
    table->text = next;
    table->first_line++;
}

static void take_field(void *data, size_t size, void *context)
{
    struct splitter *splitter = context;
    if (splitter->record.count == TABLE_COLUMNS_MAX) { /* a spreadsheet may pad rows with thousands of empty ones */
        splitter->too_wide |= size > 0;
        return;
    }
    buffer_append(&splitter->bytes, size ? data : "", size);
    buffer_append(&splitter->bytes, "", 1);
    if (splitter->parser.quoted)
        buffer_append(&splitter->bytes, size ? data : "", size);
    else
        buffer_append(&splitter->bytes, splitter->piece, splitter->piece_size);
    buffer_append(&splitter->bytes, "", 1);
    splitter->record.count++;
    splitter->record.filled += size > 0;
    splitter->record.quoted |= splitter->parser.quoted;
}

static void end_record(int terminator, void *context)
{
    (void)terminator;
    ((struct splitter *)context)->ended = true;
}

static int is_space(unsigned char c)
{
    return c == ' ';
}

/* libcsv runs in strict mode, since otherwise text after a closing quote would swallow the rows below. Only a quote
 * within a bare field, as in 5" nail, is let through. */
static bool feed(struct splitter *splitter, const char *data, size_t size)
{
    struct csv_parser *parser = &splitter->parser;
    for (size_t used; (used = csv_parse(parser, data, size, take_field, end_record, splitter)) < size;) {
        if (parser->quoted)
            return false;
        csv_set_opts(parser, 0);
        csv_parse(parser, data + used, 1, take_field, end_record, splitter);
        csv_set_opts(parser, CSV_STRICT);
        data += used + 1;
        size -= used + 1;
    }
    return true;
}

/* A field at a time, so that take_field knows the text of one that has no quotes. */
static bool feed_line(struct splitter *splitter, const char *at, size_t size, char separator)
{
    for (const char *end = at + size;; at += splitter->piece_size + 1) {
        const char *next = memchr(at, separator, (size_t)(end - at));
        splitter->piece = at;
        splitter->piece_size = (size_t)((next ? next : end) - at);
        if (!feed(splitter, at, splitter->piece_size + (next != NULL)))
            return false;
        if (!next)
            return feed(splitter, "\n", 1);
    }
}

static bool visit_record(struct splitter *splitter, record_fn *visit, void *context, struct error *err)
{
    if (splitter->too_wide)
        return error_invalid(err, "line %zu has more than the limit of %d columns", splitter->record.line,
                             TABLE_COLUMNS_MAX);
    const char *fields[TABLE_COLUMNS_MAX], *typed[TABLE_COLUMNS_MAX], *at = buffer_text(&splitter->bytes);
    for (size_t i = 0; i < splitter->record.count; i++) {
        fields[i] = at;
        typed[i] = at + strlen(at) + 1;
        at = typed[i] + strlen(typed[i]) + 1;
    }
    struct record record = splitter->record;
    record.fields = fields;
    record.typed = typed;
    splitter->record = (struct record){.after_gap = !record.filled};
    splitter->ended = false;
    bool taken = visit(context, &record, err);
    buffer_resize(&splitter->bytes, 0);
    return taken;
}

bool split_records(const struct table *table, record_fn *visit, void *context, struct error *err)
{
    OWNED(splitter) struct splitter splitter = {0};
    struct record *record = &splitter.record;
    csv_init(&splitter.parser, CSV_STRICT);
    csv_set_delim(&splitter.parser, (unsigned char)table->separator);
    csv_set_quote(&splitter.parser, table->quotes_are_text ? 0 : '"');
    csv_set_space_func(&splitter.parser, table->separator == '\t' ? is_space : NULL);
    csv_set_realloc_func(&splitter.parser, xrealloc);
    csv_set_blk_size(&splitter.parser, 1 << 20);

    const char *at = table->text, *end = at + table->size, *start = at;
    for (size_t number = table->first_line; at < end; number++) {
        struct line line = line_at(at, end);
        if (!record->line) {
            record->line = number;
            start = at;
        }
        if (line.next - start > TABLE_ROW_BYTES_MAX)
            return error_invalid(err,
                                 "the row on line %zu is longer than the limit of %dM; is a closing quote missing?",
                                 record->line, TABLE_ROW_BYTES_MAX >> 20);
        if (!feed_line(&splitter, at, line.size, table->separator))
            return error_invalid(err,
                                 "the row on line %zu has text after a closing quote; put the whole cell in quotes, "
                                 "and write a quote inside it as \"\"",
                                 record->line);
        record->text = start;
        record->size = (size_t)(at + line.size - start);
        if (!splitter.ended && !splitter.parser.quoted)
            *record = (struct record){.after_gap = true};
        if (splitter.ended && !visit_record(&splitter, visit, context, err))
            return false;
        at = line.next;
    }
    return !record->line ||
           error_invalid(err, "a quote in the row on line %zu is never closed; write a quote inside a cell as \"\"",
                         record->line);
}
