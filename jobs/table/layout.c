/* Guesses a delimited file's separator and header from its first rows. */
#include <string.h>
#include <strings.h>

#include "jobs/table/cells.h"
#include "jobs/table/readers.h"
#include "jobs/table/split.h"

enum { SAMPLE_ROWS = 100, SAMPLE_COLUMNS = 64 };

/* What a row is like. The sets have a bit for each of its first columns. */
struct sample_row {
    size_t line;
    size_t count;
    size_t filled;
    bool after_gap;
    bool is_comment;
    bool is_title;    /* one cell, and more like a sentence than a name */
    uint64_t words;   /* cells that could name a column */
    uint64_t numbers; /* years too */
    uint64_t values;  /* numbers that are not years, and NA and its like */
};

struct sample {
    struct sample_row rows[SAMPLE_ROWS];
    size_t count;
    size_t width; /* the commonest number of fields above one */
    size_t votes; /* the rows that have it */
};

static bool is_year(const char *cell)
{
    return strlen(cell) == 4 && strspn(cell, "0123456789") == 4 && (starts_with(cell, "19") || starts_with(cell, "20"));
}

static bool add_sample_row(void *context, const struct record *record, struct error *err)
{
    (void)err;
    struct sample *sample = context;
    if (!record->filled)
        return true;
    struct sample_row *row = &sample->rows[sample->count++];
    const char *first = record->fields[0];
    *row = (struct sample_row){.line = record->line,
                               .count = record->count,
                               .filled = record->filled,
                               .after_gap = record->after_gap,
                               .is_comment = starts_with(first, "# "),
                               .is_title = record->filled == 1 && (record->count > 1 || strpbrk(first, " #"))};
    for (size_t i = 0; i < record->count && i < SAMPLE_COLUMNS; i++) {
        const char *cell = record->fields[i];
        bool number = cell_is_number(cell), value = (number && !is_year(cell)) || cell_is_missing(cell);
        row->numbers |= (uint64_t)number << i;
        row->values |= (uint64_t)value << i;
        row->words |= (uint64_t)(*cell && !number && !value) << i;
    }
    return sample->count < SAMPLE_ROWS;
}

/* A fault in the text only ends the sample: with the right separator it is found again. */
static void take_sample(const struct table *table, char separator, struct sample *sample)
{
    struct table trial = *table;
    trial.separator = separator;
    *sample = (struct sample){.width = 1};
    if (!split_records(&trial, add_sample_row, sample, IGNORED_ERROR) && sample->count < SAMPLE_ROWS &&
        separator == '\t') {
        trial.quotes_are_text = true;
        sample->count = 0;
        (void)!split_records(&trial, add_sample_row, sample, IGNORED_ERROR);
    }
    for (const struct sample_row *row = sample->rows; row < sample->rows + sample->count; row++) {
        size_t votes = 0;
        for (size_t i = 0; row->count > 1 && i < sample->count; i++)
            votes += sample->rows[i].count == row->count;
        if (votes > sample->votes) {
            sample->votes = votes;
            sample->width = row->count;
        }
    }
}

/* The columns in which most rows after this one have a number. */
static uint64_t numeric_below(const struct sample *sample, size_t index)
{
    uint64_t columns = 0;
    for (size_t column = 0; column < SAMPLE_COLUMNS; column++) {
        size_t numbers = 0;
        for (size_t i = index + 1; i < sample->count; i++)
            numbers += sample->rows[i].numbers >> column & 1;
        columns |= (uint64_t)(2 * numbers > sample->count - index - 1) << column;
    }
    return columns;
}

/* pandas leaves its index without a name. */
static bool lacks_only_first(const struct sample_row *row, size_t most_filled)
{
    return row->filled + 1 == most_filled && !((row->words | row->numbers | row->values) & 1);
}

/* The first row, unless the first full one is further down and something shows that the table starts there. */
static size_t find_header(const struct sample *sample)
{
    size_t most_filled = 0, index = 0;
    for (size_t i = 0; i < sample->count; i++)
        if (sample->rows[i].count == sample->width && sample->rows[i].filled > most_filled)
            most_filled = sample->rows[i].filled;
    const struct sample_row *row = sample->rows;
    while (index < sample->count &&
           (row->is_comment || (row->filled < most_filled && !lacks_only_first(row, most_filled) &&
                                !(index && row->after_gap && 2 * row->filled > most_filled))))
        row = &sample->rows[++index];
    if (!index || index == sample->count || row->values)
        return 0;
    bool only_notes_above = true;
    for (size_t i = 0; i < index; i++)
        only_notes_above &= sample->rows[i].is_title || sample->rows[i].is_comment;
    return only_notes_above || row->after_gap || (row->words & numeric_below(sample, index)) ? index : 0;
}

/* Excel's hint, which it pads like any row when it saves the file again. */
static char take_separator_line(struct table *table)
{
    const char *at = table->text + (table->size && *table->text == '"');
    size_t size = line_at(at, table->text + table->size).size;
    if (size < 5 || strncasecmp(at, "sep=", 4) != 0 || at[4] == '"' || at[4] < '\t')
        return 0;
    for (size_t i = 5; i < size; i++)
        if (at[i] != at[4] && !strchr("\" ", at[i]))
            return 0;
    table_skip_line(table);
    return at[4];
}

/* 1,5 and 1,200 below a single name are one column. */
static bool is_column_of_numbers(const struct sample *by_comma, const struct sample *by_line)
{
    for (size_t i = 1; i < by_line->count; i++)
        if (by_line->rows[i].count > 1 || by_line->rows[i].words)
            return false;
    return by_comma->rows[0].count == 1 && by_line->count >= by_comma->count;
}

/* The separator that most rows agree on, among those that the header has. A comma loses a tie, as it is also in
 * numbers and sentences. */
static char choose_separator(struct table *table)
{
    struct sample sample, by_line;
    char best = ',', passed_over = 0;
    size_t best_votes = 0;
    for (const char *separator = "\t;,|"; *separator; separator++) {
        take_sample(table, *separator, &sample);
        size_t header = find_header(&sample);
        bool splits = sample.rows[header].count > 1 && (!header || 2 * sample.votes > sample.count - header);
        if (splits && sample.votes > best_votes) {
            best = *separator;
            best_votes = sample.votes;
        } else if (sample.votes > 1 && sample.votes + 1 == sample.count && *separator != ',') {
            passed_over = *separator;
        }
    }
    if (best_votes)
        return best;
    if (passed_over)
        strings_addf(&table->notes,
                     "it was read as one column, though every row below the first has a \"%s\"; if the first is a "
                     "title, remove it",
                     passed_over == '\t' ? "\\t" : (char[]){passed_over, 0});
    take_sample(table, ',', &sample);
    take_sample(table, ';', &by_line);
    return sample.votes && is_column_of_numbers(&sample, &by_line) ? '\t' : ',';
}

void layout_guess(struct table *table)
{
    table->separator = take_separator_line(table);
    if (!table->separator)
        table->separator = choose_separator(table);
    struct sample sample;
    take_sample(table, table->separator, &sample);
    size_t index = find_header(&sample);
    bool is_one_column = sample.rows[0].count <= 1 && 2 * sample.votes < sample.count - index;
    if (is_one_column && !sample.rows[0].is_comment)
        index = 0;
    const struct sample_row *header = &sample.rows[index];
    table->header_line = header->line;
    if (index)
        strings_addf(&table->notes, "the header is on line %zu; what is above it was left out", header->line);
    uint64_t numeric = numeric_below(&sample, index + 1);
    if (header->values & header->numbers & numeric_below(&sample, index))
        strings_addf(&table->notes,
                     "line %zu was read as the header, though it has numbers; if it is data, put the "
                     "columns' names above it",
                     header->line);
    else if (table->separator != '|' && index + 3 < sample.count && !header[1].numbers && (header[1].words & numeric))
        strings_addf(&table->notes,
                     "line %zu was read as data, though it has words where the rows below have "
                     "numbers; if it holds units or names, remove it",
                     header[1].line);
}
