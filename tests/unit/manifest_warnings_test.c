/* Manifests as people type them. */
#include "jobs/base/environment.h"
#include "tests/unit/support/desk.h"

static void a_likely_mistake_gets_one_warning(void **state)
{
    static const char *const cases[][2] = {
        {"name: \u00e9\u00e9\r\ncommand: x\r\nenv: {COLS: a,b}",
         "\"b\" is a name with no value; inside { }, put quotes"},
        {"command: x\nlabels: {team:data}", "a space after the colon"},
        {"command: x\nenv:\n  REGION: \u201ceu\u201d", "curly quotes"},
        {"command: x\nenv:\n  A: b\u00a0", "no-break"},
        {"command: x\nenv:\n  COLOR: #fff\n", "# starts a comment"},
        {"command: x\nenv:\n  A: b,\n  C: d", "the comma after"},
        {"command: x\nenv:\n  PATH: $PATH:/x", "not expanded"},
        {"command: x\nenv: [COLS=a,b]", "\"b\" has no ="},
        {"command: x\nenv: [A=\"b\"]", "quotes in A=\"b\" are part of the value"},
        {"script: report.py", "write `script: {path: report.py}`"},
        {"command: echo ${{ matrix.n }}", "the job has no `matrix`"},
        {"script: open('report.py')\ninputs: report.py", "gets report.py as in/report.py"},
        {"script: python3 report.py", "write `command` instead"},
        {"command: [\"python3 a.py\"]", "looks for one named \"python3 a.py\""},
        {"command: [cut, -f1,2, x]", "the comma before \"2\""},
        {"command: [cat, x, \"|\", wc]", "no shell reads a list"},
        {"command: echo \u201ca b\u201d", "curly quotes"},
        {"command: ls \u2013l", "long dash"},
        {"command: python3 report.py", "add `code: report.py`"},
        {"command: sh run.sh\ncode: run.sh", "Windows line ends"},
        {"command: cd . && . ./vars\ncode: vars", "Windows line ends"},
        {"command: sh in/vars\ninputs: vars", "Windows line ends"},
        {"command: x\ncode: marked.sh", "byte order mark"},
        {"command: x\nschedule: '*/90 * * * *'", "/90 gives only the minute 0"},
        {"command: x\nschedule: '0 */5 * * *'", "the hour 0 comes only 4 after 20"},
        {"command: x\nschedule: '* */2 * * *'", "every minute"},
    };
    desk_write(*state, "report.py", "print()\r\n");
    desk_write(*state, "run.sh", "echo 1 > out/r.txt\r\n");
    desk_write(*state, "vars", "A=1\r\n");
    desk_write(*state, "marked.sh", "\ufeffecho\n");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct findings *found = &desk_accept(*state, cases[i][0])->findings;
        if (found->count != 1)
            fail_msg("%s\ngave %zu findings", cases[i][0], found->count);
        assert_string_equal(found->items[0].action, "warned");
        assert_contains(found->items[0].detail, cases[i][1]);
    }
    assert_contains(desk_accept(*state, cases[0][0])->findings.items[0].source, "job.yaml:3:15");
}

static void what_was_meant_gets_no_warning(void **state)
{
    static const char *const cases[] = {
        "command: [a,b,c]\nenv: {A: 'a,b', B: , C: \"\u201cx\u201d\", D: '$HOME', \"E\" : 1}\nx-a: {b, c}",
        "command: [tr, '|', x] #why\nlabels:\n  a: # later\nschedule: '*/15 */6 */2 * *'",
        "command: python3 report.py; sh data.csv.gen\ncode: [report.py, data.csv]\nschedule: '* 9-17 * * *'",
        "command: python3 report.py\nworkdir: /app",
        "command: cat in/data.csv\ninputs: data.csv",
        "script: {path: report.py}\nlanguage: python",
        "script: ./run.sh\nlanguage: sh\nschedule: '*/60 * * * *'",
    };
    desk_write(*state, "report.py", "print()\r\n");
    desk_write(*state, "data.csv", "a\r\n");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_findings(&desk_accept(*state, cases[i])->findings, "");
}

static void a_warning_does_not_quote_what_a_guardrail_blocked(void **state)
{
    desk_policy(*state, "guardrails: {secrets: block}");
    const struct job *job = desk_accept(*state, "command: x\nenv:\n  KEY: \u201cAKIA"
                                                "Q3EGRT7XWLM4N2ZB\u201d");
    assert_non_null(job->rejection);
    assert_findings(&job->findings, "env:secrets");
}

static void a_refusal_names_the_likely_meaning(void **state)
{
    desk_refuse(*state, "command: x\nschedule: {cron: 0 9 * * mon,fri}",
                "put quotes around a value that holds a comma");
    desk_refuse(*state, "command: x\nenv: {COLS: 1,2}", "put quotes around a value that holds a comma");
    desk_refuse(*state, "command: x\nlimits: {memory:1G}", "a space after the colon");
    desk_refuse(*state, "script: [a, b]", "write `script: |`");
    desk_refuse(*state, "script: {path: a.cpp}", "needs `language`");
    desk_refuse(*state, "script: {path: .}\nlanguage: sh", "is a folder");
    desk_refuse(*state, "script: {path: /etc/passwd}\nlanguage: sh", "--allow-path");
    desk_refuse(*state, "image: tools", "CMD and ENTRYPOINT are not used");
    desk_refuse(*state, "command: x\npolicy: policy.yaml", "copy the file to");
    desk_write(*state, "1.in", "");
    desk_write(*state, "1.out", "");
    desk_refuse(*state, "command: x\ncases: '*.in'", "name the folder instead");
    desk_refuse(*state, "script: {path: 1.out}\nlanguage: sh\ncases: .", "holds the expected output");
    desk_refuse(*state, "command: x\nenv: [{name: A, value: b}]", "must be NAME=value");
    desk_refuse(*state, "command: x\nenv: [A=1, A=2]", "given twice");
    desk_refuse(*state, "command: x\nschedule: {cron: TZ=Asia/Tokyo @daily, timezone: UTC}", "two time zones");

    OWNED(buffer) struct buffer tags = {0};
    for (int i = 0; i < 50000; i++)
        buffer_printf(&tags, "%%TAG !t%d! x\n", i);
    buffer_add(&tags, "---\ncommand: x");
    desk_refuse(*state, tags.data, "job.yaml:101:1: more than the limit of 100 %TAG lines");
}

static void env_may_be_a_list_and_null_unsets(void **state)
{
    const struct job *job = desk_accept(*state, "command: x\nenv: [A=b=c, B=]\nlabels: {a: null, b: 'null'}");
    assert_strings(&job->spec->env, "A=b=c|B=");
    assert_int_equal(json_object_size(job->spec->labels), 1);
    OWNED(strings) struct strings env = {0};
    strings_add_all(&env, "A=1", "B=2", "C=3");
    environment_merge(&env, &desk_accept(*state, "command: x\nenv: {A: null, C: ~, D: null, E: 'null'}")->spec->env);
    assert_strings(&env, "B=2|E=null");
    assert_null(env.items[env.count]);
}

static void a_time_zone_may_be_typed_in_any_usual_way(void **state)
{
    static const char *const cases[] = {"CRON_TZ=America/New_York 0 9 * * *", "TZ='America/New_York' 0 9 * * *",
                                        "{cron: 0 9 * * *, timezone: america/new york}"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        OWNED_MEMORY char *text = xasprintf("command: x\nschedule: %s", cases[i]);
        const struct timetable *timetable = desk_accept(*state, text)->timetable;
        OWNED(cron) struct cron *cron = cron_parse(timetable->cron, timetable->timezone, &err);
        assert_int_equal(cron_next_ms(cron, 0), 14 * 60 * MINUTE_MS);
    }
    desk_accept(*state, "command: x\nschedule: {cron: '@daily', timezone: utc}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DESK_TEST(a_likely_mistake_gets_one_warning),
        DESK_TEST(what_was_meant_gets_no_warning),
        DESK_TEST(a_warning_does_not_quote_what_a_guardrail_blocked),
        DESK_TEST(a_refusal_names_the_likely_meaning),
        DESK_TEST(env_may_be_a_list_and_null_unsets),
        DESK_TEST(a_time_zone_may_be_typed_in_any_usual_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
