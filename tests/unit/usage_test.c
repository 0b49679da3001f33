/* Where replies state their tokens, and a service's rules. */
#include "jobs/policy/service_rules.h"
#include "runtimes/gateway/services/asked_model.h"
#include "runtimes/gateway/services/usage.h"
#include "tests/unit/support/unit.h"

#define CHUNK "data: {\"choices\":[{\"delta\":{\"content\":\"a}\\\"b\"}}],\"usage\":null}\r\n\r\n"
#define USAGE_CHUNK "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":5,\"completion_tokens\":7}}\r\n"
#define MESSAGE_START                                                                                        \
    "event: message_start\ndata: {\"message\":{\"usage\":{\"input_tokens\":2,\"cache_read_input_tokens\":3," \
    "\"output_tokens\":1}}}\n\n"

static int64_t estimate(const struct usage *usage)
{
    return usage_estimate(usage).input + usage_estimate(usage).output;
}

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
            usage_start(&usage, "POST", "/", NULL);
            usage_read_request(&usage, rows[i].request, strlen(rows[i].request));
            read_in_pieces(&usage, rows[i].reply, piece, &out);
            assert_string_equal(buffer_text(&out), rows[i].reply);
            if (usage.input_tokens != rows[i].input || usage.output_tokens != rows[i].output ||
                estimate(&usage) != rows[i].charged)
                fail_msg("row %zu: %lld and %lld, charged %lld", i, (long long)usage.input_tokens,
                         (long long)usage.output_tokens, (long long)estimate(&usage));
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
        OWNED(buffer) struct buffer sent = {0};
        OWNED(buffer) struct buffer out = {0};
        usage_start(&usage, "POST", "/", NULL);
        buffer_add(&body, rows[i].request);
        usage_read_request(&usage, body.data, body.size);
        assert_int_equal(usage_ask(&usage, rows[i].path, &body, &sent), rows[i].sent != NULL);
        assert_string_equal(buffer_text(&sent), rows[i].sent ? rows[i].sent : "");
        read_in_pieces(&usage, CHUNK USAGE_CHUNK "\r\ndata: [DONE]", i + 1, &out);
        assert_string_equal(out.data, rows[i].sent ? CHUNK "\r\ndata: [DONE]" : CHUNK USAGE_CHUNK "\r\ndata: [DONE]");
        assert_int_equal(estimate(&usage), 12);
    }
}

/* JSON is written with ' for ". The caller frees the result. */
static char *requoted(const char *text)
{
    char *json = xstrdup(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return json;
}

static void each_makers_format_is_read(void **state)
{
    (void)state;
    static const struct {
        const char *method, *path, *reply;
        int64_t input, output, cached_input, cache_write;
    } rows[] = {
        {"POST", "/v1/chat/completions", "{'usage':{'prompt_tokens':20,'completion_tokens':10,'total_tokens':5030}}",
         20, 5010, 0, 0},
        {"POST", "/v1/chat/completions",
         "{'usage':{'prompt_tokens':20,'completion_tokens':10,'total_tokens':30,'prompt_tokens_details':{'cached_"
         "tokens':8,'cache_write_tokens':2},'completion_tokens_details':{'reasoning_tokens':6}}}",
         20, 10, 8, 2},
        {"POST", "/v1/embeddings", "{'data':[{'embedding':[1]}],'usage':{'total_tokens':9}}", 9, 0, 0, 0},
        {"POST", "/v1/responses",
         "data: "
         "{'response':{'usage':{'input_tokens':11,'output_tokens':21,'total_tokens':32,'input_tokens_details':{'cached_"
         "tokens':4}}}}\n\n",
         11, 21, 4, 0},
        {"POST", "/v1/messages",
         "{'usage':{'input_tokens':23000,'output_tokens':1000,'iterations':[{'type':'compaction','input_tokens':180000,"
         "'output_tokens':3500,'cache_creation':{'a':0}},{'type':'message','input_tokens':20000,'cache_read_input_"
         "tokens':2000,'cache_creation_input_tokens':1000,'output_tokens':1000}]}}",
         203000, 4500, 2000, 1000},
        {"POST", "/v1/messages",
         "data: {'message':{'usage':{'input_tokens':5,'iterations':null}}}\n\ndata: "
         "{'usage':{'output_tokens':2,'iterations':[{'input_tokens':50,'output_tokens':9},{'input_tokens':5,'output_"
         "tokens':2}]}}\n\n",
         55, 11, 0, 0},
        {"POST", "/v1beta/models/g:generateContent",
         "{'usageMetadata':{'promptTokenCount':250000,'cachedContentTokenCount':9,'candidatesTokenCount':10,'"
         "thoughtsTokenCount':8000,'totalTokenCount':258010}}",
         250000, 8010, 9, 0},
        {"POST", "/v1beta/models/g:streamGenerateContent",
         "[{'usageMetadata':{'promptTokenCount':4,'totalTokenCount':4}},\n{'usageMetadata':{'promptTokenCount':4,'"
         "toolUsePromptTokenCount':2,'candidatesTokenCount':3,'totalTokenCount':9}}]",
         6, 3, 0, 0},
        {"POST", "/v1beta/interactions",
         "data: "
         "{'interaction':{'usage':{'total_input_tokens':4,'total_output_tokens':3,'total_thought_tokens':5,'total_"
         "tokens':12}}}\n\n",
         4, 8, 0, 0},
        {"POST", "/api/chat", "{'done':false}\n{'done':true,'prompt_eval_count':4,'eval_count':3}\n", 4, 3, 0, 0},
        {"POST", "/api/embed", "{'embeddings':[[1]],'prompt_eval_count':4}", 4, 0, 0, 0},
        {"POST", "/model/m/converse",
         "{'usage':{'inputTokens':4,'outputTokens':3,'cacheReadInputTokens':20,'cacheWriteInputTokens':10,'totalTokens'"
         ":37}}",
         34, 3, 20, 10},
        {"POST", "/v2/chat",
         "data: "
         "{'delta':{'usage':{'billed_units':{'input_tokens':4,'output_tokens':3},'tokens':{'input_tokens':70,'output_"
         "tokens':3}}}}\n\n",
         70, 3, 0, 0},
        {"POST", "/v2/embed", "{'meta':{'billed_units':{'input_tokens':4}}}", 4, 0, 0, 0},
        /* Groq's stream, and Llama on Bedrock. */
        {"POST", "/chat/completions", "data: {'x_groq':{'usage':{'prompt_tokens':18,'completion_tokens':556}}}\n\n", 18,
         556, 0, 0},
        {"POST", "/model/m/invoke", "{'prompt_token_count':9000,'generation_token_count':40}", 9000, 40, 0, 0},
        /* The policy's own format. */
        {"POST", "/generate", "{'stats':{'in':4,'out':3,'thought':2}}", 4, 5, 0, 0},
        /* Free, and paths that only look it. */
        {"POST", "/v1/messages/count_tokens", "{'input_tokens':9}", -1, -1, 0, 0},
        {"POST", "/v1beta/models/g:countTokens", "{'totalTokens':9}", -1, -1, 0, 0},
        {"GET", "/v1/responses/r_1", "{'usage':{'input_tokens':11,'output_tokens':21}}", -1, -1, 0, 0},
        {"POST", "/v1/messages;/messages/count_tokens", "{'usage':{'input_tokens':11,'output_tokens':21}}", 11, 21, 0,
         0},
    };
    OWNED(json) json_t *own = json_pack("{s[s] s[ss]}", "input", "stats.in", "output", "stats.out", "stats.thought");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        OWNED_MEMORY char *reply = requoted(rows[i].reply);
        OWNED(usage) struct usage usage;
        OWNED(buffer) struct buffer out = {0};
        usage_start(&usage, rows[i].method, rows[i].path, own);
        usage_read_request(&usage, "{}", 2);
        read_in_pieces(&usage, reply, 7, &out);
        if (usage.input_tokens != rows[i].input || usage.output_tokens != rows[i].output)
            fail_msg("row %zu: %lld and %lld", i, (long long)usage.input_tokens, (long long)usage.output_tokens);
        assert_int_equal(usage.stated[TOKENS_CACHED_INPUT], rows[i].cached_input);
        assert_int_equal(usage.stated[TOKENS_CACHE_WRITE], rows[i].cache_write);
        assert_int_equal(estimate(&usage), max64(rows[i].input + rows[i].output, 0));
    }
}

static void a_reply_about_a_run_or_a_batch_names_it(void **state)
{
    (void)state;
    static const struct {
        const char *method, *path, *reply, *id;
        int64_t charged;
    } rows[] = {
        {"GET", "/v1/threads/t/runs/r", "{'id':'r','usage':{'prompt_tokens':5,'completion_tokens':7}}", "r", 12},
        {"GET", "/v1/threads/t/runs/r/steps/s", "{'id':'s','usage':{'prompt_tokens':5,'completion_tokens':7}}", NULL,
         0},
        {"POST", "/v1/threads/runs", "data: {'id':'q','usage':{'prompt_tokens':1,'completion_tokens':2}}\n\n", "q", 3},
        {"GET", "/v1/batches/b", "{'id':'b','usage':{'input_tokens':10,'output_tokens':20,'total_tokens':30}}", "b",
         30},
        {"POST", "/v1/chat/completions", "{'id':'r','usage':{'prompt_tokens':5,'completion_tokens':7}}", NULL, 12},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        OWNED_MEMORY char *reply = requoted(rows[i].reply);
        OWNED(usage) struct usage usage;
        OWNED(buffer) struct buffer out = {0};
        usage_start(&usage, rows[i].method, rows[i].path, NULL);
        read_in_pieces(&usage, reply, 7, &out);
        assert_string_equal(usage.polled_id ? usage.polled_id : "", rows[i].id ? rows[i].id : "");
        assert_int_equal(estimate(&usage), rows[i].charged);
    }
}

static void each_makers_output_limit_bounds_the_estimate(void **state)
{
    (void)state;
    static const struct {
        const char *path, *request, *model;
        int64_t output;
    } rows[] = {
        {"/v1beta/models/gemini-2.5:generateContent", "{'generationConfig':{'maxOutputTokens':50,'candidateCount':2}}",
         "gemini-2.5", 100},
        {"/api/chat", "{'model':'llama','options':{'num_predict':7}}", "llama", 7},
        {"/model/nova-v1:0/converse", "{'inferenceConfig':{'maxTokens':9}}", "nova-v1:0", 9},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        OWNED_MEMORY char *request = requoted(rows[i].request);
        OWNED(usage) struct usage usage;
        OWNED(buffer) struct buffer out = {0};
        usage_start(&usage, "POST", rows[i].path, NULL);
        usage_read_request(&usage, request, strlen(request));
        assert_string_equal(usage.model, rows[i].model);
        assert_int_equal(estimate(&usage), (int64_t)strlen(request) + rows[i].output);

        /* A stream of Gemini's that breaks off has stated only its output so far. */
        const char *chunk = "data: {\"usageMetadata\":{\"promptTokenCount\":4,\"candidatesTokenCount\":1}}\n\n";
        usage_read_reply(&usage, chunk, strlen(chunk), false, &out);
        assert_int_equal(estimate(&usage), 4 + rows[i].output);
    }
}

static void bedrocks_binary_stream_is_read(void **state)
{
    (void)state;
    static const char *const payloads[] = {"{\"delta\":{\"text\":\"a\"}}",
                                           "{\"usage\":{\"inputTokens\":4,\"outputTokens\":3}}"};
    OWNED(buffer) struct buffer stream = {0};
    for (size_t i = 0; i < COUNT_OF(payloads); i++) {
        /* The checksums and the two bytes of headers would mislead a reader of text. */
        const char prelude[] = {0, 0, 0, (char)(18 + strlen(payloads[i])), 0, 0, 0, 2, '{', '"', '{', '['};
        buffer_append(&stream, prelude, sizeof(prelude));
        buffer_printf(&stream, "{\"%s{{{{", payloads[i]);
    }
    OWNED(usage) struct usage usage;
    OWNED(buffer) struct buffer out = {0};
    usage_start(&usage, "POST", "/model/m/converse-stream", NULL);
    usage.framing = REPLY_AWS_EVENTS;
    for (size_t at = 0; at < stream.size; at++)
        usage_read_reply(&usage, stream.data + at, 1, at + 1 == stream.size, &out);
    assert_memory_equal(out.data, stream.data, stream.size);
    assert_int_equal(estimate(&usage), 7);
}

static void a_huge_reply_takes_little_memory(void **state)
{
    (void)state;
    OWNED(usage) struct usage usage;
    usage_start(&usage, "POST", "/", NULL);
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

static void amounts_are_exact_and_the_closest_price_applies(void **state)
{
    (void)state;
    struct error err;
    static const char *const bad[] = {"3,75", "-1", ".", "1e3", "3 USD", "0.0000000001", "1000000000", "1.2.3"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(usd_shape.check(bad[i], &err));
    OWNED(json) json_t *amounts = json_pack("{ss ss ss}", "a", "$10", "b", ".01875", "c", "0");
    assert_string_equal(usd_text(usd_at(amounts, "a", -1)).text, "10");
    assert_string_equal(usd_text(usd_at(amounts, "b", -1)).text, "0.01875");
    assert_string_equal(usd_text(usd_at(amounts, "c", -1)).text, "0");

    OWNED(json) json_t *prices = json_pack("{si si si si}", "*", 1, "m-*", 2, "m-mini", 3, "m-large*", 4);
    assert_int_equal(json_integer_value(price_find(prices, "", NULL)), 1);
    assert_int_equal(json_integer_value(price_find(prices, "m-mini", "m-mini-2026")), 3);
    assert_int_equal(json_integer_value(price_find(prices, "m-auto", "m-large-2026")), 4);

    OWNED(json) json_t *price = json_pack("{ss ss ss}", "input", "2", "cache_write", "5", "output", "999999999");
    assert_int_equal(price_apply(price, (struct token_counts){.input = 10, .cached_input = 4}), 20000);
    assert_int_equal(price_apply(price, (struct token_counts){.input = 10, .estimated_input = 10}), 50000);
    assert_int_equal(price_apply(price, (struct token_counts){.output = INT64_C(1) << 40}), INT64_C(1000000000000000));
}

static void a_request_names_one_model_however_a_server_reads_it(void **state)
{
    (void)state;
    static const struct {
        const char *body, *name;
        bool is_ambiguous;
    } rows[] = {
        {"{\"a\": \"model\", \"b\": {\"model\": \"x\"}, \"c\": [\"model\"], \"model\" : \"m\"}", "m", false},
        {"{\"\\u006dodel\": \"a\\/b\"}", "a/b", false},
        {"{\"model\": null, \"a\": \"m\"}", NULL, false},
        {"{\"model\": \"m\", \"model\": \"models/m\"}", "m", false},
        {"{\"model\": \"m\", \"MODEL\": \"x\"}", "m", true},
        {"{\"model\": \"m\"}{\"model\": \"x\"}", "m", true},
        {"{\"model\": \"m\\u0000\"}", NULL, true},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        OWNED(asked_model) struct asked_model asked = {0};
        for (const char *c = rows[i].body; *c; c++)
            asked_model_feed(&asked, c, 1);
        assert_string_equal(asked.name ? asked.name : "none", rows[i].name ? rows[i].name : "none");
        assert_int_equal(asked.is_ambiguous, rows[i].is_ambiguous);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usage_is_read_or_estimated_wherever_a_reply_is_split),
        cmocka_unit_test(a_stream_is_asked_for_its_usage_and_the_job_does_not_notice),
        cmocka_unit_test(each_makers_format_is_read),
        cmocka_unit_test(a_reply_about_a_run_or_a_batch_names_it),
        cmocka_unit_test(each_makers_output_limit_bounds_the_estimate),
        cmocka_unit_test(bedrocks_binary_stream_is_read),
        cmocka_unit_test(a_huge_reply_takes_little_memory),
        cmocka_unit_test(amounts_are_exact_and_the_closest_price_applies),
        cmocka_unit_test(a_request_names_one_model_however_a_server_reads_it),
        cmocka_unit_test(rates_and_patterns_are_read_as_typed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
