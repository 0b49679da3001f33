#include "runtimes/gateway/services/usage.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/embedded.h"
#include "jobs/policy/service_rules.h"

EMBEDDED(usage_json)

enum { COUNT_MAX = 1000 * 1000 * 1000, COPIES_MAX = 128, LINE_MAX_BYTES = 64 * 1024, AWS_EVENT_MAX_BYTES = 1 << 20 };

static json_t *table;

static void load_table(void)
{
    table = json_loads(embedded_usage_json, 0, NULL);
}

static const json_t *at_path(const json_t *object, const char *path)
{
    if (!*path)
        return object;
    size_t size = strcspn(path, ".");
    OWNED_MEMORY char *name = xstrndup(path, size);
    const json_t *member = json_object_get(object, name);
    return member && path[size] ? at_path(member, path + size + 1) : member;
}

static int64_t count_at(const json_t *object, const json_t *path)
{
    double value = json_number_value(at_path(object, json_string_value(path)));
    return value < 0 ? 0 : value > COUNT_MAX ? COUNT_MAX : (int64_t)value;
}

static int64_t sum_at(const json_t *object, const json_t *paths)
{
    int64_t sum = 0;
    for (size_t i = 0; i < json_array_size(paths); i++)
        sum += count_at(object, json_array_get(paths, i));
    return sum;
}

static int64_t most_at(const json_t *object, const json_t *paths)
{
    int64_t most = 0;
    for (size_t i = 0; i < json_array_size(paths); i++)
        most = max64(most, count_at(object, json_array_get(paths, i)));
    return most;
}

static const char *stream_word(const char *key)
{
    return json_text_at(json_object_get(table, "streams"), key);
}

static void take_model(char **name, const json_t *object)
{
    const json_t *paths = json_object_get(table, "model");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *model = json_string_value(at_path(object, json_string_value(json_array_get(paths, i))));
        if (model && *model) {
            free(*name);
            *name = xstrdup(model);
        }
    }
}

static void take_request(void *context, const json_t *object)
{
    struct usage *usage = context;
    json_decref(usage->asked);
    usage->asked = json_incref((json_t *)object);
    take_model(&usage->model, object);
}

static void add_counts(const json_t *format, const json_t *object, int64_t *counts)
{
    static const char *const keys[TOKEN_KINDS] = {"input", "output", "total", "cached_input", "cache_write"};
    for (int kind = 0; kind < TOKEN_KINDS; kind++)
        counts[kind] += sum_at(object, json_object_get(format, keys[kind]));
}

static void take_counts(struct usage *usage, const json_t *format, const json_t *object)
{
    int64_t own[TOKEN_KINDS] = {0}, of_steps[TOKEN_KINDS] = {0};
    add_counts(format, object, own);
    const char *steps_path = json_text_at(format, "steps");
    const json_t *steps = steps_path ? at_path(object, steps_path) : NULL;
    for (size_t i = 0; i < json_array_size(steps); i++)
        add_counts(format, json_array_get(steps, i), of_steps);
    for (int kind = 0; kind < TOKEN_KINDS; kind++)
        usage->stated[kind] = max64(usage->stated[kind], max64(own[kind], of_steps[kind]));

    /* Some servers fill in zeros where they do not count. */
    if (!own[TOKENS_INPUT] && !own[TOKENS_OUTPUT] && !own[TOKENS_TOTAL])
        return;
    usage->states_output |= json_object_get(format, "output") || json_object_get(format, "total");
    usage->states_only_so_far |= json_is_true(json_object_get(format, "so_far"));
}

/* Some makers count reasoning only in the total, and some embedding APIs state nothing but the total. */
static void settle_counts(struct usage *usage)
{
    int64_t input = usage->stated[TOKENS_INPUT], output = usage->stated[TOKENS_OUTPUT];
    int64_t total = usage->stated[TOKENS_TOTAL];
    if (!input && total > output)
        input = total - output;
    if (input)
        usage->input_tokens = input;
    if (usage->states_output)
        usage->output_tokens = max64(output, total - input);
}

static void take_reply(void *context, const json_t *object)
{
    struct usage *usage = context;
    usage->events++;
    take_model(&usage->model, object);
    take_model(&usage->answering_model, object);
    if (usage->is_free)
        return;
    const json_t *formats = json_object_get(table, "replies");
    for (size_t i = 0; i < json_array_size(formats); i++) {
        const json_t *format = json_array_get(formats, i), *places = json_object_get(format, "at");
        for (size_t j = 0; j < json_array_size(places); j++) {
            const json_t *stated = at_path(object, json_string_value(json_array_get(places, j)));
            if (json_is_object(stated))
                take_counts(usage, format, stated);
        }
    }
    if (usage->own_format)
        take_counts(usage, usage->own_format, object);
    settle_counts(usage);
    if (usage->is_polled && json_is_object(json_object_get(object, "usage"))) {
        free(usage->polled_id);
        usage->polled_id = xstrdup(json_text_at(object, "id"));
    }
    const json_t *list = json_object_get(object, stream_word("empty_list"));
    usage->only_usage |=
        json_is_object(json_object_get(object, "usage")) && json_is_array(list) && !json_array_size(list);
}

static char *model_in_path(const char *path)
{
    const char *before;
    json_t *ends;
    json_object_foreach (json_object_get(table, "model_in_path"), before, ends) {
        const char *at = before[0] == '/' ? strstr(path, before) : NULL;
        if (at)
            return xstrndup(at + strlen(before), strcspn(at + strlen(before), json_string_value(ends)));
    }
    return NULL;
}

void usage_start(struct usage *usage, const char *method, const char *path, const json_t *own_format)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_table);
    /* A server may ignore what follows one of these, and so run a model for a path that ends like a free one. */
    bool is_plain = !strpbrk(path, ";\\") && !strcasestr(path, "%3f") && !strstr(path, "%23") && !strstr(path, "%00");
    const json_t *free_calls = json_object_get(json_object_get(table, "free"), "calls");
    const json_t *polled_calls = json_object_get(json_object_get(table, "polled"), "calls");
    const json_t *deciding_calls = json_object_get(json_object_get(table, "model_in_path"), "decides");
    *usage = (struct usage){.model = model_in_path(path),
                            .path_model = model_in_path(path),
                            .path_decides = call_patterns_match(deciding_calls, method, path),
                            .input_tokens = -1,
                            .output_tokens = -1,
                            .is_free = is_plain && call_patterns_match(free_calls, method, path),
                            .is_polled = is_plain && call_patterns_match(polled_calls, method, path),
                            .own_format = own_format,
                            .request = {take_request, usage, stream_word("options")},
                            .reply = {take_reply, usage, .kept_list = "iterations"}};
}

void usage_cleanup(struct usage *usage)
{
    free(usage->model);
    free(usage->answering_model);
    free(usage->path_model);
    free(usage->polled_id);
    outline_cleanup(&usage->request);
    outline_cleanup(&usage->reply);
    json_decref(usage->asked);
    buffer_cleanup(&usage->unfinished);
}

void usage_read_request(struct usage *usage, const char *data, size_t size)
{
    outline_feed(&usage->request, data, size);
}

bool usage_ask(struct usage *usage, const char *path, const struct buffer *body, struct buffer *out)
{
    const struct outline *request = &usage->request;
    const json_t *own = json_object_get(usage->asked, stream_word("options"));
    if (fnmatch(stream_word("path"), path, 0) != 0 || request->lexer.depth || request->watched_end > request->end ||
        !json_is_true(json_object_get(usage->asked, stream_word("when"))) ||
        json_is_true(json_object_get(own, stream_word("option"))))
        return false;
    OWNED(json) json_t *options = json_is_object(own) ? json_deep_copy(own) : json_object();
    json_object_set_new(options, stream_word("option"), json_true());
    OWNED_MEMORY char *text = json_compact(options);

    /* Every other byte stays as it is. */
    size_t start = (size_t)(own ? request->watched_start : request->end);
    size_t end = (size_t)(own ? request->watched_end : request->end);
    buffer_append(out, body->data, start);
    buffer_printf(out, "%s\"%s\":%s", own ? "" : ",", stream_word("options"), text);
    buffer_append(out, body->data + end, body->size - end);
    usage->asked_for_usage = true;
    return true;
}

static void end_line(struct usage *usage, struct buffer *out)
{
    usage->only_usage = false;
    outline_feed(&usage->reply, buffer_text(&usage->unfinished), usage->unfinished.size);
    if (!usage->only_usage || !starts_with(buffer_text(&usage->unfinished), "data:"))
        buffer_append(out, usage->unfinished.data, usage->unfinished.size);
    buffer_resize(&usage->unfinished, 0);
}

/* An event is its size, the size of its headers, a checksum, the headers, the JSON, and another checksum. */
static void read_aws_events(struct usage *usage, const char *data, size_t size)
{
    struct buffer *waiting = &usage->unfinished;
    uint32_t prelude[3];
    if (waiting->size <= AWS_EVENT_MAX_BYTES)
        buffer_append(waiting, data, size);
    while (waiting->size >= sizeof(prelude)) {
        memcpy(prelude, waiting->data, sizeof(prelude));
        size_t event_bytes = ntohl(prelude[0]), json_start = sizeof(prelude) + ntohl(prelude[1]);
        if (event_bytes > waiting->size || json_start + sizeof(uint32_t) > event_bytes)
            return;
        outline_feed(&usage->reply, waiting->data + json_start, event_bytes - json_start - sizeof(uint32_t));
        buffer_consume(waiting, event_bytes);
    }
}

void usage_read_reply(struct usage *usage, const char *data, size_t size, bool at_end, struct buffer *out)
{
    usage->reply_ended = at_end;
    if (!usage->asked_for_usage) {
        if (usage->framing == REPLY_AWS_EVENTS)
            read_aws_events(usage, data, size);
        else
            outline_feed(&usage->reply, data, size);
        buffer_append(out, data, size);
        return;
    }
    for (size_t piece; size; data += piece, size -= piece) {
        const char *end = memchr(data, '\n', size);
        piece = end ? (size_t)(end - data) + 1 : size;
        buffer_append(&usage->unfinished, data, piece);
        if (end || usage->unfinished.size > LINE_MAX_BYTES)
            end_line(usage, out);
    }
    if (at_end)
        end_line(usage, out);
}

struct token_counts usage_stated(const struct usage *usage)
{
    struct token_counts tokens = {.input = max64(usage->input_tokens, 0), .output = max64(usage->output_tokens, 0)};
    tokens.cached_input = min64(usage->stated[TOKENS_CACHED_INPUT], tokens.input);
    tokens.cache_write = min64(usage->stated[TOKENS_CACHE_WRITE], tokens.input - tokens.cached_input);
    return tokens;
}

struct token_counts usage_estimate(const struct usage *usage)
{
    struct token_counts tokens = usage_stated(usage);
    if (usage->is_free)
        return tokens;
    const json_t *requests = json_object_get(table, "requests");
    int64_t limit = most_at(usage->asked, json_object_get(requests, "output_limit"));
    int64_t copies = min64(max64(most_at(usage->asked, json_object_get(requests, "output_copies")), 1), COPIES_MAX);
    int64_t asked = copies * (limit ? limit : json_integer_at(requests, "output_assumed", 0));
    /* A token is at least a byte. What has arrived counts too, as a server may ignore the limit. */
    if (usage->input_tokens < 0)
        tokens.input = tokens.estimated_input = usage->request.bytes;
    bool is_final = usage->output_tokens >= 0 && (usage->reply_ended || !usage->states_only_so_far);
    if (!is_final)
        tokens.output = max64(tokens.output, max64(asked, usage->reply.text_bytes + usage->events));
    return tokens;
}
