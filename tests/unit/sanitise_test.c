#include "jobs/base/text.h"
#include "jobs/sanitise/json_scan.h"
#include "jobs/sanitise/sanitiser.h"
#include "tests/unit/support/desk.h"

#define BYTES(literal) (literal), sizeof(literal) - 1
#define SCOTLAND "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"

static const struct input_format detected = {0}, text = {.type = INPUT_TEXT}, json = {.type = INPUT_JSON},
                                 jsonl = {.type = INPUT_JSONL};

struct result {
    bool accepted;
    struct buffer out;
    struct findings findings;
    struct error err;
};

static void result_cleanup(struct result *result)
{
    buffer_cleanup(&result->out);
    findings_cleanup(&result->findings);
}

static struct result sanitise(struct input_format format, const char *data, size_t size)
{
    struct result result = {0};
    OWNED(sanitiser) struct sanitiser *sanitiser = sanitiser_new(format, sink_to_buffer, &result.out);
    result.accepted = sanitiser_write(sanitiser, data, size, &result.err) &&
                      sanitiser_finish(sanitiser, "f", &result.findings, &result.err);
    return result;
}

static void assert_cleaned(struct input_format format, const char *data, size_t size, const char *expected,
                           const char *findings)
{
    OWNED(result) struct result result = sanitise(format, data, size);
    assert_ok(result.accepted, &result.err);
    assert_string_equal(buffer_text(&result.out), expected);
    assert_int_equal(result.out.size, strlen(expected));
    assert_findings(&result.findings, findings);
}

static void assert_refused(struct input_format format, const char *data, size_t size, const char *part)
{
    OWNED(result) struct result result = sanitise(format, data, size);
    assert_false(result.accepted);
    assert_contains(result.err.message, part);
    assert_int_equal(result.err.kind, ERROR_INVALID);
}

static void honest_text_stays_as_it_is(void **state)
{
    (void)state;
    static const char *const samples[] = {
        "",
        "a\r\nb\rc\n\td\f\v no final line end",
        "fields\x01split\037by\x1eseparators\u2028\u2029\xc2\x85",
        "\U0001f468\u200d\U0001f469\u200d\U0001f467 \U0001f469\U0001f3fd\u200d\U0001f4bb", /* family; skin tone */
        "\u2764\ufe0f\u200d\U0001f525 \U0001f3f3\ufe0f\u200d\u26a7\ufe0f 1\ufe0f\u20e3 \u00a9\ufe0f", /* selectors */
        (SCOTLAND SCOTLAND),
        "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645 PDF\u200c\u0647\u0627", /* Persian */
        "\u0915\u094d\u200d\u0937 \u0d28\u0d4d\u200d ",                           /* Hindi; Malayalam at a word's end */
        "\u05e9\u05dc\u05d5\u05dd\u200f! abc\u200e",                              /* direction marks */
        "\u0e44\u0e17\u0e22\u200b\u0e44\u0e17\u0e22",                             /* Thai word break */
        "\u845b\U000e0100 e\u0301 \ufb01 1\u00a0000 co\u00adop",                  /* nothing is normalised */
    };
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        assert_cleaned(detected, samples[i], strlen(samples[i]), samples[i], "");
}

static void escapes_and_invisible_text_are_removed(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"\033[1;31mred\033[0m\033[2J\033c\033(B", "red", "f:terminal_escape"},
        {"a\033]0;title\ab\033]8;;http://x\033\\c\033Pq\033\\d", "abcd", "f:terminal_escape"},
        {"a\033]never ended\nnext", "a\nnext", "f:terminal_escape"},
        {"a\033,\"b\033\",c\033", "a,\"b\",c", "f:terminal_escape"},
        {"a\b\a\x7f\xc2\x9b"
         "b",
         "ab", "f:control_character"},
        {"a\u202eb\u202c\u2066c\u2069", "abc", "f:bidi_control"},
        {"a\U000e0068\U000e0069\U000e007fb", "ab", "f:tag_character"},
        {"\U0001f3f4\U000e0072\U000e006d\U000e0020\U000e002d\U000e0072\U000e007f", "\U0001f3f4", "f:tag_character"},
        {"pa\u200bss\u200dwo\u200crd\u2060\ufeff", "password", "f:invisible_character"},
        {"\U0001f600\ufe0f\ufe01\ufe02\U000e0150a\ufe03", "\U0001f600\ufe0fa", "f:invisible_character"},
        {"\ufeffid", "id", "f:bom"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_cleaned(detected, cases[i][0], strlen(cases[i][0]), cases[i][1], cases[i][2]);

    OWNED(result) struct result result = sanitise(text, BYTES("a\nb\n\u200b\n\u200b"));
    assert_string_equal(result.findings.items[0].detail, "2 invisible characters, the first on line 3");
}

static void other_encodings_become_utf8_or_are_refused_with_the_line(void **state)
{
    (void)state;
    struct input_format windows = {.encoding = "windows-1252"};
    assert_cleaned(detected, BYTES("\xff\xfe\xe9\0\r\0\n\0\x3d\xd8\x00\xde"), "\u00e9\r\n\U0001f600", "f:encoding");
    assert_refused(text, BYTES("\0t\0e\0x\0t\0\n"), "`encoding: UTF-16LE`");
    assert_cleaned((struct input_format){.encoding = "UTF-16BE"}, BYTES("\0t\0e\0x\0t\0\n"), "text\n", "f:encoding");
    assert_cleaned(windows, BYTES("caf\xe9 \x80"), "caf\u00e9 \u20ac", "f:encoding");
    assert_cleaned(windows, BYTES("\ufeffcaf\u00e9"), "caf\u00e9", "f:bom");
    assert_cleaned((struct input_format){.encoding = "windows-1255"}, BYTES("\xf9"), "\u05e9", "f:encoding");
    assert_refused(detected, BYTES("a\nb\ncaf\xe9 au lait\n"), "line 3 is not valid UTF-8; name the right encoding");
    assert_refused(detected, BYTES("a\ncut \xe2\x82"), "line 2 is not valid UTF-8");
    assert_refused(text, BYTES("\xed\xa0\x80 half a pair"), "line 1 is not valid UTF-8");
    assert_refused(text,
                   BYTES("\xff\xfe"
                         "a\0b"),
                   "not valid UTF-16LE");
    assert_refused(windows, BYTES("a\n\x81"), "line 2 is not valid windows-1252");
}

static void binary_data_passes_unchanged_with_a_finding(void **state)
{
    (void)state;
    static const struct {
        const char *data;
        size_t size;
    } samples[] = {{BYTES("\x89PNG\r\n\x1a\n\0\0")},
                   {BYTES("%PDF-1.4\n\033[0m")},
                   {BYTES("\1\0\2\0\3\0\4\0\5\0")},
                   {BYTES("\xff\xfe\0\0\xff\xff\xff\xff")},
                   {BYTES("\x08\x96\x01\x12\x07\xff\xc0z")}};
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        OWNED(result) struct result result = sanitise(detected, samples[i].data, samples[i].size);
        assert_int_equal(result.out.size, samples[i].size);
        assert_memory_equal(result.out.data, samples[i].data, samples[i].size);
        assert_findings(&result.findings, "f:binary");
    }
}

static void a_nul_neither_hides_text_nor_harms_binary_data(void **state)
{
    (void)state;
    assert_cleaned((struct input_format){.hint = type_from_name("a.CSV")}, BYTES("a\0\033[1mb"), "ab",
                   "f:terminal_escape f:control_character");
    OWNED_MEMORY char *late = memset(xcalloc(70001, 1), 'a', 70000);
    assert_refused(detected, late, 70001, "say `type: binary`");
}

static void json_is_cleaned_as_decoded_and_otherwise_kept_byte_for_byte(void **state)
{
    (void)state;
    static const char honest[] =
        " {\"n\" : [1.10, -0, 1E+400, 12345678901234567890123],\r\n\t\"n\": \"\\u00E9\\/\\n\\\\u001b "
        "\\ud83d\\udc68\\u200d\\ud83d\\udc69 \\u0645\\u200C\\u062e\", \"\": [{}, [], true, null]}\n";
    assert_cleaned(json, BYTES(honest), honest, "");
    assert_cleaned(json, BYTES("{\"k\\u202e\": \"\\u001b[31mred\\udb40\\udc41\"}"), "{\"k\": \"red\"}",
                   "f:terminal_escape f:bidi_control f:tag_character");
    assert_cleaned(json, BYTES("[\"\\u001b]open\", \"next\"]"), "[\"\", \"next\"]", "f:terminal_escape");
    assert_cleaned(json, BYTES("\"\\udb40\\u200b\\udc41\\ud800\\n\\ud800\""), "\"\\ufffd\\ufffd\\ufffd\\n\\ufffd\"",
                   "f:invisible_character f:lone_surrogate");
    assert_cleaned(jsonl, BYTES("1\r\n\n{\"a\":\"\u200b\"}\n2"), "1\r\n\n{\"a\":\"\"}\n2", "f:invisible_character");
}

static void keys_that_cleaning_would_make_equal_are_refused(void **state)
{
    (void)state;
    assert_refused(json, BYTES("{\"k\": 1,\n\"k\\u200b\": 2}"), "a key on line 2 has invisible characters");
    assert_refused(json, BYTES("[{\"k\u200b\": {\"x\": [1]}, \"y\": {}, \"\\u006b\": 2}]"), "collides");
    assert_refused(jsonl, BYTES("{}\n{\"k\u200b\": 1, \"\\u001b[0mk\": 2}"), "line 2");
    assert_cleaned(json, BYTES("[{\"k\": {\"k\u200b\": \"k\"}}, {\"k\u200b\": 1}]"),
                   "[{\"k\": {\"k\": \"k\"}}, {\"k\": 1}]", "f:invisible_character");
}

static void nan_stays_in_an_input_and_is_null_in_a_result(void **state)
{
    (void)state;
    static const char python[] = "{\"NaN\": \"Infinity\",\n\"y\": [NaN, -Infinity, -1, Infinity]}";
    assert_cleaned(json, BYTES(python), python, "f:non_finite_number");
    OWNED(buffer) struct buffer out = {0};
    int64_t line;
    assert_true(json_null_non_finite(BYTES(python), &out, &line));
    assert_string_equal(out.data, "{\"NaN\": \"Infinity\",\n\"y\": [null, null, -1, null]}");
    assert_int_equal(line, 2);
    assert_false(json_null_non_finite(BYTES("[NaNa]"), &out, &line));
    assert_false(json_null_non_finite(BYTES(""), &out, &line));
}

static void a_patch_passes_exactly_and_its_invisible_text_is_flagged(void **state)
{
    (void)state;
    static const char patch[] = "diff --git a/a b/a\n+\ufeff\033[1mcaf\xe9 \u202e\u202c\r\n+\u00e9";
    const struct input_format formats[] = {detected, {.hint = type_from_name("a.DIFF")}, {.type = INPUT_PATCH}};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        assert_cleaned(formats[i], BYTES(patch), patch,
                       "f:encoding f:terminal_escape f:bidi_control f:invisible_character");
    assert_cleaned(formats[1], BYTES("+\u00e9"), "+\u00e9", "");
    assert_cleaned(formats[1], BYTES(""), "", "");
}

static void a_patch_is_known_whichever_tool_wrote_it(void **state)
{
    (void)state;
    static const char *const headers[] = {
        "",
        "diff -ruN x/f y/f\n",
        "Only in x: g\ndiff -ru x/f y/f\n",
        "Index: f\n=====\n",
        "commit 0a1b2c3\nAuthor: A <a@example.org>\n\n    Subject\n\ndiff --git a/f b/f\n",
        "# HG changeset patch\ndiff -r 0a1b2c3 f\n",
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        OWNED(buffer) struct buffer patch = {0};
        buffer_printf(&patch, "%s--- x/f\r\n+++ y/f\r\n@@ -0,0 +1 @@\r\n+\033[1m\r\n", headers[i]);
        assert_cleaned(detected, patch.data, patch.size, patch.data, "f:terminal_escape");
    }
    assert_cleaned(detected, BYTES("--- log\n+++ \033[1mok\n"), "--- log\n+++ ok\n", "f:terminal_escape");
    assert_cleaned(detected, BYTES("Apply\033[1m:\n--- a\n+++ b\n@@ -1 +1 @@\n"), "Apply:\n--- a\n+++ b\n@@ -1 +1 @@\n",
                   "f:terminal_escape");
}

static void a_patch_that_is_named_as_text_is_neither_changed_nor_passed_uncleaned(void **state)
{
    (void)state;
    static const char patch[] = "diff --git a/a b/a\n+\033[1mbold\n";
    const struct input_format named = {.hint = type_from_name("fix.txt")};
    assert_refused(named, BYTES(patch), "say `type: patch`");
    assert_cleaned(named, BYTES("diff --git a/a b/a\n+plain\n"), "diff --git a/a b/a\n+plain\n", "");
    assert_cleaned(text, BYTES(patch), "diff --git a/a b/a\n+bold\n", "f:terminal_escape");
}

static void text_that_a_stray_nul_makes_binary_gets_a_warning(void **state)
{
    (void)state;
    OWNED(result)
    struct result result = sanitise(detected, BYTES("a line that is long enough,\0 and \u200b hidden text\n"));
    assert_findings(&result.findings, "f:binary f:binary");
    assert_string_equal(result.findings.items[1].action, "warned");
}

static void json_must_parse(void **state)
{
    (void)state;
    static const char *const bad[] = {"",
                                      " ",
                                      "[1,]",
                                      "{\"a\":1,}",
                                      "{a:1}",
                                      "[1 2]",
                                      "01",
                                      "1.",
                                      "-",
                                      "1e",
                                      ".5",
                                      "NaN",
                                      "tru",
                                      "truer",
                                      "\"a",
                                      "\"\\x\"",
                                      "\"\\u12\"]  ",
                                      "\"a\nb\"",
                                      "[}",
                                      "{\"a\"}",
                                      "1 2",
                                      "[1]]",
                                      "\"\xc0\x80\"",
                                      "\"\xe2\x82\"",
                                      "\"\\ud800\\u\""};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (json_is_valid(bad[i], strlen(bad[i])))
            fail_msg("accepted: %s", bad[i]);
    assert_refused(json, BYTES("{\n  \"\u00e9\": nope\n}"), "not valid JSON at line 2, column 8");
    assert_refused(json, BYTES("{}\n{}"), "`type: jsonl`");
    assert_refused(jsonl, BYTES("{}\n{\n}"), "not valid JSON Lines at line 2");
    OWNED_MEMORY char *deep = memset(xcalloc(5000, 1), '[', 5000);
    assert_refused(json, deep, 5000, "1000 levels");
}

static void what_parses_is_what_jansson_loads(void **state)
{
    (void)state;
    static const char *const pieces[] = {"[",     "]",      "{",    "}",       ",",   ":",      " ",    "\"",
                                         "\"k\"", "\"k\":", "\\",   "\\u00e9", "0",   "1",      "-",    "+",
                                         ".",     "e",      "true", "null",    "NaN", "\u00e9", "\xc3", "\n"};
    uint64_t seed = 5;
    for (int round = 0; round < 100000; round++) {
        OWNED(buffer) struct buffer input = {0};
        for (uint32_t left = 1 + seeded_below(&seed, 6); left; left--)
            buffer_add(&input, pieces[seeded_below(&seed, COUNT_OF(pieces))]);
        json_error_t problem;
        OWNED(json) json_t *value = json_loads(input.data, JSON_DECODE_ANY, &problem);
        bool overflows = !value && json_error_code(&problem) == json_error_numeric_overflow;
        if (!overflows && json_is_valid(input.data, input.size) != (value != NULL))
            fail_msg("jansson disagrees about: %s", input.data);
    }
}

static void random_text(uint64_t *seed, struct buffer *out)
{
    static const char *const pieces[] = {
        "a",          "1",      "m",          " ",          "\n",         "\"",         "\\",
        "[",          "]",      ";",          "\033",       "\a",         "\033[",      "\u00e9",
        "\u0645",     "\u0e44", "\u845b",     "\u200b",     "\u200c",     "\u200d",     "\u202e\u202c",
        "\ufe0f",     "\ufeff", "\U000e0100", "\U0001f469", "\U0001f3f4", "\U000e0067", "\U000e0067\U000e0062",
        "\U000e007f", SCOTLAND};
    for (uint32_t left = seeded_below(seed, 16); left; left--)
        buffer_add(out, pieces[seeded_below(seed, COUNT_OF(pieces))]);
}

static void sanitising_twice_equals_sanitising_once(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 30000; round++) {
        OWNED(buffer) struct buffer input = {0};
        random_text(&seed, &input);
        OWNED(result) struct result once = sanitise(detected, buffer_text(&input), input.size);
        assert_true(once.accepted && text_is_valid(once.out.data, once.out.size));
        assert_int_equal(once.findings.count == 0, same_text(buffer_text(&once.out), buffer_text(&input)));
        assert_cleaned(detected, buffer_text(&once.out), once.out.size, buffer_text(&once.out), "");
    }
}

static void a_json_string_is_cleaned_like_its_text_however_it_is_spelled(void **state)
{
    (void)state;
    uint64_t seed = 3;
    for (int round = 0; round < 10000; round++) {
        OWNED(buffer) struct buffer input = {0};
        random_text(&seed, &input);
        OWNED(json) json_t *string = json_string(buffer_text(&input));
        OWNED_MEMORY char *spelled = json_dumps(string, JSON_ENCODE_ANY | (round % 2 ? JSON_ENSURE_ASCII : 0));
        OWNED(result) struct result as_text = sanitise(text, buffer_text(&input), input.size);
        OWNED(result) struct result as_json = sanitise(json, spelled, strlen(spelled));
        OWNED(json) json_t *decoded = json_loads(buffer_text(&as_json.out), JSON_DECODE_ANY, NULL);
        assert_non_null(decoded);
        assert_string_equal(json_string_value(decoded), buffer_text(&as_text.out));
    }
}

static void chunk_boundaries_change_nothing(void **state)
{
    (void)state;
    uint64_t seed = 4;
    OWNED(buffer) struct buffer lines = {0};
    while (lines.size < 200000) {
        OWNED(buffer) struct buffer line = {0};
        random_text(&seed, &line);
        OWNED(json) json_t *string = json_string(buffer_text(&line));
        OWNED_MEMORY char *spelled = json_dumps(string, JSON_ENCODE_ANY | (line.size % 2 ? JSON_ENSURE_ASCII : 0));
        buffer_printf(&lines, "[-1.5e3, %s, false]\n", spelled);
    }
    for (int is_json = 0; is_json <= 1; is_json++) {
        OWNED(result) struct result whole = sanitise(is_json ? jsonl : text, lines.data, lines.size);
        OWNED(result) struct result split = {0};
        OWNED(sanitiser)
        struct sanitiser *sanitiser = sanitiser_new(is_json ? jsonl : text, sink_to_buffer, &split.out);
        for (size_t at = 0; at < lines.size; at++)
            assert_ok(sanitiser_write(sanitiser, lines.data + at, 1, &split.err), &split.err);
        assert_ok(sanitiser_finish(sanitiser, "f", &split.findings, &split.err), &split.err);
        assert_true(whole.out.size < lines.size && same_text(whole.out.data, split.out.data));
    }
}

static void a_file_that_names_its_encoding_still_parses_to_the_same_text(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"<?xml version='1.0' encoding='ISO-8859-1'?><a>\xe9</a>",
         "<?xml version='1.0' encoding='UTF-8'?><a>\u00e9</a>"},
        {"<?xml encoding = \"koi8-r\"?><META charset=koi8-r>\xc1",
         "<?xml encoding = \"UTF-8\"?><META charset=UTF-8>\u0430"},
        {"\n<html><meta name=a><meta content=\"text/html; charset=windows-1252\">\x80",
         "\n<html><meta name=a><meta content=\"text/html; charset=UTF-8\">\u20ac"},
        {"#!/bin/python\n# -*- coding: latin-1 -*-\n'\xe9'", "#!/bin/python\n# -*- coding: UTF-8 -*-\n'\u00e9'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_cleaned(detected, cases[i][0], strlen(cases[i][0]), cases[i][1], "f:encoding");
    OWNED(buffer) struct buffer wide = {0};
    buffer_add(&wide, "\xff\xfe");
    for (const char *at = "<?xml encoding=\"UTF-16\"?><a>\xe9</a>"; *at; at++)
        buffer_append(&wide, (const char[]){*at, 0}, 2);
    assert_cleaned(detected, wide.data, wide.size, "<?xml encoding=\"UTF-8\"?><a>\u00e9</a>", "f:encoding");
    assert_cleaned(detected, BYTES("<?xml encoding='UTF-16'?><a/>"), "<?xml encoding='UTF-16'?><a/>", "");
    assert_refused(detected, BYTES("see <meta charset=latin1> \xe9"), "not valid UTF-8");
}

static void latin1_means_windows_1252(void **state)
{
    (void)state;
    static const char *const names[] = {"latin1", "Latin-1", "ISO-8859-1"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_cleaned((struct input_format){.encoding = names[i]}, BYTES("\x93\x80\xe9\x94"),
                       "\u201c\u20ac\u00e9\u201d", "f:encoding");
    assert_cleaned((struct input_format){.encoding = "latin2"}, BYTES("a\x9a"), "a", "f:encoding f:control_character");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(honest_text_stays_as_it_is),
        cmocka_unit_test(escapes_and_invisible_text_are_removed),
        cmocka_unit_test(other_encodings_become_utf8_or_are_refused_with_the_line),
        cmocka_unit_test(binary_data_passes_unchanged_with_a_finding),
        cmocka_unit_test(a_nul_neither_hides_text_nor_harms_binary_data),
        cmocka_unit_test(json_is_cleaned_as_decoded_and_otherwise_kept_byte_for_byte),
        cmocka_unit_test(a_file_that_names_its_encoding_still_parses_to_the_same_text),
        cmocka_unit_test(latin1_means_windows_1252),
        cmocka_unit_test(json_must_parse),
        cmocka_unit_test(what_parses_is_what_jansson_loads),
        cmocka_unit_test(keys_that_cleaning_would_make_equal_are_refused),
        cmocka_unit_test(nan_stays_in_an_input_and_is_null_in_a_result),
        cmocka_unit_test(a_patch_passes_exactly_and_its_invisible_text_is_flagged),
        cmocka_unit_test(a_patch_is_known_whichever_tool_wrote_it),
        cmocka_unit_test(a_patch_that_is_named_as_text_is_neither_changed_nor_passed_uncleaned),
        cmocka_unit_test(text_that_a_stray_nul_makes_binary_gets_a_warning),
        cmocka_unit_test(sanitising_twice_equals_sanitising_once),
        cmocka_unit_test(a_json_string_is_cleaned_like_its_text_however_it_is_spelled),
        cmocka_unit_test(chunk_boundaries_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
