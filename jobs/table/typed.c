#include "jobs/table/typed.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "jobs/table/numbers.h"
#include "jobs/table/table.h"

#define DIGITS "0123456789"

enum { SPELLINGS_MAX = 200, SPELLING_BYTES_MAX = 100 }; /* a column with more is no list of labels */
enum { TELEPHONE_BYTES_MIN = 8 };

/* What a cell can be. A cell may be several. */
enum trait {
    NUMBER,
    POINT_ONLY, /* a number only with a decimal point */
    COMMA_ONLY,
    AMBIGUOUS, /* another number with each mark, as 1,200 is */
    RESPELLED,
    SIGNED, /* negative, or with a fraction */
    PLUS,
    CODE,
    OTHER_LENGTH,
    OTHER_UNIT,
    MISSING,
    WORDS,
    MEASURE, /* a number with a word: 5 kg, kr 5 */
    DATE,    /* in a form that SQLite does not read */
    LOOSE_ACCENT,
    TWIN,      /* differs from an earlier cell only in case, width, blanks or a full stop */
    DAY_COUNT, /* a whole number that a spreadsheet would show as a date of our time */
    TRAIT_COUNT,
};

struct sighting {
    size_t count;
    size_t line; /* the first one's */
    struct cell_excerpt cell;
};

struct column {
    struct sighting seen[TRAIT_COUNT];
    json_t *spellings; /* a set */
    json_t *words;     /* a set: the same, each in one form */
    const char *unit;
    size_t length;    /* of the first number */
    bool fraction[2]; /* with a decimal point, and with a decimal comma */
    char mark;        /* the decimal mark; 0 for a column of text */
};

struct typing {
    struct table table;
    struct column *columns;
    const char *path;
    bool is_tsv; /* by its name, since a single column shows no separator */
    struct findings *findings;
    sink_fn *sink;
    void *context;
    struct buffer line;
};

static void typing_cleanup(struct typing *typing)
{
    for (size_t i = 0; typing->columns && i < typing->table.columns.count; i++) {
        json_decref(typing->columns[i].spellings);
        json_decref(typing->columns[i].words);
    }
    table_cleanup(&typing->table);
    free(typing->columns);
    buffer_cleanup(&typing->line);
}

/* What may stand before an amount: a bound, a currency, or what keeps a spreadsheet from reading a number. */
static bool is_lead(const char *cell, size_t size)
{
    static const char *const leads[] = {"<",  ">",  "~",  "<=", ">=", "'",  "=",  "=\"", "R",
                                        "RM", "Rp", "Rs", "kr", "Fr", "Ft", "zł", "Kč"};
    bool spaced = memchr(cell, ' ', size);
    while (size && strchr(" .-", cell[size - 1]))
        size--;
    size_t capitals = strspn(cell, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if ((size == 3 && capitals == 3 && spaced) || (size <= 3 && size == capitals + 1 && cell[capitals] == '$'))
        return true; /* EUR 5 and US$5 */
    for (size_t i = 0; i < COUNT_OF(leads); i++)
        if (size == strlen(leads[i]) && starts_with(cell, leads[i]))
            return spaced || !capitals; /* R12 is a name */
    return false;
}

/* A number with one word or sign before or after it. */
static bool is_measure(const char *cell)
{
    size_t lead = strcspn(cell, DIGITS);
    if (!cell[lead])
        return false;
    const char *unit = cell + lead;
    for (const char *at = unit; *at; at++)
        unit = isdigit((unsigned char)*at) ? at + 1 : unit;
    if (cell + lead + strspn(cell + lead, DIGITS ".,-' \u00a0\u202f") < unit)
        return false;
    bool is_word = *unit == ' ' && !strchr(unit + 1, ' ') && strlen(unit) <= 12;
    if (!is_word && strlen(unit) > 5)
        return false;
    return strspn(cell, " .,-") == lead ? *unit : is_lead(cell, lead);
}

/* 31/12/2026, 31.12.2026, 2026/12/31, 2026-1-2, 31-Dec-26 and Dec 31, 2026; not 2026-12-31 or 1.2.3. */
static bool is_foreign_date(const char *cell)
{
    char form[24];
    size_t size = 0;
    for (const char *at = cell; *at && size + 1 < sizeof(form);) {
        size_t digits = strspn(at, DIGITS), letters = 0;
        while (isalpha((unsigned char)at[letters]))
            letters++;
        form[size++] = (char)(digits == 4 ? 'Y' : digits > 2 ? '?' : digits ? 'D' : letters >= 3 ? 'M' : *at);
        at += digits + letters ? digits + letters : 1;
    }
    form[size] = 0;
    static const char *const forms[] = {"D/D/Y", "D/D/D", "D.D.Y", "D-D-Y", "Y/D/D",
                                        "Y.D.D", "D-M-Y", "D-M-D", "D M Y", "M D, Y"};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (starts_with(form, forms[i]))
            return true;
    return starts_with(form, "Y-D-D") && strspn(cell, DIGITS "-") < strlen("2026-12-31");
}

/* With its accents joined to their letters, as keyboards type them; NULL if they are already. */
static char *composed(const char *cell)
{
    OWNED_MEMORY char *text = strpbrk(cell, "\xcc\xcd") ? (char *)utf8proc_NFC((const uint8_t *)cell) : NULL;
    return same_text(text, cell) ? NULL : TAKE(text);
}

static bool is_twin(struct column *column, const char *cell)
{
    if (!column->spellings) {
        column->spellings = json_object();
        column->words = json_object();
    }
    if (json_object_size(column->spellings) == SPELLINGS_MAX || strlen(cell) > SPELLING_BYTES_MAX ||
        json_object_get(column->spellings, cell))
        return false;
    json_object_set_new_nocheck(column->spellings, cell, json_true());
    OWNED_MEMORY char *word = (char *)utf8proc_NFKC_Casefold((const uint8_t *)cell);
    if (!word)
        return false;
    for (size_t size = strlen(word); size && strchr(". ", word[size - 1]);)
        word[--size] = 0;
    size_t known = json_object_size(column->words);
    json_object_set_new_nocheck(column->words, word + strspn(word, " "), json_true());
    return json_object_size(column->words) == known;
}

static unsigned traits_of_text(struct column *column, const char *cell)
{
    OWNED_MEMORY char *joined = composed(cell);
    if (cell_is_missing(cell))
        return 1U << MISSING;
    return 1U << WORDS | is_measure(cell) << MEASURE | is_foreign_date(cell) << DATE | !!joined << LOOSE_ACCENT |
           is_twin(column, joined ? joined : cell) << TWIN;
}

static unsigned traits_of(struct column *column, const char *cell)
{
    struct number point, comma;
    bool by_point = number_read(cell, '.', &point), by_comma = number_read(cell, ',', &comma);
    if (!by_point && !by_comma)
        return traits_of_text(column, cell);
    const struct number *number = by_point ? &point : &comma;
    column->fraction[0] |= by_point && !point.whole;
    column->fraction[1] |= by_comma && !comma.whole;
    column->length = column->length ? column->length : strlen(cell);
    column->unit = column->unit ? column->unit : number->unit;
    const char *body = cell + strspn(cell, " ");
    bool plain = !body[strspn(body, by_point ? DIGITS "+-.eE" : DIGITS "+-,eE")] && !ends_with(body, "-");
    bool day_count = strspn(cell, DIGITS) == 5 && *cell >= '2' && *cell <= '5';
    return 1U << NUMBER | day_count << DAY_COUNT | !by_comma << POINT_ONLY | !by_point << COMMA_ONLY |
           (by_point && by_comma && !same_text(point.plain, comma.plain)) << AMBIGUOUS | !plain << RESPELLED |
           (*number->plain == '-' || !number->whole) << SIGNED | number->plus << PLUS | number->is_code << CODE |
           (strlen(cell) != column->length) << OTHER_LENGTH |
           (number->unit && number->unit != column->unit) << OTHER_UNIT;
}

static bool is_blank(const char *cell)
{
    return !cell[strspn(cell, " \t")];
}

static bool survey_row(void *context, const char *const *cells, size_t line, struct error *err)
{
    (void)err;
    struct typing *typing = context;
    for (size_t i = 0; i < typing->table.columns.count; i++) {
        struct column *column = &typing->columns[i];
        unsigned traits = is_blank(cells[i]) ? 0 : traits_of(column, cells[i]);
        for (size_t trait = 0; traits >> trait; trait++)
            if (traits >> trait & 1 && !column->seen[trait].count++)
                column->seen[trait] = (struct sighting){1, line, cell_excerpt(cells[i])};
    }
    return true;
}

static void note(const struct typing *typing, const struct column *column, enum trait trait, const char *what)
{
    const struct sighting *seen = &column->seen[trait];
    OWNED_MEMORY char *more = seen->count > 1 ? xasprintf(" (and %zu more)", seen->count - 1) : xstrdup("");
    findings_add(typing->findings, typing->path, "table", "warned", "column \"%s\": \"%s\" on line %zu%s %s",
                 cell_excerpt(typing->table.columns.items[column - typing->columns]).text, seen->cell.text, seen->line,
                 more, what);
}

/* The trait that keeps a column with numbers from being numeric, or NUMBER if none does. */
static enum trait obstacle_of(const struct column *column)
{
    const struct sighting *seen = column->seen;
    if (seen[WORDS].count)
        return WORDS;
    if (seen[POINT_ONLY].count && seen[COMMA_ONLY].count)
        return seen[POINT_ONLY].count < seen[COMMA_ONLY].count ? POINT_ONLY : COMMA_ONLY;
    if (seen[PLUS].count && !seen[SIGNED].count)
        return PLUS;
    return seen[CODE].count ? CODE : seen[OTHER_UNIT].count ? OTHER_UNIT : NUMBER;
}

static void note_text(const struct typing *typing, const struct column *column, enum trait obstacle)
{
    const struct sighting *seen = column->seen;
    bool is_code = obstacle == CODE || obstacle == PLUS;
    bool all_codes = seen[CODE].count + seen[PLUS].count >= seen[NUMBER].count &&
                     (obstacle != PLUS || column->length >= TELEPHONE_BYTES_MIN);
    bool misleads = is_code ? !all_codes && seen[OTHER_LENGTH].count
                            : seen[NUMBER].count && 10 * seen[NUMBER].count >= seen[WORDS].count;
    OWNED_MEMORY char *what =
        xasprintf("%s, so the column is text: sum, avg, max and ORDER BY do not see its numbers as numbers",
                  is_code                  ? "looks like a code"
                  : obstacle == OTHER_UNIT ? "has another unit than the cells above"
                  : obstacle == WORDS      ? "is not a number"
                                           : "has another decimal mark than other cells");
    if (misleads)
        note(typing, column, obstacle, what);
    else if (2 * seen[DATE].count > seen[WORDS].count)
        note(typing, column, DATE,
             "is not a date as SQLite writes them (2026-12-31), so it sorts and compares as text");
    else if (2 * seen[MEASURE].count > seen[WORDS].count)
        note(typing, column, MEASURE, what);
    if (seen[TWIN].count)
        note(typing, column, TWIN, "is spelled a little differently further up, and = and GROUP BY tell the two apart");
    if (seen[LOOSE_ACCENT].count)
        note(typing, column, LOOSE_ACCENT, "stores its accents apart from their letters, and they were joined");
}

static void note_reading(const struct typing *typing, const struct column *column, enum trait trait, bool guessed)
{
    struct number number;
    bool whole = number_read(column->seen[trait].cell.text, column->mark, &number);
    OWNED_MEMORY char *what = xasprintf("was read as %s%s", whole ? number.plain : "a number",
                                        !guessed              ? ""
                                        : column->mark == '.' ? ", though with a decimal comma it is another number"
                                                              : ", though with a decimal point it is another number");
    note(typing, column, trait, what);
}

static bool names_a_date(const char *name)
{
    return strcasestr(name, "date") || strcasestr(name, "datum") || strcasestr(name, "fecha") ||
           strcasecmp(name, "day") == 0 || ends_with(name, "_at") || ends_with(name, "_on");
}

/* `usual` is the mark that the file's other columns show, or 0. */
static void settle_column(const struct typing *typing, struct column *column, char usual)
{
    const struct sighting *seen = column->seen;
    enum trait obstacle = obstacle_of(column);
    if (obstacle != NUMBER || !seen[NUMBER].count) {
        note_text(typing, column, obstacle);
        return;
    }
    bool semicolons = typing->table.separator == ';', has_comma = strchr(seen[AMBIGUOUS].cell.text, ',');
    bool shown = seen[POINT_ONLY].count || seen[COMMA_ONLY].count;
    bool by_comma = shown ? seen[COMMA_ONLY].count : usual ? usual == ',' : semicolons && has_comma;
    column->mark = by_comma ? ',' : '.';
    if (seen[AMBIGUOUS].count && !shown &&
        (by_comma || has_comma || (!usual && typing->table.separator && typing->table.separator != ',') ||
         (!usual && typing->is_tsv)))
        note_reading(typing, column, AMBIGUOUS, true);
    else if (seen[RESPELLED].count)
        note_reading(typing, column, RESPELLED, false);
    else if (seen[COMMA_ONLY].count && !semicolons)
        note_reading(typing, column, COMMA_ONLY, false);
    if (seen[DAY_COUNT].count == seen[NUMBER].count &&
        names_a_date(typing->table.columns.items[column - typing->columns]))
        note(typing, column, DAY_COUNT, "may be a spreadsheet's count of days; date(x + 2415018.5) gives the date");
    if (seen[MISSING].count)
        note(typing, column, MISSING, "was read as NULL, which sum, avg and count leave out");
}

/* Only a file with no commas between its fields can have been saved with decimal commas throughout. */
static char usual_mark(const struct typing *typing)
{
    bool point = false, comma = false;
    for (size_t i = 0; i < typing->table.columns.count; i++) {
        const struct column *column = &typing->columns[i];
        point |= obstacle_of(column) == NUMBER && column->seen[POINT_ONLY].count;
        comma |= obstacle_of(column) == NUMBER && column->seen[COMMA_ONLY].count;
    }
    if (point == comma || !typing->table.separator || typing->table.separator == ',')
        return 0;
    return point ? '.' : ',';
}

static bool write_line(struct typing *typing, const json_t *value, struct error *err)
{
    OWNED_MEMORY char *text = json_compact(value);
    buffer_printf(&typing->line, "%s\n", text);
    bool written = typing->sink(typing->context, typing->line.data, typing->line.size, err);
    buffer_resize(&typing->line, 0);
    return written;
}

static bool write_row(void *context, const char *const *cells, size_t line, struct error *err)
{
    (void)line;
    struct typing *typing = context;
    OWNED(json) json_t *row = json_array();
    for (size_t i = 0; i < typing->table.columns.count; i++) {
        const struct column *column = &typing->columns[i];
        struct number number;
        OWNED_MEMORY char *joined = column->seen[LOOSE_ACCENT].count ? composed(cells[i]) : NULL;
        const char *text = joined ? joined : cells[i];
        if (column->mark)
            text = number_read(text, column->mark, &number) ? number.plain : "";
        json_array_append_new(row, json_lossy_text(*text ? text : NULL));
    }
    return write_line(typing, row, err);
}

static const char *type_of(const struct column *column)
{
    if (!column->mark && (column->seen[NUMBER].count || column->seen[WORDS].count || column->seen[MISSING].count))
        return "TEXT";
    return column->fraction[column->mark == ','] ? "REAL" : "INTEGER";
}

bool table_write_typed(const char *path, const char *text, size_t size, sink_fn *sink, void *context,
                       struct findings *findings, struct error *err)
{
    OWNED(typing)
    struct typing typing = {
        .path = path, .is_tsv = ends_with(path, ".tsv"), .findings = findings, .sink = sink, .context = context};
    struct table *table = &typing.table;
    if (!size)
        return true;
    if (!table_open(table, path, text, size, err))
        return false;
    table->trims = true;
    for (size_t i = 0; i < table->notes.count; i++)
        findings_add(findings, path, "table", "warned", "%s", table->notes.items[i]);
    typing.columns = xcalloc(table->columns.count, sizeof(*typing.columns));
    if (!table_each_row(table, survey_row, &typing, err))
        return false;
    OWNED(json) json_t *types = json_object();
    char usual = usual_mark(&typing);
    for (size_t i = 0; i < table->columns.count; i++) {
        settle_column(&typing, &typing.columns[i], usual);
        json_object_set_new_nocheck(types, table->columns.items[i], json_string(type_of(&typing.columns[i])));
    }
    return write_line(&typing, types, err) && table_each_row(table, write_row, &typing, err);
}
