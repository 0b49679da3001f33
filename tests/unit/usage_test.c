/* Where replies state their tokens, and a service's rules. */
#include "jobs/policy/service_rules.h"
#include "runtimes/gateway/services/usage.h"
#include "tests/unit/support/unit.h"

#define CHUNK "data: {\"choices\":[{\"delta\":{\"content\":\"a}\\\"b\"}}],\"usage\":null}\r\n\r\n"
#define USAGE_CHUNK "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":5,\"completion_tokens\":7}}\r\n"
#define MESSAGE_START                                                                                        \
    "event: message_start\ndata: {\"message\":{\"usage\":{\"input_tokens\":2,\"cache_read_input_tokens\":3," \
    "\"output_tokens\":1}}}\n\n"

static void read_in_pieces(struct usage *usage, const char *reply, size_t piece, struct buffer *out)
{
    for (size_t at = 0; at < strlen(reply); at += piece)
        usage_read_reply(usage, reply + at, strnlen(reply + at, piece), false, out);
    usage_read_reply(usage, "", 0, true, out);
}

static void usage_is_read_or_estimated_wherever_a_reply_is_split(void **state)
{
    (void)state;
    static const struct {
        const char *request, *reply;
        int64_t input, output, charged;
    } rows[] = {
        {"{}", "{\n \"usage\": {\"prompt_tokens\": 5, \"completion_tokens\": 7, \"x\": {\"y\": {\"z\": [1]}}}\n}", 5, 7,
         12},
        {"{}", "{\"data\":[[0.1],[0.2]],\"id\":99999999999999999999,\"x\":\"\\ud83d\",\"usage\":{\"prompt_tokens\":5}}",
         5, 0, 5},
        {"{}", CHUNK USAGE_CHUNK "\r\ndata: [DONE]\r\n\r\n", 5, 7, 12},
        {"{}", MESSAGE_START "data: {\"usage\":{\"input_tokens\":null,\"output_tokens\":7}}\n\n", 5, 7, 12},
        {"{}", "data: {\"response\":{\"usage\":{\"input_tokens\":5,\"output_tokens\":7}}}\n\n", 5, 7, 12},
        /* Hidden. The job's words, which come back as text or in a list, state nothing. */
        {"{\"max_tokens\":50}", MESSAGE_START, 5, -1, 55},
        {"{\"max_tokens\":50,\"n\":3}", CHUNK, -1, -1, 23 + 150},
        {"{\"max_tokens\":1}", CHUNK CHUNK, -1, -1, 16 + 12},
        {"{\"max_tokens\":-1}", "{\"usage\":{\"prompt_tokens\":0,\"completion_tokens\":0}}", -1, -1, 17 + 4096},
        {"{}", "{\"a\":\"{\\\"usage\\\":{\\\"input_tokens\\\":1}}\",\"b\":[{\"usage\":{\"input_tokens\":1}}]}", -1, -1,
         2 + 4096},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (size_t piece = 1; piece <= strlen(rows[i].reply); piece++) {
            OWNED(usage) struct usage usage;
            OWNED(buffer) struct buffer out = {0};
            usage_start(&usage);
            usage_read_request(&usage, rows[i].request, strlen(rows[i].request));
            read_in_pieces(&usage, rows[i].reply, piece, &out);
            assert_string_equal(buffer_text(&out), rows[i].reply);
            if (usage.input_tokens != rows[i].input || usage.output_tokens != rows[i].output ||
                usage_estimate(&usage) != rows[i].charged)
                fail_msg("row %zu: %lld and %lld, charged %lld", i, (long long)usage.input_tokens,
                         (long long)usage.output_tokens, (long long)usage_estimate(&usage));
        }
    }
}

static void a_stream_is_asked_for_its_usage_and_the_job_does_not_notice(void **state)
{
    (void)state;
    static const struct {
        const char *path, *request, *sent; /* NULL when it stays as it is */
    } rows[] = {
        {"/v1/chat/completions", "{\"stream\": true, \"t\": 0.10}\n",
         "{\"stream\": true, \"t\": 0.10,\"stream_options\":{\"include_usage\":true}}\n"},
        {"/completions", "{\"stream_options\": {\"include_usage\": false, \"x\": true}, \"stream\": true}",
         "{\"stream_options\":{\"include_usage\":true,\"x\":true}, \"stream\": true}"},
        {"/completions", "{\"a\": \"stream_options\", \"stream\": true, \"stream_options\": null}",
         "{\"a\": \"stream_options\", \"stream\": true, \"stream_options\":{\"include_usage\":true}}"},
        {"/completions", "{\"stream\": true, \"stream_options\": {\"include_usage\": true}}", NULL},
        {"/completions", "{\"stream\": false}", NULL},
        {"/completions", "{\"stream\": true", NULL},
        {"/v1/messages", "{\"stream\": true}", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        OWNED(usage) struct usage usage;
        OWNED(buffer) struct buffer body = {0};
        OWNED(buffer) struct buffer out = {0};
        usage_start(&usage);
        buffer_add(&body, rows[i].request);
        usage_read_request(&usage, body.data, body.size);
        assert_int_equal(usage_ask(&usage, rows[i].path, &body), rows[i].sent != NULL);
        assert_string_equal(body.data, rows[i].sent ? rows[i].sent : rows[i].request);
        read_in_pieces(&usage, CHUNK USAGE_CHUNK "\r\ndata: [DONE]", i + 1, &out);
        assert_string_equal(out.data, rows[i].sent ? CHUNK "\r\ndata: [DONE]" : CHUNK USAGE_CHUNK "\r\ndata: [DONE]");
        assert_int_equal(usage_estimate(&usage), 12);
    }
}

static void a_huge_reply_takes_little_memory(void **state)
{
    (void)state;
    OWNED(usage) struct usage usage;
    usage_start(&usage);
    outline_feed(&usage.reply, "{\"data\":[", 9);
    for (int i = 0; i < 100000; i++)
        outline_feed(&usage.reply, "{\"e\":[0.25]},", 13);
    const char *end = "0],\"usage\":{\"prompt_tokens\":9}}";
    outline_feed(&usage.reply, end, strlen(end));
    assert_int_equal(usage.input_tokens, 9);
    assert_true(usage.reply.text.capacity < 1000);
}

static void rates_and_patterns_are_read_as_typed(void **state)
{
    (void)state;
    struct error err;
    struct rate rate;
    assert_ok(rate_parse("100/min", &rate, &err), &err);
    assert_true(rate.calls == 100 && rate.period_ms == 60000);
    static const char *const bad_rates[] = {"5", "0/s", "5/", "/s", "5/d", "0.5/s", "5/0s", "5/2h", "1000000/s"};
    for (size_t i = 0; i < COUNT_OF(bad_rates); i++)
        assert_false(rate_check(bad_rates[i], &err));
    static const char *const bad_patterns[] = {"/models",    "get /models", "GET",
                                               "GET models", "GET /a?b",    "GET /a PUT /b"};
    for (size_t i = 0; i < COUNT_OF(bad_patterns); i++)
        assert_false(call_pattern_check(bad_patterns[i], &err));

    OWNED(json) json_t *allow = json_pack("[sss]", "POST /chat/completions", "GET  /models*", "* /files/*/content");
    for (size_t i = 0; i < json_array_size(allow); i++)
        assert_ok(call_pattern_check(json_string_value(json_array_get(allow, i)), &err), &err);
    assert_true(call_patterns_match(allow, "GET", "/models/a/b"));
    assert_true(call_patterns_match(allow, "PUT", "/files/1/content"));
    assert_false(call_patterns_match(allow, "DELETE", "/models/a"));
    assert_false(call_patterns_match(allow, "POST", "/chat/completions/1"));
    assert_false(call_patterns_match(allow, "GET", "/chat/completions"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usage_is_read_or_estimated_wherever_a_reply_is_split),
        cmocka_unit_test(a_stream_is_asked_for_its_usage_and_the_job_does_not_notice),
        cmocka_unit_test(a_huge_reply_takes_little_memory),
        cmocka_unit_test(rates_and_patterns_are_read_as_typed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
