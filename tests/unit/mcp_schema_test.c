#include "batch/mcp/json_schema.h"
#include "batch/mcp/toolbox.h"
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
        assert_true(toolbox_reserves(name));
        assert_ok(json_schema_vet(json_object_get(tool, "inputSchema"), name, &err), &err);
        assert_ok(json_schema_vet(json_object_get(tool, "outputSchema"), name, &err), &err);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_held_to_each_keyword),
        cmocka_unit_test(a_schema_that_would_not_be_enforced_is_refused),
        cmocka_unit_test(every_built_in_tool_has_code_and_sound_schemas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
