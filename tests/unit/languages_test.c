/* What `language` and a #! line make of a script. */

#include "tests/unit/support/desk.h"

static void assert_runs(struct desk *desk, const char *script, const char *command)
{
    OWNED(json) json_t *manifest = json_pack("{ss}", "script", script);
    OWNED_MEMORY char *text = json_compact(manifest);
    const struct job *job = desk_accept(desk, text);
    assert_strings(&job->spec->command, command);
    assert_string_equal(json_text_at(desk_unpack(desk, &job->pack), strrchr(command, '|') + 1), script);
}

static void with_no_language_the_first_line_decides(void **state)
{
    static const char *const cases[][2] = {
        {"print(1)\n#!/bin/sh", "python3|__script__.py"},
        {"#!\nprint(1)", "python3|__script__.py"},
        {"#!/usr/bin/env python\n", "python3|__script__.py"},
        {"#!/home/ada/venv/bin/python3.11 -u\n", "python3|-u|__script__.py"},
        {"\xef\xbb\xbf#! /bin/bash -e -u \r\necho", "bash|-e|-u|__script__.sh"},
        {"#!/usr/bin/env -S node --no-warnings", "node|--no-warnings|__script__.js"},
        {"#!/usr/bin/env -S pytest -q\n", "/usr/bin/env|-S|pytest|-q|__script__.py"},
        {"#!/usr/bin/env python2.7\n", "/usr/bin/env|python2.7|__script__.py"},
        {"#!/usr/bin/awk -f\n", "/usr/bin/awk|-f|__script__"},
        {"#!/usr/bin/env A=b lua5.4\n", "/usr/bin/env|A=b|lua5.4|__script__"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_runs(*state, cases[i][0], cases[i][1]);
    assert_strings(&desk_accept(*state, "{script: '#!/bin/sh', language: ruby}")->spec->command, "ruby|__script__.rb");
    OWNED_MEMORY char *long_line = xasprintf("script: '#!/bin/sh -%0300d'", 0);
    desk_refuse(*state, long_line, "255 bytes");
    desk_refuse(*state, "{script: '#!/bin/${{ matrix.a }}', matrix: {a: [sh]}}", "set \"language\"");
}

static void a_compiled_language_needs_a_policy_that_lets_it_run(void **state)
{
    static const char *const compiled[] = {"c", "cpp", "go", "rust", "java"};
    struct desk *desk = *state;
    for (size_t i = 0; i < COUNT_OF(compiled); i++) {
        OWNED_MEMORY char *manifest = xasprintf("script: x\nlanguage: %s", compiled[i]);
        desk->envelope.policy = "strict";
        desk_refuse(desk, manifest, "--policy standard");
        assert_contains(desk->err.message, "job.yaml:2:");
        desk->envelope.policy = "standard";
        assert_true(desk_accept(desk, manifest)->spec->compile.count > 0);
    }
}

static void a_policy_adds_and_replaces_languages(void **state)
{
    struct desk *desk = *state;
    desk_refuse(desk, "{script: x, language: pyhton}", "did you mean \"python\"");
    desk_policy(desk,
                "languages: {lua: {file: a.lua, run: [luajit, a.lua]}, python: {file: a.py, run: [pypy3, a.py]}}");
    assert_runs(desk, "print(1)", "pypy3|a.py");
    assert_runs(desk, "#!/usr/bin/lua5.1", "luajit|a.lua");
    assert_runs(desk, "#!/bin/sh", "sh|__script__.sh");
    desk_refuse(desk, "{script: x, language: lau}", "\"lua\"");
    desk_policy(desk, "languages: {lua: {file: ../a.lua, run: [lua]}}");
    desk_refuse(desk, "{script: x}", "no folder");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DESK_TEST(with_no_language_the_first_line_decides),
        DESK_TEST(a_compiled_language_needs_a_policy_that_lets_it_run),
        DESK_TEST(a_policy_adds_and_replaces_languages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
