#include "jobs/table/table.h"
#include "jobs/table/typed.h"
#include "tests/unit/support/unit.h"

/* A file, what it is read as, and a part of its notes; NULL when it must have none. */
struct example {
    const char *text;
    const char *expected;
    const char *note;
};

static void assert_noted(const char *notes, const struct example *example)
{
    if (example->note ? !strstr(notes, example->note) : *notes != 0)
        fail_msg("%s\ngave the notes: %s", example->text, notes);
}

struct listing {
    size_t width;
    struct buffer text;
};

static bool list_row(void *context, const char *const *cells, size_t line, struct error *err)
{
    (void)line, (void)err;
    struct listing *listing = context;
    for (size_t i = 0; i < listing->width; i++)
        buffer_printf(&listing->text, "%s%s", i ? "|" : "/", cells[i]);
    return true;
}

/* `expected` is "/a|b/1|2", or NULL for a refusal that says `note`. */
static void assert_read(const char *name, const struct example *example)
{
    struct error err;
    OWNED(table) struct table table = {0};
    if (!table_open(&table, name, example->text, strlen(example->text), &err)) {
        if (example->expected)
            fail_msg("%s\nwas refused: %s", example->text, err.message);
        assert_int_equal(err.kind, ERROR_INVALID);
        assert_noted(err.message, example);
        return;
    }
    struct listing listing = {.width = table.columns.count};
    list_row(&listing, (const char *const *)table.columns.items, 0, &err);
    assert_ok(table_each_row(&table, list_row, &listing, &err), &err);
    OWNED_MEMORY char *text = buffer_take(&listing.text);
    OWNED_MEMORY char *notes = strings_join(&table.notes, "\n");
    if (!same_text(text, example->expected))
        fail_msg("%s\nwas read as %s", example->text, text);
    assert_noted(notes, example);
}

static void any_way_of_saving_gives_the_clean_table(void **state)
{
    (void)state;
    static const char *const ways[][2] = {
        {"k,n\na,1\nb,2\n"},
        {"\ufeffk;n\r\na;1\r\nb;2"},
        {"k\tn\ra\t1\rb\t2\r\x1a"},
        {"\"k\",\"n\"\n\"a\", \"1\"\nb,2\n"},
        {"k, n\na, 1\n b , 2 \n"},
        {"sep=;\nk;n\na;1\nb;2\n"},
        {"\"sep=:\"\nk:n\na:1\nb:2\n"},
        {"k,n,,\na,1,,\n,,,\n  \n\nb,2,,\n,,,\n"},
        {",,\n,k ,n\u00a0\n,a,1\n,b,2\n"},
        {"```csv\nk,n\na,1\nb,2\n```\n"},
        {"| k | n |\n|---|--:|\n| a | 1 |\n| b | 2 |\n"},
        {"Report\nk,n\na,1\nb,2\n", "the header is on line 2"},
        {"Sales, by region;\n;\nk;n\na;1\nb;2\n", "the header is on line 3"},
        {"# Exported: Dec 1, 2026\n# Source: x\nk,n\na,1\nb,2\n", "the header is on line 3"},
        {"k,n\na,1\n# more\nb,2\n", "line 3, \"# more\", is a comment"},
        {"k,n\na,1\nk,n\nb,2\n", "line 3, \"k\", repeats the header"},
    };
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        assert_read("a.csv", &(struct example){ways[i][0], "/k|n/a|1/b|2", ways[i][1]});
}

static void cells_stay_as_typed_and_doubts_are_named(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"a,b\n007,\" x,\r\n\"\"y\"\"\"\n5\" nail,1.10\n", "/a|b/007| x,\n\"y\"/5\" nail|1.10", NULL},
        {"Price, EUR;n\n1,5;2\n", "/Price, EUR|n/1,5|2", NULL},
        {"a,b\nx;y;z,1\np;q;r,2\n", "/a|b/x;y;z|1/p;q;r|2", NULL},
        {"n\n1,5\n2,5\n30\n", "/n/1,5/2,5/30", NULL},
        {"n\n1\n\"\"\n\n2\n", "/n/1//2", NULL},
        {",a,b\nx,y,z\nq,r,5\n", "/column1|a|b/x|y|z/q|r|5", NULL},
        {"k,2025,2026\na,1,2\n", "/k|2025|2026/a|1|2", NULL},
        {"a,b\n", "/a|b", NULL},
        {"a\tb\n\"Hi\" she said\t1\n", "/a|b/\"Hi\" she said|1", "ordinary text"},
        {"a\tb\n1\t\"x\n2\ty\n3\t6\"\n4\tz\n", "/a|b/1|\"x/2|y/3|6\"/4|z", "a quote on line 2 joins"},
        {"a\tb\n\"x\t1\ny\t2\n6\"\t3\nz\t4\n", "/a|b/\"x|1/y|2/6\"|3/z|4", "a quote on line 2 joins"},
        {"a\tb\n1\t\"x\n2\n3\t6\"\n", "/a|b/1|x\n2\n3\t6", "line 2, \"1\", has a quoted cell that takes in"},
        {"a\tb\n1\t\"if x:\n\treturn\"\n", "/a|b/1|if x:\n\treturn", "line 2, \"1\", has a quoted cell"},
        {"a\tb\n1\t\"two\nlines\"\n", "/a|b/1|two\nlines", NULL},
        {"a,b\n1,\"x\n2,6\"\n", "/a|b/1|x\n2,6", "line 2, \"1\", has a quoted cell that takes in"},
        {"k,code\na,    return x\n b,\ty \nc, \nd,z ", "/k|code/a|    return x/ b|\ty /c| /d|z ", NULL},
        {"k\tcode\na\t  x\n", "/k|code/a|  x", NULL},
        {"code\n  x\n", "/code/  x", NULL},
        {"k, code\na,     return x\n", "/k|code/a|return x", "line 2, \"a\", lost the blanks"},
        {"a,A\n1,2\n", "/a|A_2/1|2", "two columns are named \"A\""},
        {"a,b\n1\n", "/a|b/1|", "line 2, \"1\", has fewer fields"},
        {"k,n\na,1\nTotal:,1\n", "/k|n/a|1/Total:|1", "line 3, \"Total:\", looks like a total"},
        {"k,n\na,1\nEast Total,1\nTotal sales,1\n", "/k|n/a|1/East Total|1/Total sales|1",
         "leave it out (and so 1 more)"},
        {"k,n\na,1\nb,2\n,3\n", "/k|n/a|1/b|2/|3", "line 4, \"3\", looks like a total"},
        {"k,n\na,1\n,2\n,3\nTotally,4\n", "/k|n/a|1/|2/|3/Totally|4", NULL},
        {"k,n\na,1\n,\nSource: x,\n", "/k|n/a|1/Source: x|", "line 4, \"Source: x\", looks like a footnote"},
        {"a,1\nb,2\n", "/a|1/b|2", "line 1 was read as the header"},
        {"k,n\n,kg\na,1\nb,2\n", "/k|n/|kg/a|1/b|2", "line 2 was read as data"},
        {"Report\na;b\nx;y\n", "/Report/a;b/x;y", "read as one column"},
        {"k,n\na,1\nb,1,200\n", NULL, "line 3 has 3 fields, but the header on line 1 has 2"},
        {"name\nSmith, John\nDoe, Jane\n", NULL, "line 2 has 2 fields"},
        {"k,n\na,1\n\"b,2\nc,3\n", NULL, "on line 3 is never closed"},
        {"k,n\n\"a\" b,1\n\"c\",2\n", NULL, "line 2 has text after a closing quote"},
        {" \n,,\n", NULL, "it is empty"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        assert_read("a.csv", &examples[i]);
    OWNED(buffer) struct buffer wide = {0};
    for (size_t i = 0; i <= TABLE_COLUMNS_MAX; i++)
        buffer_add(&wide, "a,");
    assert_read("a.csv", &(struct example){wide.data, NULL, "the limit of 2000 columns"});
}

static void json_values_stay_as_typed(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"[{\"a\": 1.10, \"b\": \"x\\u00e9\\\"\"},\n{\"c\": [1, {\"d\": \"]\"}], \"a\": null, \"b\": true}]",
         "/a|b|c/1.10|x\u00e9\"|/|true|[1, {\"d\": \"]\"}]", NULL},
        {"{\"a\":123456789012345678901}\r\n\r\n{\"a\":2}", "/a/123456789012345678901/2", NULL},
        {"{\"n\": 1,\n\"cases\": [{\"a\": 1}]}", "/a/1", "the list on line 2"},
        {"{\"a\": 0.75, \"b\": 1}\n{\"a\": NaN, \"b\": -Infinity}", "/a|b/0.75|1/|",
         "first on line 2, was read as null"},
        {"[{\"a\": 1},\n2]", NULL, "line 2: a row is an object"},
        {"[{\"a\": 1}]\n[{\"a\": 2}]", NULL, "a row is an object"},
        {"[{\"a\": 1, \"a\": 2}]", NULL, "has \"a\" twice"},
        {"[{\"a\": \"\\u0000\"}]", NULL, "has a NUL"},
        {"[{\"a\": 1},]", NULL, "line 1"},
        {"[]", NULL, "no rows"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        assert_read("a.json", &examples[i]);
        assert_read("unnamed", &examples[i]);
    }
}

static void numbers_are_read_as_meant_or_named_in_a_note(void **state)
{
    (void)state;
    /* The last column's type and cells. */
    static const struct example examples[] = {
        {"n\n\"1,200\"\n30", "INTEGER 1200 30", "column \"n\": \"1,200\" on line 2 was read as 1200"},
        {"k;n\na;1,5\nb;2,5", "REAL 1.5 2.5", NULL},
        {"k;n\na;1.234\nb;1\u00a0002,5", "REAL 1234 1002.5", "was read as 1002.5"},
        {"k;n\n1,5;1.234\n2;7", "INTEGER 1234 7", "with a decimal point it is another number"},
        {"k\tn\na\t1.200", "REAL 1.200", "with a decimal comma it is another number"},
        {"k;n\na;1,200", "REAL 1.200", "with a decimal point it is another number"},
        {"k,n\na,1.234\nb,-1E+03\nc,+.5\nd,inf", "REAL 1.234 -1E+03 .5 inf", "\"inf\" on line 5"},
        {"n\n9\n100\nNA\n#DIV/0!", "INTEGER 9 100 NULL NULL", "\"NA\" on line 4 (and 1 more) was read as NULL"},
        {"n\n(5)\n6-\n\u22127\n\uff18\n1'000\n\"1,20,000\"", "INTEGER -5 -6 -7 8 1000 120000", "\"(5)\" on line 2"},
        {"n\n\"$1,200.50\"\n-$3\n4", "REAL 1200.50 -3 4", "was read as 1200.50"},
        {"n\n12%\n3 %", "INTEGER 12 3", "\"12%\" on line 2 (and 1 more) was read as 12"},
        {"n\n$1\n2 \u20ac", "TEXT $1 2 \u20ac", "has another unit"},
        {"k;n\na;1.5\nb;2,5\nc;3,5", "TEXT 1.5 2,5 3,5", "\"1.5\" on line 2 has another decimal mark"},
        {"n\n1\nabout 5", "TEXT 1 about 5", "\"about 5\" on line 3 is not a number, so the column is text"},
        {"n\n5 kg\n12 kg", "TEXT 5 kg 12 kg", "\"5 kg\" on line 2 (and 1 more) is not a number"},
        {"k;n\na;1 200,50 zł", "TEXT 1 200,50 zł", "is not a number"},
        {"n\n12 months", "TEXT 12 months", "is not a number"},
        {"n\nUS$1200", "TEXT US$1200", "is not a number"},
        {"n\nkr 1 200", "TEXT kr 1 200", "is not a number"},
        {"n\nEUR -5", "TEXT EUR -5", "is not a number"},
        {"n\n'1200", "TEXT '1200", "is not a number"},
        {"n\n=\"1200\"", "TEXT =\"1200\"", "is not a number"},
        {"n\n+1200\n+9", "TEXT +1200 +9", "looks like a code"},
        {"n\n $-   \n$5", "INTEGER 0 5", "\"$-\" on line 2 (and 1 more) was read as 0"},
        {"k;n\na;1.200,-\nb;30,50", "REAL 1200.0 30.50", "was read as 1200.0"},
        {"n\nR12", "TEXT R12", NULL},
        {"n\nSKU-12", "TEXT SKU-12", NULL},
        {"n\n12 High Street", "TEXT 12 High Street", NULL},
        {"n\n05\n100", "TEXT 05 100", "looks like a code"},
        {"n\n31/12/2026\n1/2/2027", "TEXT 31/12/2026 1/2/2027", "is not a date as SQLite writes them"},
        {"n\ne\u0301", "TEXT \u00e9", "accents"},
        {"n\nnorth\nNorth.", "TEXT north North.", "\"North.\" on line 3 is spelled a little differently"},
        {"date,n\n46357,1", "INTEGER 1", "count of days"},
        {"Day,n\n46357,1", "INTEGER 1", "count of days"},
        {"n\n007\n123", "TEXT 007 123", NULL},
        {"n\n+31612345678\n+4912345", "TEXT +31612345678 +4912345", NULL},
        {"n\n1234567890123456789", "TEXT 1234567890123456789", NULL},
        {"n\n192.168.100.200\n1.2.3\n2026-12-31", "TEXT 192.168.100.200 1.2.3 2026-12-31", NULL},
        {"n\nNA\nDE", "TEXT NA DE", NULL},
    };
    for (const struct example *example = examples; example < examples + COUNT_OF(examples); example++) {
        struct error err;
        OWNED(buffer) struct buffer lines = {0};
        OWNED(buffer) struct buffer seen = {0};
        OWNED(buffer) struct buffer notes = {0};
        OWNED(findings) struct findings findings = {0};
        assert_ok(
            table_write_typed("a.csv", example->text, strlen(example->text), sink_to_buffer, &lines, &findings, &err),
            &err);
        for (char *rest = lines.data, *line; *(line = strsep(&rest, "\n"));) {
            OWNED(json) json_t *row = json_loads(line, 0, NULL);
            const char *cell =
                seen.size ? json_string_value(json_array_get(row, json_array_size(row) - 1)) : json_text_at(row, "n");
            buffer_printf(&seen, "%s%s", seen.size ? " " : "", cell ? cell : "NULL");
        }
        for (size_t i = 0; i < findings.count; i++)
            buffer_printf(&notes, "%s\n", findings.items[i].detail);
        assert_string_equal(buffer_text(&seen), example->expected);
        assert_noted(buffer_text(&notes), example);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_way_of_saving_gives_the_clean_table),
        cmocka_unit_test(cells_stay_as_typed_and_doubts_are_named),
        cmocka_unit_test(json_values_stay_as_typed),
        cmocka_unit_test(numbers_are_read_as_meant_or_named_in_a_note),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
