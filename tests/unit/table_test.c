#include "jobs/table/table.h"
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

/* The examples are shared with the reader of run_sqlite_query, which is in Python. */
static void assert_all_read(const char *group, const char *name)
{
    OWNED(json) json_t *groups = json_load_file(FIXTURES "/tables.json", 0, NULL);
    const json_t *examples = json_object_get(groups, group);
    assert_true(json_array_size(examples) > 0);
    for (size_t i = 0; i < json_array_size(examples); i++) {
        const json_t *each = json_array_get(examples, i);
        assert_read(name, &(struct example){json_text_at(each, "text"), json_text_at(each, "rows"),
                                            json_text_at(each, "note")});
    }
}

static void any_way_of_saving_gives_the_clean_table(void **state)
{
    (void)state;
    assert_all_read("ways_of_saving", "a.csv");
}

static void cells_stay_as_typed_and_doubts_are_named(void **state)
{
    (void)state;
    assert_all_read("doubts", "a.csv");
    assert_all_read("matrix_blanks", "a.csv");
    OWNED(buffer) struct buffer wide = {0};
    for (size_t i = 0; i <= TABLE_COLUMNS_MAX; i++)
        buffer_add(&wide, "a,");
    assert_read("a.csv", &(struct example){wide.data, NULL, "the limit of 2000 columns"});
}

static void json_values_stay_as_typed(void **state)
{
    (void)state;
    assert_all_read("json", "a.json");
    assert_all_read("json", "unnamed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_way_of_saving_gives_the_clean_table),
        cmocka_unit_test(cells_stay_as_typed_and_doubts_are_named),
        cmocka_unit_test(json_values_stay_as_typed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
