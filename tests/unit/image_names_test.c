#include "tests/unit/support/unit.h"

#include "runtimes/images/reference.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void names_are_completed_as_docker_completes_them(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"python", "docker.io/library/python:latest", "python"},
        {"python:3.12-slim", "docker.io/library/python:3.12-slim", "python:3.12-slim"},
        {"index.docker.io/python", "docker.io/library/python:latest", "python"},
        {"team/tool", "docker.io/team/tool:latest", "docker.io/team/tool"},
        {"localhost/tool", "localhost/tool:latest", "localhost/tool"},
        {"example.org:5000/a/b:V1", "example.org:5000/a/b:V1", "example.org:5000/a/b:V1"},
        {"python:3@sha256:" HEX, "docker.io/library/python@sha256:" HEX, "python@sha256:" HEX},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        OWNED_MEMORY char *full = reference_full(cases[i][0], &err);
        assert_ok(full, &err);
        assert_string_equal(full, cases[i][1]);
        OWNED_MEMORY char *brief = reference_short(full);
        assert_string_equal(brief, cases[i][2]);
    }
}

static void what_is_no_name_is_refused(void **state)
{
    (void)state;
    static const char *const names[] = {"",   "Python",     "-flag",    "a b",      "a/../b",         "../a", "/a",
                                        "a/", "a//b",       "a:",       "a:b:c",    "a@sha256:12",    "a+b",  "a\n",
                                        ":1", "dir:/etc/x", "a:1/../b", "oci:/tmp", (HEX HEX HEX HEX)};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct error err;
        OWNED_MEMORY char *full = reference_full(names[i], &err);
        if (full)
            fail_msg("\"%s\" was read as %s", names[i], full);
        assert_int_equal(err.kind, ERROR_INVALID);
    }
}

static void patterns_match_only_what_they_name(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *name;
        bool allowed;
    } cases[] = {
        {"docker.io/library/*", "python:3.12-slim", true},
        {"docker.io/library/*", "python@sha256:" HEX, true},
        {"docker.io/library/*", "team/python", false},
        {"docker.io/library/*", "example.org/library/python", false},
        {"docker.io/*", "team/python", true},
        {"docker.io/*", "example.org/python", false},
        {"python", "python:3", true},
        {"python:3.*", "python:3.12", true},
        {"python:3.*", "python:2.7", false},
        {"python:3.*", "python:3.12@sha256:" HEX, false},
        {"python*", "pythonista/tool", false},
        {"python*", "python.example.org/tool", false},
        {"*.example.org/*", "eu.example.org/a/b", true},
        {"*.example.org/*", "example.net/x.example.org/b", false},
        {"example.org/*", "example.org:5000/a", false},
        {"*", "example.org/a", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        OWNED(strings) struct strings patterns = {0};
        strings_add(&patterns, cases[i].pattern);
        OWNED_MEMORY char *full = reference_full(cases[i].name, &err);
        assert_ok(full, &err);
        if (reference_may_be_pulled(full, &(struct policy){.name = "p", .images = patterns}, &err) != cases[i].allowed)
            fail_msg("%s against %s", cases[i].name, cases[i].pattern);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_completed_as_docker_completes_them),
        cmocka_unit_test(what_is_no_name_is_refused),
        cmocka_unit_test(patterns_match_only_what_they_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
