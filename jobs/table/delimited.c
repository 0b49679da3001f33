/* Decides which records of a CSV or TSV file are rows, and which fields are columns. A first pass, the survey, checks
 * every record and notes the odd ones. A second pass gives the rows to the caller. */
#include <string.h>
#include <strings.h>

#include "jobs/table/cells.h"
#include "jobs/table/readers.h"
#include "jobs/table/split.h"

enum { TOTAL_LABEL_BYTES_MAX = 30 };

enum oddity {
    ODD_NONE,
    ODD_COMMENT,
    ODD_HEADER,
    ODD_SHORT,
    ODD_TOTAL,
    ODD_FOOTNOTE,
    ODD_JOINED,
    ODD_INDENTED,
    ODDITY_COUNT
};

struct odd_rows {
    size_t count;
    size_t line; /* the first one's */
    struct cell_excerpt cell;
};

/* One pass over the records. */
struct pass {
    const struct table *table;
    struct strings header;
    size_t named; /* the fields up to the last that has a name */
    bool padded;  /* the header has blanks beside its separators, so those around cells are padding too */
    size_t indents[TABLE_COLUMNS_MAX]; /* the blanks before each of its names */
    table_row_fn *visit;
    void *context;
    /* What the first pass finds: */
    size_t row_count;
    bool used[TABLE_COLUMNS_MAX];
    struct odd_rows odd[ODDITY_COUNT];
    struct odd_rows unlabelled; /* the first row whose first cell is empty; `line` is 0 unless it has a number */
    size_t last_line;
};

static void pass_cleanup(struct pass *pass)
{
    strings_cleanup(&pass->header);
}

static const char *first_filled(const struct record *record)
{
    for (size_t i = 0; i < record->count; i++)
        if (*record->fields[i])
            return record->fields[i];
    return "";
}

static bool repeats_header(const struct pass *pass, const struct record *record)
{
    for (size_t i = 0; i < pass->named; i++)
        if (i >= record->count || !same_text(record->fields[i], pass->header.items[i]))
            return false;
    return true;
}

static bool has_number(const struct record *record)
{
    for (size_t i = 0; i < record->count; i++)
        if (cell_is_number(record->fields[i]))
            return true;
    return false;
}

/* The word alone, or as in "Total sales" and in the "East Total" of a spreadsheet's subtotals. */
static bool says_total(const char *label)
{
    static const char *const words[] = {"total",       "totals",         "subtotal", "sum",    "summe", "gesamt",
                                        "gesamtsumme", "gesamtergebnis", "totaal",   "totale", "suma",  "somme",
                                        "итого",       "Итого",          "合计",     "合計"};
    size_t size = strcspn(label, ":"), part = strlen(" total");
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (size == strlen(words[i]) && strncasecmp(label, words[i], size) == 0)
            return true;
    return size > part && size <= TOTAL_LABEL_BYTES_MAX &&
           (strncasecmp(label, "total ", part) == 0 || strncasecmp(label + size - part, " total", part) == 0);
}

/* True when a record spans lines that would each be a whole row if its quotes were ordinary text. That is what a cell
 * that starts with a quote, and one further down that ends with 6", make of the rows between them. */
static bool lines_are_rows(const struct pass *pass, const struct record *record)
{
    const char *end = record->text + record->size;
    size_t rows = 0;
    for (const char *at = record->text; record->quoted && at < end; at = line_at(at, end).next) {
        size_t size = line_at(at, end).size, fields = 1;
        for (size_t i = 0; i < size; i++)
            fields += at[i] == pass->table->separator;
        if (size && (fields < pass->named || fields > pass->header.count || (rows && *at == '\t')))
            return false;
        rows++;
    }
    return rows > 1 && pass->named > 1;
}

static bool may_join_rows(const struct pass *pass, const struct record *record)
{
    for (size_t i = 0; pass->table->separator == '\t' && i < record->count; i++)
        if (strchr(record->fields[i], '\n') && strchr(record->fields[i], '\t'))
            return true;
    return lines_are_rows(pass, record);
}

/* True when trimming takes more from the start of a text than the header's padding explains. */
static bool loses_indentation(const struct pass *pass, const struct record *record)
{
    for (size_t i = 0; pass->padded && i < record->count; i++)
        if (*record->fields[i] &&
            strspn(record->typed[i], " \t") > strspn(record->fields[i], " \t") + pass->indents[i] + 1 &&
            !cell_is_number(record->fields[i]))
            return true;
    return false;
}

static enum oddity oddity_of(const struct pass *pass, const struct record *record)
{
    if (may_join_rows(pass, record))
        return ODD_JOINED;
    if (pass->named < 2)
        return ODD_NONE;
    if (record->count < pass->named)
        return *record->fields[0] == '#' && !record->quoted && record->count == 1 ? ODD_COMMENT : ODD_SHORT;
    if (repeats_header(pass, record))
        return ODD_HEADER;
    if (record->after_gap && record->filled == 1 && strchr(record->fields[0], ' ') && !has_number(record))
        return ODD_FOOTNOTE;
    if (says_total(first_filled(record)) && has_number(record))
        return ODD_TOTAL;
    return loses_indentation(pass, record) ? ODD_INDENTED : ODD_NONE;
}

/* The line of dashes below a Markdown table's header. */
static bool is_rule(const struct pass *pass, const struct record *record)
{
    bool rule = pass->table->separator == '|' && record->line == pass->table->header_line + 1;
    for (size_t i = 0; rule && i < record->count; i++)
        rule = !record->fields[i][strspn(record->fields[i], "-:")];
    return rule;
}

static bool survey_row(struct pass *pass, const struct record *record, struct error *err)
{
    if (pass->table->separator == '\t' && lines_are_rows(pass, record))
        return error_invalid(err,
                             "a quote on line %zu joins it to the rows below; put that cell in quotes, and write "
                             "the quote as \"\"",
                             record->line);
    for (size_t i = 0; i < record->count; i++) {
        if (*record->fields[i] && i >= pass->header.count)
            return error_invalid(err,
                                 "line %zu has %zu fields, but the header on line %zu has %zu; put quotes around a "
                                 "cell that holds the separator, and an empty line below a title",
                                 record->line, record->count, pass->table->header_line, pass->header.count);
        pass->used[i] |= *record->fields[i] != 0;
    }
    if (!*record->fields[0] && !pass->unlabelled.count)
        pass->unlabelled =
            (struct odd_rows){1, has_number(record) ? record->line : 0, cell_excerpt(first_filled(record))};
    pass->last_line = record->line;
    pass->row_count++;
    return true;
}

static bool give_row(const struct pass *pass, const struct record *record, struct error *err)
{
    const char *cells[TABLE_COLUMNS_MAX];
    const char *const *fields = pass->padded ? record->fields : record->typed;
    for (size_t i = 0; i < pass->table->columns.count; i++)
        cells[i] = pass->table->places[i] < record->count ? fields[pass->table->places[i]] : "";
    return pass->visit(pass->context, cells, record->line, err);
}

/* A name may be padded inside its quotes, or with no-break spaces. */
static void add_name(struct pass *pass, const char *name)
{
    for (size_t step; (step = *name == ' ' ? 1 : starts_with(name, "\u00a0") ? 2 : 0);)
        name += step;
    size_t size = strlen(name);
    while (size && (name[size - 1] == ' ' || (size > 1 && starts_with(name + size - 2, "\u00a0"))))
        size -= name[size - 1] == ' ' ? 1 : 2;
    strings_addf(&pass->header, "%.*s", (int)size, name);
    pass->named = size ? pass->header.count : pass->named;
}

static bool take_record(void *context, const struct record *record, struct error *err)
{
    struct pass *pass = context;
    for (size_t i = 0; record->line == pass->table->header_line && i < record->count; i++) {
        add_name(pass, record->fields[i]);
        pass->indents[i] = strspn(record->typed[i], " \t");
        pass->padded |=
            *record->fields[i] &&
            (pass->indents[i] || (i + 1 < record->count && !same_text(record->fields[i], record->typed[i])));
    }
    /* With one column, "" is how a program writes a row that has no value. */
    bool blank = !record->filled && !(record->quoted && pass->header.count == 1);
    if (record->line <= pass->table->header_line || blank || is_rule(pass, record))
        return true;
    enum oddity oddity = oddity_of(pass, record);
    if (oddity && !pass->odd[oddity].count)
        pass->odd[oddity] = (struct odd_rows){0, record->line, cell_excerpt(first_filled(record))};
    pass->odd[oddity].count++;
    if (oddity == ODD_COMMENT || oddity == ODD_HEADER)
        return true;
    if (pass->visit)
        return give_row(pass, record, err);
    return survey_row(pass, record, err);
}

static void note_oddities(struct table *table, const struct pass *pass)
{
    static const char *const words[ODDITY_COUNT] = {
        [ODD_COMMENT] = "is a comment, and was left out",
        [ODD_HEADER] = "repeats the header, and was left out",
        [ODD_SHORT] = "has fewer fields than the header, and was read as a row whose last cells are empty",
        [ODD_TOTAL] = "looks like a total, but was read as a row like any other; if it is one, leave it out",
        [ODD_FOOTNOTE] = "looks like a footnote, but was read as a row like any other; if it is one, leave it out",
        [ODD_JOINED] =
            ("has a quoted cell that takes in the lines below it; if those are rows, write the quote as \"\" "
             "in a quoted cell"),
        [ODD_INDENTED] =
            "lost the blanks before a cell, because the header is padded too; quotes around a cell keep them",
    };
    for (size_t i = ODD_COMMENT; i < ODDITY_COUNT; i++) {
        OWNED_MEMORY char *more = xasprintf(" (and so %zu more)", pass->odd[i].count - 1);
        if (pass->odd[i].count)
            strings_addf(&table->notes, "line %zu, \"%s\", %s%s", pass->odd[i].line, pass->odd[i].cell.text, words[i],
                         pass->odd[i].count > 1 ? more : "");
    }
}

static bool survey(struct table *table, struct error *err)
{
    OWNED(pass) struct pass pass = {.table = table};
    if (!split_records(table, take_record, &pass, err))
        return false;
    table->places = xcalloc(pass.header.count + 1, sizeof(*table->places));
    for (size_t i = 0; i < pass.header.count; i++) {
        if (!*pass.header.items[i] && !pass.used[i])
            continue;
        table->places[table->columns.count] = i;
        table_add_column(table, pass.header.items[i], i + 1);
    }
    table->row_count = pass.row_count;
    /* AutoSum gives its row no label. */
    if (pass.row_count > 2 && pass.unlabelled.line == pass.last_line && !pass.odd[ODD_TOTAL].count)
        pass.odd[ODD_TOTAL] = pass.unlabelled;
    note_oddities(table, &pass);
    return true;
}

bool delimited_open(struct table *table, struct error *err)
{
    struct error again;
    layout_guess(table);
    if (!survey(table, err)) {
        table->quotes_are_text = table->separator == '\t';
        if (!table->quotes_are_text || !survey(table, &again))
            return false;
        strings_addf(&table->notes, "its quotes were read as ordinary text, since %.*s",
                     (int)strcspn(err->message, ";"), err->message);
    }
    return table->columns.count || error_invalid(err, "it is empty; a table starts with a line of column names");
}

bool delimited_each_row(const struct table *table, table_row_fn *visit, void *context, struct error *err)
{
    OWNED(pass) struct pass pass = {.table = table, .visit = visit, .context = context};
    return split_records(table, take_record, &pass, err);
}
