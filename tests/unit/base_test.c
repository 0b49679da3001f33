#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/files.h"
#include "jobs/base/text.h"
#include "jobs/base/units.h"

struct reading {
    const char *text;
    int64_t value; /* -1: refused */
};

static void check_readings(bool (*parse)(const char *, int64_t *, struct error *), const struct reading *cases,
                           size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct error err;
        int64_t value = -1;
        if (parse(cases[i].text, &value, &err) != (cases[i].value >= 0) || value != cases[i].value)
            fail_msg("\"%s\" gave %lld", cases[i].text, (long long)value);
    }
}

static void sizes_are_read_as_people_write_them(void **state)
{
    (void)state;
    const struct reading cases[] = {
        {"512m", 512 * MIB},
        {"512M", 512 * MIB},
        {"512MB", 512 * MIB},
        {"512MiB", 512 * MIB},
        {"512Mi", 512 * MIB},
        {"512 MB", 512 * MIB},
        {"1.5G", 1536 * MIB},
        {"4096", 4096},
        {"", -1},
        {"M", -1},
        {"-1", -1},
        {"1e3", -1},
        {"1,5G", -1},
        {"99999999999T", -1},
    };
    check_readings(size_parse, cases, COUNT_OF(cases));
    assert_string_equal(size_text(1536 * MIB).text, "1.5G");
    assert_string_equal(size_text(MIB + 1).text, "1.1M");
}

static void durations_are_read_as_people_write_them(void **state)
{
    (void)state;
    const struct reading cases[] = {
        {"90", 90000},          {"90s", 90000}, {"1m30s", 90000}, {"500ms", 500}, {"1.5h", 90 * MINUTE_MS},
        {"2 days", 2 * DAY_MS}, {"", -1},       {"1m30", -1},     {"soon", -1},   {"-5s", -1},
        {"999999999999w", -1},
    };
    check_readings(duration_parse, cases, COUNT_OF(cases));
    assert_string_equal(duration_text(HOUR_MS + 1500).text, "1h1.5s");
}

static void times_are_read_in_both_formats_and_with_offsets(void **state)
{
    (void)state;
    static const char *const same[] = {"2026-12-25 04:19:36.120", "2026-12-25T04:19:36.12Z",
                                       "2026-12-25T05:19:36.120+01:00"};
    int64_t ms;
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        assert_true(time_parse(same[i], &ms));
        assert_string_equal(time_iso(ms).text, "2026-12-25T04:19:36.120Z");
    }
    assert_false(time_parse("2026-02-30", &ms));
}

static void inert_text_spells_out_what_drives_a_terminal(void **state)
{
    (void)state;
    static const char hostile[] = "a\033]0;x\a\r\n\xc2\x9b\xe2\x81\xa9\xff é";
    OWNED(buffer) struct buffer out = {0};
    text_append_inert(&out, hostile, strlen(hostile), true);
    assert_string_equal(out.data, "a\\x1b]0;x\\x07\\r\n\\u009b\\u2069\\xff é");
}

static void a_tree_deeper_than_any_path_is_removed_without_following_links(void **state)
{
    struct error err;
    scratch_write(*state, "outside/precious", "x", 1);
    scratch_write(*state, "tree/file", "x", 1);
    OWNED_MEMORY char *tree = path_join(*state, "tree");
    OWNED_MEMORY char *precious = path_join(*state, "outside/precious");
    OWNED_FD int fd = open(tree, O_RDONLY | O_CLOEXEC);
    assert_int_equal(symlinkat("../outside", fd, "link"), 0);
    for (int depth = 0; depth < 1500; depth++) {
        OWNED_FD int parent = fd;
        assert_int_equal(mkdirat(parent, "deep", 0700), 0);
        fd = openat(parent, "deep", O_RDONLY | O_CLOEXEC);
    }
    assert_ok(remove_tree(tree, &err), &err);
    assert_false(file_exists(tree));
    assert_true(file_exists(precious));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_write_them),
        cmocka_unit_test(durations_are_read_as_people_write_them),
        cmocka_unit_test(times_are_read_in_both_formats_and_with_offsets),
        cmocka_unit_test(inert_text_spells_out_what_drives_a_terminal),
        cmocka_unit_test(a_tree_deeper_than_any_path_is_removed_without_following_links),
    };
    return cmocka_run_group_tests(tests, scratch_setup, scratch_teardown);
}
