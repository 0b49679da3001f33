/* How a case's output is compared with the expected. */
#include <stdlib.h>

#include "jobs/result/compare.h"
#include "tests/unit/support/unit.h"

static void each_mode_ignores_only_what_it_says(void **state)
{
    (void)state;
    static const struct {
        enum compare_mode mode;
        double tolerance;
        const char *expected, *printed, *difference;
    } rows[] = {
        {COMPARE_LINES, -1, "a\nb\n", "a \t\r\nb", ""},
        {COMPARE_LINES, -1, "a", "a\n\n \n", ""},
        {COMPARE_LINES, -1, "", "\n", ""},
        {COMPARE_LINES, -1, "a\nb", "a\n\nb", "line 2: expected \"b\", got \"\""},
        {COMPARE_LINES, -1, "a b", "a  b", "line 1: expected \"a b\", got \"a  b\""},
        {COMPARE_LINES, -1, "a", " a", "line 1: expected \"a\", got \" a\""},
        {COMPARE_LINES, -1, "a\nb", "a\n", "line 2: expected \"b\", got no more output"},
        {COMPARE_LINES, -1, "a", "a\n\033[2J", "line 2: expected no more output, got \"\\x1b[2J\""},
        {COMPARE_LINES, -1, "0123456789012345678901234567890123456789a", "0123456789012345678901234567890123456789b",
         "line 1: expected \"...01234567890123456789a\", got \"...01234567890123456789b\""},
        {COMPARE_EXACT, -1, "a\r\n", "a\r\n", ""},
        {COMPARE_EXACT, -1, "a\n", "a", "line 1: expected \"a\\n\", got \"a\""},
        {COMPARE_TOKENS, -1, "1 2\n3", " 1\n\n2  3 ", ""},
        {COMPARE_TOKENS, -1, "1 1.0", "1\n1.00", "line 2: expected \"1.0\", got \"1.00\""},
        {COMPARE_TOKENS, 1e-6, "3 0.5 1e9 0 x", "3.0000001 .5000009 1000000900 -0 x", ""},
        {COMPARE_TOKENS, 0.1, "0.3", "0.4", ""},
        {COMPARE_TOKENS, 1e-6, "0.5", "0.500002", "line 1: expected \"0.5\", got \"0.500002\""},
        {COMPARE_TOKENS, 1e-6, "1000000007", "1000000008", "line 1: expected \"1000000007\", got \"1000000008\""},
        {COMPARE_TOKENS, 1e-6, "1.0", "nan", "line 1: expected \"1.0\", got \"nan\""},
        {COMPARE_TOKENS, 1e-6, "1.0", "0x1", "line 1: expected \"1.0\", got \"0x1\""},
        {COMPARE_TOKENS, 1e-6, "1e999", "2e999", "line 1: expected \"1e999\", got \"2e999\""},
        {COMPARE_TOKENS, 1e-6, "0.0", "-", "line 1: expected \"0.0\", got \"-\""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        OWNED(buffer) struct buffer expected = {0};
        OWNED(buffer) struct buffer printed = {0};
        buffer_add(&expected, rows[i].expected);
        buffer_add(&printed, rows[i].printed);
        OWNED_MEMORY char *difference =
            output_difference(&(struct comparison){rows[i].mode, rows[i].tolerance, true}, &expected, &printed);
        assert_string_equal(difference ? difference : "", rows[i].difference);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_mode_ignores_only_what_it_says)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
