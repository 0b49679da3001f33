#include "jobs/policy/network_rules.h"
#include "tests/unit/support/unit.h"

static void every_spelling_of_an_address_has_its_class(void **state)
{
    (void)state;
    static const struct {
        const char *text, *class;
    } rows[] = {
        {"127.0.0.1", "loopback"},
        {"127.1", "loopback"},
        {"2130706433", "loopback"},
        {"0x7f000001", "loopback"},
        {"0177.0.0.01", "loopback"},
        {"0X7F.0.1", "loopback"},
        {"::1", "loopback"},
        {"0:0:0:0:0:0:0:1", "loopback"},
        {"::ffff:127.0.0.1", "loopback"},
        {"::FFFF:7f00:1", "loopback"},
        {"64:ff9b::7f00:1", "loopback"},
        {"2002:7f00:1::", "loopback"},
        {"::127.0.0.1", "reserved"},
        {"::ffff:0:127.0.0.1", "reserved"},
        {"0", "unspecified"},
        {"0.1.2.3", "unspecified"},
        {"::", "unspecified"},
        {"10.255.255.255", "private"},
        {"172.16.0.0", "private"},
        {"172.31.255.255", "private"},
        {"192.168.1.1", "private"},
        {"fd00:ec2::254", "private"},
        {"64:ff9b::10.0.0.1", "private"},
        {"2002:c0a8:101::1", "private"},
        {"64:ff9b:1::1", "reserved"},
        {"169.254.169.254", "link-local"},
        {"0251.0376.0251.0376", "link-local"},
        {"2852039166", "link-local"},
        {"fe80::1", "link-local"},
        {"febf::1", "link-local"},
        {"fec0::1", "reserved"},
        {"100.64.0.0", "shared"},
        {"100.127.255.255", "shared"},
        {"168.63.129.16", "cloud-internal"},
        {"192.0.0.192", "reserved"},
        {"198.19.0.1", "benchmarking"},
        {"203.0.113.9", "documentation"},
        {"2001:db8::1", "documentation"},
        {"2001:0:4136:e378::1", "reserved"},
        {"100::1", "reserved"},
        {"224.0.0.1", "multicast"},
        {"ff02::1", "multicast"},
        {"255.255.255.255", "reserved"},
        {"9.255.255.255", NULL},
        {"11.0.0.0", NULL},
        {"172.15.255.255", NULL},
        {"172.32.0.0", NULL},
        {"100.63.255.255", NULL},
        {"100.128.0.0", NULL},
        {"223.255.255.255", NULL},
        {"::ffff:11.0.0.1", NULL},
        {"64:ff9b::11.0.0.1", NULL},
        {"2002:b00:1::", NULL},
        {"2001:200::1", NULL},
        {"2a00::1", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct address address;
        if (!address_parse(rows[i].text, &address) || !same_text(address_class(&address), rows[i].class))
            fail_msg("%s should be %s", rows[i].text, rows[i].class ? rows[i].class : "public");
    }
}

static void a_range_holds_its_addresses_and_no_others(void **state)
{
    (void)state;
    static const struct {
        const char *range, *address;
        bool inside;
    } rows[] = {
        {"10.2.0.0/16", "10.2.255.255", true},
        {"10.2.0.0/16", "10.3.0.0", false},
        {"10.2.0.0/16", "::ffff:10.2.0.1", true},
        {"10.2.0.0/16", "2002:a02:1::", false},
        {"10.2.0.0/15", "10.3.0.1", true},
        {"127.0.0.2", "127.0.0.2", true},
        {"127.0.0.2", "127.0.0.3", false},
        {"fd00::/8", "fdff::1", true},
        {"fd00::/8", "fc00::1", false},
        {"0.0.0.0/0", "::1", false},
        {"::/0", "127.0.0.1", false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;
        struct address address;
        OWNED(strings) struct strings ranges = {0};
        strings_add(&ranges, rows[i].range);
        assert_ok(range_check(rows[i].range, &err), &err);
        assert_true(address_parse(rows[i].address, &address));
        if (ranges_contain(&ranges, &address) != rows[i].inside)
            fail_msg("%s and %s", rows[i].range, rows[i].address);
    }
}

static void a_doubtful_range_is_refused(void **state)
{
    (void)state;
    static const char *const rows[] = {"",           "10.2/16",     "010.0.0.0/8", "10.0.0.0/33", "10.0.0.0/",
                                       "fd00::/129", "10.2.3.4/16", "example.org", "10.0.0.0/-1"};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;
        if (range_check(rows[i], &err))
            fail_msg("took %s", rows[i]);
        assert_contains(err.message, "10.2.0.0/16");
    }
}

static void a_host_has_one_spelling_or_is_refused(void **state)
{
    (void)state;
    static const struct {
        const char *text, *spelling;
    } rows[] = {
        {"Example.ORG.", "example.org:80"},
        {"a_b.example.org:8443", "a_b.example.org:8443"},
        {"0x7f.1:81", "127.0.0.1:81"},
        {"127.0.0.1.", "127.0.0.1:80"},
        {"[::FFFF:127.0.0.1]:81", "127.0.0.1:81"},
        {"[2001:DB8:0::1]", "[2001:db8::1]:80"},
        {"::1", "[::1]:80"},
        {"cafe", "cafe:80"},
        {"", NULL},
        {".", NULL},
        {"a..b", NULL},
        {".a", NULL},
        {"a..", NULL},
        {"a b", NULL},
        {"127.0.0.1 x", NULL},
        {"a:0", NULL},
        {"a:65536", NULL},
        {"a:", NULL},
        {"a:+1", NULL},
        {"a:1:2", NULL},
        {"a@b", NULL},
        {"a/b", NULL},
        {"a%2eb", NULL},
        {"b\xc3\xbc"
         "cher.example",
         NULL},
        {"1.2.3.4.5", NULL},
        {"256.1.1.1", NULL},
        {"4294967297", NULL},
        {"a.0x1", NULL},
        {"[a.example]", NULL},
        {"[fe80::1%eth0]", NULL},
        {"*.a", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;
        struct endpoint endpoint;
        if (endpoint_parse(rows[i].text, 80, &endpoint, &err) != (rows[i].spelling != NULL))
            fail_msg("misjudged \"%s\"", rows[i].text);
        if (rows[i].spelling) {
            struct endpoint_text spelled = endpoint_text(&endpoint, 0);
            assert_string_equal(spelled.text, rows[i].spelling);
        }
    }
}

static void a_pattern_matches_only_what_it_names(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *endpoint;
        bool matches;
    } rows[] = {
        {"example.org", "example.org:80", true},
        {"Example.org", "EXAMPLE.org.:443", true},
        {"example.org", "example.org:22", false},
        {"example.org", "www.example.org:443", false},
        {"example.org", "example.org.evil.test:443", false},
        {"example.org:8443", "example.org:443", false},
        {"example.org:*", "example.org:22", true},
        {"*.example.com:8443", "a.b.example.com:8443", true},
        {"*.example.com", "example.com:443", false},
        {"*.example.com", "badexample.com:443", false},
        {"*", "anything.test:443", true},
        {"*", "anything.test:25", false},
        {"*:*", "[::1]:25", true},
        {"192.0.2.1", "0xc0000201:80", true},
        {"[2001:db8::1]:22", "[2001:db8:0::1]:22", true},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;
        struct endpoint endpoint;
        OWNED(strings) struct strings patterns = {0};
        strings_add(&patterns, rows[i].pattern);
        assert_ok(host_pattern_check(rows[i].pattern, &err), &err);
        assert_ok(endpoint_parse(rows[i].endpoint, 0, &endpoint, &err), &err);
        if (host_patterns_match(&patterns, &endpoint) != rows[i].matches)
            fail_msg("%s and %s", rows[i].pattern, rows[i].endpoint);
    }
}

static void a_malformed_pattern_is_refused(void **state)
{
    (void)state;
    static const char *const rows[] = {"",    "*example.org", "a.*.org", "*.",  "*.*",   "https://example.org",
                                       "a/b", "10.0.0.0/8",   "*.0.0.1", "a:0", "a:http"};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;
        if (host_pattern_check(rows[i], &err))
            fail_msg("took %s", rows[i]);
    }
}

static void a_pattern_cannot_reach_past_its_ceiling(void **state)
{
    (void)state;
    OWNED(strings) struct strings ceiling = {0};
    strings_add_all(&ceiling, "a.test", "*.b.test:*", "c.test:80", "c.test:443", "d.test:443");
    static const struct {
        const char *pattern;
        bool within;
    } rows[] = {
        {"a.test", true},    {"a.test:443", true},     {"a.test:22", false},   {"a.test:*", false},
        {"*.a.test", false}, {"*.b.test", true},       {"*.x.b.test:*", true}, {"x.b.test:22", true},
        {"b.test", false},   {"*.test", false},        {"c.test", true},       {"d.test", false},
        {"*", false},        {"not a pattern", false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (host_pattern_within(rows[i].pattern, &ceiling) != rows[i].within)
            fail_msg("misjudged %s", rows[i].pattern);
}

static void a_url_names_one_host_beyond_doubt(void **state)
{
    (void)state;
    static const struct {
        const char *text, *endpoint, *rest;
    } rows[] = {
        {"https://example.org", "example.org:443", ""},
        {"HTTP://Example.org:81/a?b#c", "example.org:81", "/a?b#c"},
        {"http://a.test?@b.test", "a.test:80", "?@b.test"},
        {"http://a.test#@b.test", "a.test:80", "#@b.test"},
        {"http://[::1]:81/", "[::1]:81", "/"},
        {"http://a.test@b.test/", NULL, NULL},
        {"http://a.test\\.b.test/", NULL, NULL},
        {"http:///a.test", NULL, NULL},
        {"http://::1/", NULL, NULL},
        {"file:///etc/passwd", NULL, NULL},
        {"a.test/x", NULL, NULL},
        {"http://a.test/\r\nX: y", NULL, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;
        struct url url;
        if (url_parse(rows[i].text, &url, &err) != (rows[i].endpoint != NULL))
            fail_msg("misjudged %s", rows[i].text);
        if (rows[i].endpoint) {
            struct endpoint_text spelled = endpoint_text(&url.endpoint, 0);
            assert_string_equal(spelled.text, rows[i].endpoint);
            assert_string_equal(url.rest, rows[i].rest);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_an_address_has_its_class),
        cmocka_unit_test(a_range_holds_its_addresses_and_no_others),
        cmocka_unit_test(a_doubtful_range_is_refused),
        cmocka_unit_test(a_host_has_one_spelling_or_is_refused),
        cmocka_unit_test(a_pattern_matches_only_what_it_names),
        cmocka_unit_test(a_malformed_pattern_is_refused),
        cmocka_unit_test(a_pattern_cannot_reach_past_its_ceiling),
        cmocka_unit_test(a_url_names_one_host_beyond_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
