#include "batch/input/json_schema.h"
#include "batch/mcp/toolbox.h"
#include "jobs/result/picture.h"
#include "tests/unit/support/unit.h"

static void values_are_held_to_each_keyword(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        /* the schema, a value that passes, one that does not, and why */
        {"{\"type\":\"integer\"}", "3.0", "3.5", "x: must be of type integer, not number"},
        {"{\"type\":[\"number\",\"null\"]}", "null", "true", "number or null, not boolean"},
        {"{\"enum\":[1,\"a\"]}", "1.0", "\"1\"", "must be one of [1, \"a\"]"},
        {"{\"const\":[1]}", "[1]", "[2]", "must be [1]"},
        {"{\"minimum\":2}", "2", "1.9", "at least 2"},
        {"{\"exclusiveMaximum\":2}", "\"long\"", "2", "below 2"},
        {"{\"maxLength\":2}", "\"é😀\"", "\"abc\"", "length of at most 2"},
        {"{\"minItems\":1}", "[0]", "[]", "length of at least 1"},
        {"{\"items\":{\"required\":[\"a\"]}}", "[{\"a\":0},1]", "[1,{}]", "x[1].a: is required"},
        {"{\"properties\":{\"code\":{}},\"additionalProperties\":false}", "{}", "{\"cod\":0}", "did you mean \"code\""},
        {"{\"additionalProperties\":{\"type\":\"null\"}}", "{\"a\":null}", "{\"a\":0}", "x.a: must be of type null"},
        {"{\"anyOf\":[{\"const\":1},{\"const\":2}]}", "2", "3", "must match one of"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED(json) json_t *schema = json_loads(cases[i][0], 0, NULL);
        OWNED(json) json_t *good = json_loads(cases[i][1], JSON_DECODE_ANY, NULL);
        OWNED(json) json_t *bad = json_loads(cases[i][2], JSON_DECODE_ANY, NULL);
        struct error err;
        assert_ok(json_schema_vet(schema, "", &err), &err);
        assert_ok(json_schema_check(schema, good, "x", &err), &err);
        assert_false(json_schema_check(schema, bad, "x", &err));
        assert_contains(err.message, cases[i][3]);
    }
}

static void a_schema_that_would_not_be_enforced_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"$ref\":\"#\"}", "$ref: this keyword is not supported"},
        {"{\"items\":{\"pattern\":\"a\"}}", "items.pattern: this keyword is not supported"},
        {"{\"type\":\"str\"}", "type: this is not a value"},
        {"{\"required\":\"a\"}", "required: this is not a value"},
        {"{\"required\":[\"a\",\"a\"]}", "required: this is not a value"},
        {"{\"minLength\":-1}", "minLength: this is not a value"},
        {"{\"properties\":[]}", "must be an object of schemas"},
        {"{\"anyOf\":[]}", "must be an array of schemas"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED(json) json_t *schema = json_loads(cases[i][0], 0, NULL);
        struct error err;
        assert_false(json_schema_vet(schema, "", &err));
        assert_contains(err.message, cases[i][1]);
    }
}

static void every_built_in_tool_has_code_and_sound_schemas(void **state)
{
    (void)state;
    OWNED(json) json_t *installers = json_pack("{s{}}", "pip");
    const struct policy policy = {.name = "test"};
    OWNED(json)
    json_t *toolbox =
        toolbox_load(&(struct mcp_settings){.policy = &policy, .makes_tools = true, .installers = installers});
    json_t *tools = json_object_get(toolbox, "tools"), *tool;
    assert_int_equal(json_object_size(tools), 17);
    const char *name;
    json_object_foreach (tools, name, tool) {
        struct error err;
        OWNED_MEMORY char *built_in = json_compact(json_object_get(toolbox, "built_in"));
        OWNED_MEMORY char *quoted = xasprintf("\"%s\"", name);
        assert_non_null(strstr(built_in, quoted));
        assert_ok(json_schema_vet(json_object_get(tool, "inputSchema"), name, &err), &err);
        assert_ok(json_schema_vet(json_object_get(tool, "outputSchema"), name, &err), &err);
    }
}

static void a_schema_that_clients_reject_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"anyOf\":[{}]}", "\"anyOf\" at the top"},
        {"{\"enum\":[{}]}", "\"enum\" at the top"},
        {"{\"properties\":{\"a b\":{}}}", "the name \"a b\""},
        {"{\"properties\":{\"a\":{\"type\":\"array\"}}}", "s.a: clients reject an array without"},
        {"{\"properties\":{\"a\":{\"anyOf\":[{},{\"items\":{\"type\":[\"null\",\"array\"]}}]}}}", "without \"items\""},
        {"{\"properties\":{\"anyOf\":{\"anyOf\":[{\"type\":\"array\",\"items\":{}}]}}}", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED(json) json_t *schema = json_loads(cases[i][0], 0, NULL);
        struct error err;
        assert_int_equal(json_schema_suits_clients(schema, "s", &err), !cases[i][1]);
        if (cases[i][1])
            assert_contains(err.message, cases[i][1]);
    }
}

static void a_picture_may_have_8000_pixels_a_side(void **state)
{
    (void)state;
    /* Each is 8000 (0x1f40) high, and `low` is where one more makes it 8001. */
    static const struct {
        char header[32];
        size_t low;
    } cases[] = {
        {"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\x1f\x40", 23},
        {"GIF89a\1\0\x40\x1f", 8},
        {"\xff\xd8\xff\xc4\0\4\xff\xff\xff\xff\xc2\0\x11\x08\x1f\x40\0\1", 15},
        {"RIFF....WEBPVP8 ....\0\0\0\x9d\1\x2a\1\0\x40\x1f", 28},
        {"RIFF....WEBPVP8X....\0\0\0\0\0\0\0\x3f\x1f\0", 27},
        {"RIFF....WEBPVP8L..../\0\xc0\xcf\x07", 23},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char header[32];
        memcpy(header, cases[i].header, sizeof(header));
        assert_non_null(picture_type(header, sizeof(header)));
        assert_false(picture_is_oversized(header, sizeof(header)));
        header[cases[i].low]++;
        assert_true(picture_is_oversized(header, sizeof(header)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_held_to_each_keyword),
        cmocka_unit_test(a_schema_that_clients_reject_is_refused),
        cmocka_unit_test(a_picture_may_have_8000_pixels_a_side),
        cmocka_unit_test(a_schema_that_would_not_be_enforced_is_refused),
        cmocka_unit_test(every_built_in_tool_has_code_and_sound_schemas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
