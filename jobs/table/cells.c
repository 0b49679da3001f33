#include "jobs/table/cells.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "jobs/base/text.h"

#define DIGITS "0123456789"
/* strspn compares bytes, so this matches a few more signs than it spells. */
#define SIGNS_AND_UNITS " +-()%$\u00a0\u2212€£¥₹"

enum { NAME_BYTES_MAX = 1000 };

struct cell_excerpt cell_excerpt(const char *cell)
{
    struct cell_excerpt out;
    size_t size = utf8_start(cell, strnlen(cell, sizeof(out.text) - sizeof("...")));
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
    size_t size = utf8_start(name, strnlen(name, NAME_BYTES_MAX));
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

bool cell_is_number(const char *cell)
{
    const char *digits = cell + strspn(cell, SIGNS_AND_UNITS ".,");
    const char *end = digits + strspn(digits, DIGITS ".,' \u00a0\u202f");
    if ((*end == 'e' || *end == 'E') && end[1])
        end += 1 + strspn(end + 1, "+-" DIGITS);
    return strspn(digits, DIGITS) && !end[strspn(end, SIGNS_AND_UNITS)];
}

bool cell_is_missing(const char *cell)
{
    static const char *const marks[] = {"NA",    "N/A",     "n.a.",  "NaN",    "<NA>",   "null",    "None", "nil",
                                        "\\N",   "-",       "--",    "–",      "—",      "?",       ".",    "#N/A",
                                        "#NUM!", "#DIV/0!", "#REF!", "#NAME?", "#NULL!", "#VALUE!", "#NV",  "#WERT!"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strcasecmp(cell, marks[i]) == 0)
            return true;
    return false;
}
