/* Which command strings need no shell, against what the host's own shell makes of them. */

#include "jobs/base/clock.h"
#include "jobs/base/process.h"
#include "runtimes/attempt/shell_words.h"
#include "tests/unit/support/unit.h"

static void words_are_those_that_a_shell_finds(void **state)
{
    (void)state;
    static const char *const lines[] = {"a -c 'print(1)'", "a \"it's\"  '\"$x` \\' \t b\n\n", "a '' \"\" x'y'\"z\"=1",
                                        "a 'one\ntwo' 'é'", "a \"* ~ # ; ! {a,b}\" "};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        OWNED(strings) struct strings words = {0};
        OWNED(strings) struct strings argv = {0};
        OWNED(process_result) struct process_result shell = {0};
        struct error err;
        assert_true(shell_words(lines[i], &words));
        strings_add(&words, "");
        strings_add_all(&argv, "/bin/sh", "-c");
        strings_addf(&argv, "printf '%%s|' %s", lines[i]);
        assert_ok(process_run(&argv, NULL, NULL, MINUTE_MS, &shell, &err), &err);
        OWNED_MEMORY char *joined = strings_join(&words, "|");
        assert_string_equal(joined, buffer_text(&shell.out));
    }
}

static void all_else_is_left_to_the_shell(void **state)
{
    (void)state;
    static const char *const lines[] = {"",     "a $x", "a \"$x\"", "a \"`b`\"", "a \"\\n\"", "a \\b", "a 'b",
                                        "a \"", "a *",  "a ~",      "a #b",      "a;b",       "a\nb",  "a 'b' \n c",
                                        "a >b", "a &",  "a | b",    "a {b,c}",   "a (b)",     "a b\r"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        OWNED(strings) struct strings words = {0};
        if (shell_words(lines[i], &words))
            fail_msg("took %s", lines[i]);
    }
    assert_true(shell_ignores_variable("MATRIX_N1=a b"));
    assert_false(shell_ignores_variable("PWD=/x") || shell_ignores_variable("a-b=1") || shell_ignores_variable("1=1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_are_those_that_a_shell_finds),
        cmocka_unit_test(all_else_is_left_to_the_shell),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
