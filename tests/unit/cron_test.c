#include "tests/unit/support/unit.h"

#include "jobs/base/files.h"
#include "jobs/schedule/cron.h"
#include "jobs/schedule/timezone.h"

static int64_t at(const char *text)
{
    int64_t epoch_ms = 0;
    assert_true(time_parse(text, &epoch_ms));
    return epoch_ms;
}

/* `expected` lists the next firings in UTC, to the minute, with a space between them. */
static void assert_firings(const char *expression, const char *zone, const char *after, const char *expected)
{
    struct error err;
    OWNED(cron) struct cron *cron = cron_parse(expression, zone, &err);
    assert_ok(cron, &err);
    OWNED(buffer) struct buffer seen = {0};
    for (int64_t at_ms = at(after); seen.size < strlen(expected);) {
        at_ms = cron_next_ms(cron, at_ms);
        buffer_printf(&seen, "%s%.16s", seen.size ? " " : "", time_iso(at_ms).text);
    }
    assert_string_equal(seen.data, expected);
}

static void lists_ranges_steps_and_names_read_as_in_a_crontab(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        /* From Friday, 1 January 2027, 00:00. */
        {"* * * * *", "2027-01-01T00:01 2027-01-01T00:02"},
        {"*/25 * * * *", "2027-01-01T00:25 2027-01-01T00:50 2027-01-01T01:00"},
        {"*/90 * * * *", "2027-01-01T01:00 2027-01-01T02:00"},
        {" 05,10-30/20\t09 * * * ", "2027-01-01T09:05 2027-01-01T09:10 2027-01-01T09:30 2027-01-02T09:05"},
        {"0 9 * * MON-fri", "2027-01-01T09:00 2027-01-04T09:00"},
        {"0 9 * * sat-sun", "2027-01-02T09:00 2027-01-03T09:00 2027-01-09T09:00"},
        {"0 0 * * 7", "2027-01-03T00:00 2027-01-10T00:00"},
        {"0 0 * * 0", "2027-01-03T00:00 2027-01-10T00:00"},
        {"0 0 1 mar,September *", "2027-03-01T00:00 2027-09-01T00:00"},
        {"0 0 31 * *", "2027-01-31T00:00 2027-03-31T00:00"},
        {"0 0 29 2 *", "2028-02-29T00:00 2032-02-29T00:00"},
        {"@hourly", "2027-01-01T01:00"},
        {"@daily", "2027-01-02T00:00"},
        {"@midnight", "2027-01-02T00:00"},
        {"@weekly", "2027-01-03T00:00"},
        {"@monthly", "2027-02-01T00:00"},
        {"@yearly", "2028-01-01T00:00"},
        {"@annually", "2028-01-01T00:00"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_firings(cases[i][0], NULL, "2027-01-01", cases[i][1]);
}

static void either_kind_of_day_is_enough_unless_one_starts_with_a_star(void **state)
{
    (void)state;
    assert_firings("0 0 13 * fri", NULL, "2027-01-01", "2027-01-08T00:00 2027-01-13T00:00 2027-01-15T00:00");
    assert_firings("0 0 */2 * fri", NULL, "2027-01-01", "2027-01-15T00:00 2027-01-29T00:00");
    assert_firings("0 0 1-31 * fri", NULL, "2027-01-01", "2027-01-02T00:00");
    assert_firings("0 0 30 2 mon", NULL, "2027-01-01", "2027-02-01T00:00");
    assert_firings("0 0 29 2 */7", NULL, "2088-03-01", "2128-02-29T00:00");
}

static void days_can_count_from_the_months_end_or_by_weekday(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        /* 1 January 2027 is a Friday, 31 January and 28 February are Sundays, and 1 and 15 May are Saturdays. */
        {"0 4 L * *", "2027-01-31T04:00 2027-02-28T04:00 2027-03-31T04:00 2027-04-30T04:00"},
        {"0 4 l 2 ?", "2027-02-28T04:00 2028-02-29T04:00"},
        {"0 4 15,L-2 * *", "2027-01-15T04:00 2027-01-29T04:00 2027-02-15T04:00 2027-02-26T04:00"},
        {"0 4 LW * *", "2027-01-29T04:00 2027-02-26T04:00 2027-03-31T04:00"},
        {"0 4 1W,15W 5,8 *", "2027-05-03T04:00 2027-05-14T04:00 2027-08-02T04:00 2027-08-16T04:00"},
        {"0 4 31W * *", "2027-01-29T04:00 2027-03-31T04:00 2027-05-31T04:00"},
        {"0 4 * * 2#1", "2027-01-05T04:00 2027-02-02T04:00 2027-03-02T04:00"},
        {"0 4 ? * fri#5", "2027-01-29T04:00 2027-04-30T04:00"},
        {"0 4 * * 7#2,mon#1", "2027-01-04T04:00 2027-01-10T04:00 2027-02-01T04:00"},
        {"0 4 * * 5L", "2027-01-29T04:00 2027-02-26T04:00 2027-03-26T04:00"},
        {"0 4 * * friL", "2027-01-29T04:00 2027-02-26T04:00"},
        {"0 4 * * L5", "2027-01-29T04:00 2027-02-26T04:00"},
        {"0 4 * * 5#L", "2027-01-29T04:00 2027-02-26T04:00"},
        {"0 4 L * 2#1", "2027-01-05T04:00 2027-01-31T04:00"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_firings(cases[i][0], NULL, "2027-01-01", cases[i][1]);
    assert_firings("0 0 L 2 *", NULL, "2100-01-01", "2100-02-28T00:00");
    assert_firings("0 0 L * *", "Europe/Amsterdam", "2027-01-01", "2027-01-30T23:00");
}

static void a_time_that_does_not_exist_runs_once_right_after_the_gap(void **state)
{
    (void)state;
    assert_firings("30 2 * * *", "Europe/Amsterdam", "2027-03-27",
                   "2027-03-27T01:30 2027-03-28T01:00 2027-03-29T00:30");
    assert_firings("0,30 2,3 * * *", "Europe/Amsterdam", "2027-03-28",
                   "2027-03-28T01:00 2027-03-28T01:30 2027-03-29T00:00");
    assert_firings("@daily", "America/Santiago", "2027-09-04T12:00", "2027-09-05T04:00 2027-09-06T03:00");
    assert_firings("15 2 * * *", "Australia/Lord_Howe", "2027-10-02", "2027-10-02T15:30 2027-10-03T15:15");
}

static void a_fixed_time_runs_once_in_a_repeated_hour(void **state)
{
    (void)state;
    assert_firings("30 2 * * *", "Europe/Amsterdam", "2027-10-30T12:00", "2027-10-31T00:30 2027-11-01T01:30");
    assert_firings("30 2 * * *", "Europe/Amsterdam", "2027-10-31T01:10", "2027-11-01T01:30");
}

static void wildcards_keep_their_rhythm_when_the_clocks_change(void **state)
{
    (void)state;
    assert_firings("30 * * * *", "Europe/Amsterdam", "2027-03-28", "2027-03-28T00:30 2027-03-28T01:30");
    assert_firings("*/30 * * * *", "Europe/Amsterdam", "2027-10-31",
                   "2027-10-31T00:30 2027-10-31T01:00 2027-10-31T01:30 2027-10-31T02:00");
}

static void years_past_a_zones_table_follow_its_rule(void **state)
{
    (void)state;
    assert_firings("30 2 * * *", "America/New_York", "2100-03-13",
                   "2100-03-13T07:30 2100-03-14T07:00 2100-03-15T06:30");
    assert_firings("0 9 * * *", "Asia/Kathmandu", "2100-01-01", "2100-01-01T03:15");
}

static void the_latest_firing_is_found_after_any_downtime(void **state)
{
    (void)state;
    struct error err;
    OWNED(cron) struct cron *cron = cron_parse("*/5 * * * *", "Europe/Amsterdam", &err);
    assert_ok(cron, &err);
    int64_t first_ms = at("2027-01-01");
    assert_int_equal(cron_latest_ms(cron, first_ms, first_ms), first_ms);
    assert_int_equal(cron_latest_ms(cron, first_ms, at("2027-01-01T00:04:59.999")), first_ms);
    assert_int_equal(cron_latest_ms(cron, first_ms, at("2027-01-01T00:05")), at("2027-01-01T00:05"));
    assert_int_equal(cron_latest_ms(cron, first_ms, at("2037-06-01T10:59:30")), at("2037-06-01T10:55"));
}

static void a_bad_expression_is_refused_with_its_cause(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"", NULL, "five fields"},
        {"0 0 * * * *", NULL, "not 6"},
        {"60 * * * *", NULL, "the minute must be 0 to 59, not \"60\""},
        {"0 24 * * *", NULL, "the hour must be"},
        {"0 0 0 * *", NULL, "the day of the month must be"},
        {"0 0 L-31 * *", NULL, "L-1 to L-30"},
        {"0 0 L/2 * *", NULL, "write L for"},
        {"0 0 1-5W * *", NULL, "W follows one day"},
        {"0 0 W * *", NULL, "W follows one day"},
        {"0 0 * * L", NULL, "as in tue#1 or friL"},
        {"0 0 * * 1-5#2", NULL, "go with one day"},
        {"0 0 * * 2#6", NULL, "must be 1 to 5"},
        {"0 0 * * 2#", NULL, "must be 1 to 5"},
        {"0 L * * *", NULL, "the hour must be"},
        {"0 0 L-30 2 *", NULL, "never fires"},
        {"0 0 * * 8", NULL, "a name such as mon"},
        {"0 0 * * mo", NULL, "not \"mo\""},
        {"1,,2 * * * *", NULL, "not \"\""},
        {"99999999999999999999 * * * *", NULL, "the minute must be"},
        {"*/0 * * * *", NULL, "a step must be"},
        {"5/15 * * * *", NULL, "write 5-59/15"},
        {"0 22-2 * * *", NULL, "write 22-23,0-2"},
        {"@reboot", NULL, "use @hourly"},
        {"0 0 30 2 *", NULL, "never fires"},
        {"0 0 31 4,6 *", "Europe/Amsterdam", "never fires"},
        {"* 2 8-14 3 */7", "America/New_York", "never fires"},
        {"@daily", "Europe/Amsterdm", "unknown time zone \"Europe/Amsterdm\""},
        {"@daily", "Europe", "unknown time zone"},
        {"@daily", "zone.tab", "unknown time zone"},
        {"@daily", "../zoneinfo/UTC", "unknown time zone"},
        {"@daily", "", "unknown time zone"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err = {0};
        assert_null(cron_parse(cases[i][0], cases[i][1], &err));
        assert_int_equal(err.kind, ERROR_INVALID);
        assert_contains(err.message, cases[i][2]);
    }
}

static void a_truncated_zone_file_is_refused(void **state)
{
    (void)state;
    struct error err;
    OWNED(buffer) struct buffer file = {0};
    assert_ok(file_read("/usr/share/zoneinfo/Europe/Amsterdam", 1 << 20, &file, &err), &err);
    for (size_t size = 0; size < file.size; size++)
        assert_null(zone_parse(file.data, size));
    OWNED(zone) struct zone *zone = zone_parse(file.data, file.size);
    assert_non_null(zone);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_ranges_steps_and_names_read_as_in_a_crontab),
        cmocka_unit_test(either_kind_of_day_is_enough_unless_one_starts_with_a_star),
        cmocka_unit_test(days_can_count_from_the_months_end_or_by_weekday),
        cmocka_unit_test(a_time_that_does_not_exist_runs_once_right_after_the_gap),
        cmocka_unit_test(a_fixed_time_runs_once_in_a_repeated_hour),
        cmocka_unit_test(wildcards_keep_their_rhythm_when_the_clocks_change),
        cmocka_unit_test(years_past_a_zones_table_follow_its_rule),
        cmocka_unit_test(the_latest_firing_is_found_after_any_downtime),
        cmocka_unit_test(a_bad_expression_is_refused_with_its_cause),
        cmocka_unit_test(a_truncated_zone_file_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
