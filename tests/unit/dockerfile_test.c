#include "tests/unit/support/unit.h"

#include "jobs/dockerfile/ignore.h"
#include "jobs/dockerfile/plan.h"
#include "jobs/dockerfile/settings.h"
#include "jobs/dockerfile/words.h"
#include "runtimes/images/host_packages.h"

static json_t *plan_of(const char *text, struct error *err)
{
    OWNED(dockerfile) struct dockerfile file = {.label = "Dockerfile"};
    OWNED(strings) struct strings args = {0};
    strings_add(&args, "GIVEN=it's $X");
    return dockerfile_read(&file, text, strlen(text), err) ? dockerfile_plan(&file, NULL, &args, err) : NULL;
}

static void words_expand_as_docker_documents(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"$A-${A}_$NONE", "foobarbaz-foobarbaz_"},
        {"\\$A '$A' \"$A \\\" \\n\"", "$A $A foobarbaz \" \\n"},
        {"${NONE:-a}${EMPTY:-b}${EMPTY-c}${A:+d}${EMPTY:+e}${EMPTY+f}", "abdf"},
        {"${NONE:-${A#f*b}} ${A##f*b} ${A%b*} ${A%%b*}", "arbaz az foobar foo"},
        {"5$ $", "5$ $"},
    };
    OWNED(strings) struct strings variables = {0};
    strings_add_all(&variables, "A=foobarbaz", "EMPTY=");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        OWNED_MEMORY char *expanded = word_expand(cases[i][0], '\\', &variables, &err);
        assert_string_equal(expanded ? expanded : err.message, cases[i][1]);
    }
}

static void variables_have_dockers_scopes(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"FROM x\nENV A=1\nENV A=2 B=$A", "A=2 B=1"},
        {"FROM x\nENV A=env\nARG A=arg\nENV B=$A", "A=env B=env"},
        {"ARG G=1\nARG H=2\nFROM x\nARG H\nENV A=$G$H", "H=2 A=2"},
        {"FROM x\nARG GIVEN=default", "GIVEN=it's $X"},
        {"FROM x AS a\nENV A=1\nFROM y\nENV B=2\nFROM A\nenv C two  words", "A=1 C=two  words"},
        {"# escape=`\nFROM x\nENV A=c:\\dir `\n\n# note\n  B=`$1", "A=c:\\dir B=$1"},
        {"\xef\xbb\xbf"
         "FROM x\r\nENV A=1 \\ \r\n B=2\r\n",
         "A=1 B=2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        OWNED(json) json_t *plan = plan_of(cases[i][0], &err);
        OWNED(image_settings) struct image_settings settings = {0};
        OWNED(strings) struct strings variables = {0};
        assert_true(
            image_settings_apply_all(&settings, json_object_get(json_object_get(plan, "layers"), "settings"), &err));
        image_settings_variables(&settings, &variables);
        OWNED_MEMORY char *all = strings_join(&variables, " ");
        assert_string_equal(all, cases[i][1]);
    }
}

static void a_stage_is_built_once_and_only_when_it_is_needed(void **state)
{
    (void)state;
    struct error err;
    OWNED(json)
    json_t *plan = plan_of("FROM a AS tool\nRUN make\nFROM b AS unused\nRUN never\nFROM c\nRUN echo $((1 << X))\n"
                           "COPY --from=tool /x /\nCOPY --from=0 /y /\nWORKDIR /z",
                           &err);
    OWNED(buffer) struct buffer seen = {0};
    size_t index;
    json_t *step;
    json_array_foreach (json_object_get(plan, "steps"), index, step)
        buffer_printf(&seen, "%s:%s ", json_text_at(step, "image"), json_text_at(step, "action"));
    assert_string_equal(buffer_text(&seen), "c:run a:run a:export c:copy a:export c:copy c:mkdir ");
    OWNED_MEMORY char *layers = json_compact(json_object_get(json_object_get(plan, "layers"), "steps"));
    assert_string_equal(layers, "[0,3,5,6]");
}

static void mistakes_are_refused_by_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"RUN true", "Dockerfile:1:1: only ARG may come before"},
        {"# syntax=other/frontend\nFROM x", "Dockerfile:1:1: only the syntax"},
        {"FROM x\nRUN a &&\n  b", "Dockerfile:3:1: \"B\" is not an instruction"},
        {"FROM x\nONBUILD RUN a", "Dockerfile:2:1: ONBUILD is not supported"},
        {"FROM x\nCOPY --parents a b", "Dockerfile:2:1: COPY --parents is not supported"},
        {"FROM x\nRUN --network=host a", "Dockerfile:2:1: RUN --network=host is not supported"},
        {"FROM x\nRUN <<E\na\n E", "Dockerfile:2:1: the here-document never ends"},
        {"FROM x\nENV A=1 2", "Dockerfile:2:1: \"2\" is not NAME=value"},
        {"FROM x\nENV A=\"1", "Dockerfile:2:1: a closing \" is missing"},
        {"FROM x\nCOPY $NONE/a b", "Dockerfile:2:1: the source $NONE/a uses a variable"},
        {"FROM x AS a\nCOPY --from=b a b\nFROM y AS b\nCOPY --from=a a b", "Dockerfile:2:1: the stage \"b\" must come"},
        {"FROM --platform=windows/mips x", "Dockerfile:1:1: this machine builds only for"},
        {"FROM x\nRUN caf\xe9", "Dockerfile:2:1: the instruction is not UTF-8"},
        {"FROM x\nENV A=12345678\nENV A=$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A\nENV A=$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A\n"
         "ENV A=$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A",
         "Dockerfile:5:1: the variables come to more than"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        assert_null(plan_of(cases[i][0], &err));
        err.message[strlen(cases[i][1])] = '\0';
        assert_string_equal(err.message, cases[i][1]);
    }
}

static void dockerignore_matches_from_the_top_and_the_last_rule_wins(void **state)
{
    (void)state;
    static const char text[] = "# note\r\n*/temp*\r\n temp? \r\n**/*.go\r\n*.md\r\n!README*.md\r\n/README-secret.md\r\n"
                               "./build/\r\n!build/keep\r\nlogs/**\r\n**.pyc";
    static const char *const out[] = {"a/temporary", "a/temp/x",         "tempa",   "x.go",   "a/b/x.go",
                                      "x.md",        "README-secret.md", "build/x", "logs/x", "a/b.pyc"};
    static const char *const in[] = {"temporary", "a/b/temp", "a/x.md", "README.md", "build/keep/x", "logs", "# note"};
    struct error err;
    OWNED(strings) struct strings rules = {0};
    assert_true(ignore_read(".dockerignore", text, strlen(text), &rules, &err));
    for (size_t i = 0; i < COUNT_OF(out); i++)
        assert_true(ignore_excludes(&rules, out[i]));
    for (size_t i = 0; i < COUNT_OF(in); i++)
        assert_false(ignore_excludes(&rules, in[i]));
    assert_true(ignore_may_include_below(&rules, "build"));
    assert_false(ignore_may_include_below(&rules, "tempa"));
}

static void no_login_of_the_hosts_apt_sources_reaches_a_sandbox(void **state)
{
    (void)state;
    OWNED(buffer) struct buffer kept = {0};
    apt_sources_without_logins("# key: secret\ndeb http://a/ b c # secret\ndeb https://me:secret@d/ e f\n", false,
                               &kept);
    apt_sources_without_logins("Types: deb\nURIs: http://me:secret@g/\n\nTypes: deb\nURIs: http://h/", true, &kept);
    assert_string_equal(buffer_text(&kept), "deb http://a/ b c \n\nTypes: deb\nURIs: http://h/\n\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_expand_as_docker_documents),
        cmocka_unit_test(variables_have_dockers_scopes),
        cmocka_unit_test(a_stage_is_built_once_and_only_when_it_is_needed),
        cmocka_unit_test(mistakes_are_refused_by_line),
        cmocka_unit_test(dockerignore_matches_from_the_top_and_the_last_rule_wins),
        cmocka_unit_test(no_login_of_the_hosts_apt_sources_reaches_a_sandbox),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
