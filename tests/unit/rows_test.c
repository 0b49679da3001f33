/* A matrix over rows, and needs that follow a matrix. */
#include "tests/unit/support/desk.h"

static void each_kind_of_file_and_a_list_give_the_same_jobs(void **state)
{
    static const char *const sources[] = {
        "{rows: a.csv}",
        "{rows: a.tsv}",
        "{rows: a.json}",
        "{rows: a.jsonl}",
        "{rows: excel.csv, encoding: windows-1252}",
        "[{id: 007, First Name: 'Zo\u00eb, $(x)', file: d/a.txt}, {id: 1.10, First Name: NO}]",
    };
    struct desk *desk = *state;
    desk_write(desk, "a.csv", "id,First Name,file\n007,\"Zo\u00eb, $(x)\",d/a.txt\n1.10,NO,\n");
    desk_write(desk, "a.tsv", "\ufeffid\tFirst Name\tfile\r\n007\tZo\u00eb, $(x)\td/a.txt\r\n1.10\tNO\t\r\n");
    desk_write(desk, "excel.csv", "sep=;\r\nid;First Name;file\r\n007;Zo\xeb, $(x);d/a.txt\r\n1.10;NO;\r\n;;\r\n");
    desk_write(desk, "a.json",
               "[{\"id\": \"007\", \"First Name\": \"Zo\\u00eb, $(x)\", \"file\": \"d/a.txt\"}, {\"id\": 1.10, \"First "
               "Name\": \"NO\", \"file\": null}]");
    desk_write(desk, "a.jsonl",
               "{\"id\": \"007\", \"First Name\": \"Zo\u00eb, $(x)\", \"file\": \"d/a.txt\"}\n{\"First Name\": \"NO\", "
               "\"id\": 1.10}\n");
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        OWNED_MEMORY char *text =
            xasprintf("command: [x, '${{ matrix.case.id }}', '${{matrix.case.First Name}}', '${{ "
                      "matrix.case.first_name }}', '${{ matrix.case.file.stem }}']\nmatrix: {case: %s, n: [1, 2]}",
                      sources[i]);
        const struct job *job = desk_accept(desk, text);
        assert_int_equal(submission_count(desk->submission), 4);
        assert_strings(&job->spec->command, "x|007|Zo\u00eb, $(x)|Zo\u00eb, $(x)|a");
        assert_findings(&job->findings, "");
        job = desk_job(desk, 3);
        assert_strings(&job->spec->env, "MATRIX_CASE_ID=1.10|MATRIX_CASE_FIRST_NAME=NO|MATRIX_CASE_FILE=|MATRIX_N=2");
        OWNED_MEMORY char *params = json_compact(job->spec->params);
        assert_string_equal(params, "{\"case\":{\"id\":\"1.10\",\"First Name\":\"NO\",\"file\":\"\"},\"n\":\"2\"}");
    }
}

static void a_column_may_be_called_name_and_its_text_is_never_filled_in_again(void **state)
{
    const struct job *job = desk_accept(*state, "command: [x, '${{ matrix.c.name }}', '${{ matrix.c.name.name "
                                                "}}']\nmatrix: {c: [{name: 'a/${{ matrix.c.name }}'}]}");
    assert_strings(&job->spec->command, "x|a/${{ matrix.c.name }}|${{ matrix.c.name }}");
}

static void rows_that_will_not_do_are_refused_with_the_cause(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "old.csv", "a\nx\nZo\xeb\n");
    desk_write(desk, "empty.csv", "a,b\n");
    desk_write(desk, "book.xlsx", "PK\3\4");
    desk_write(desk, ".hidden.csv", "a\n1\n");
    static const char *const cases[][2] = {
        {"{c: {rows: old.csv}}",
         "job.yaml:2:20: old.csv: line 3 is not valid UTF-8; save it as UTF-8, or name its encoding"},
        {"{rows: old.csv}", "matrix: {case: {rows: cases.csv}}"},
        {"{c: {rows: empty.csv}}", "it has no rows"},
        {"{c: {rows: book.xlsx}}", "save a workbook as CSV"},
        {"{c: {rows: .hidden.csv}}", "--allow-path"},
        {"{c: [{a: 1}, 2]}", "item 2 is a single value among mappings"},
        {"{c: [{a b: 1, a-b: 2}]}", "would share $MATRIX_C_A_B"},
        {"{c: [{a: 1}], c_a: [1]}", "would share $MATRIX_C_A"},
        {"{c: [{size: 1}]}\nname: ${{ matrix.c.sise }}", "matrix.c has no column \"sise\"; did you mean \"size\"?"},
        {"{c: [{size: 1}]}\nname: ${{ matrix.c }}", "as in ${{ matrix.c.size }}"},
        {"{c: [1]}\nname: ${{ matrix.c.size }}", "nothing but .name or .stem"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_MEMORY char *text = xasprintf("command: x\nmatrix: %s", cases[i][0]);
        desk_refuse(desk, text, cases[i][1]);
    }
}

static void guardrails_see_the_rows(void **state)
{
    desk_write(*state, "a.csv", "who\nann@example.org\n");
    desk_policy(*state, "guardrails: {pii: redact}");
    assert_strings(&desk_accept(*state, "command: x\nmatrix: {c: {rows: a.csv}}")->spec->env,
                   "MATRIX_C_WHO=[REDACTED:email_address]");
    desk_policy(*state, "guardrails: {pii: block}");
    desk_refuse(*state, "command: x\nmatrix: {c: {rows: a.csv}}", "email_address");
}

static void an_item_may_follow_the_same_item_of_another_matrix(void **state)
{
    static const char first[] = "{name: 'a${{ matrix.n }}', command: x, matrix: {n: [1, 2]}}\n---\ncommand: x\n";
    struct desk *desk = *state;
    OWNED_MEMORY char *good = xasprintf("%smatrix: {n: [1, 2]}\ninputs: {from: 'a${{ matrix.n }}'}", first);
    desk_accept(desk, good);
    assert_strings(&desk_job(desk, 3)->spec->needs, "a2");
    assert_string_equal(json_text_at(json_array_get(desk->job.spec->inputs, 0), "path"), "in/a2");
    OWNED_MEMORY char *bad = xasprintf("%smatrix: {n: [1, 3]}\nneeds: a${{ matrix.n }}", first);
    desk_refuse(desk, bad, "job.yaml:5:8: no job in this submission is named \"a3\"");

    static const char chain[] = "command: x\nname: ${{ matrix.s.id }}\nneeds: ${{ matrix.s.after }}\nmatrix: {s: [{id: "
                                "a, after: '%s'}, {id: b, after: a}]}";
    OWNED_MEMORY char *line = xasprintf(chain, "");
    OWNED_MEMORY char *circle = xasprintf(chain, "b");
    assert_strings(&desk_accept(desk, line)->spec->needs, "");
    desk_refuse(desk, circle, "in a cycle: a -> b -> a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DESK_TEST(each_kind_of_file_and_a_list_give_the_same_jobs),
        DESK_TEST(a_column_may_be_called_name_and_its_text_is_never_filled_in_again),
        DESK_TEST(rows_that_will_not_do_are_refused_with_the_cause),
        DESK_TEST(guardrails_see_the_rows),
        DESK_TEST(an_item_may_follow_the_same_item_of_another_matrix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
