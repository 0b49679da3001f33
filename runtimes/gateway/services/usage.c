#include "runtimes/gateway/services/usage.h"

#include <fnmatch.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/embedded.h"

EMBEDDED(usage_json)

enum { COUNT_MAX = 1000 * 1000 * 1000, COPIES_MAX = 128, LINE_MAX_BYTES = 64 * 1024 };

static json_t *table;

static void load_table(void)
{
    table = json_loads(embedded_usage_json, 0, NULL);
}

static const json_t *at_path(const json_t *object, const char *path)
{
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

static void take_model(struct usage *usage, const json_t *object)
{
    const json_t *paths = json_object_get(table, "model");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *model = json_string_value(at_path(object, json_string_value(json_array_get(paths, i))));
        if (model && *model) {
            free(usage->model);
            usage->model = xstrdup(model);
        }
    }
}

static void take_request(void *context, const json_t *object)
{
    struct usage *usage = context;
    json_decref(usage->asked);
    usage->asked = json_incref((json_t *)object);
    take_model(usage, object);
}

static void take_reply(void *context, const json_t *object)
{
    struct usage *usage = context;
    const json_t *rows = json_object_get(table, "replies"), *list = json_object_get(object, stream_word("empty_list"));
    usage->events++;
    take_model(usage, object);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i), *stated = at_path(object, json_text_at(row, "usage"));
        const json_t *output_paths = json_object_get(row, "output");
        int64_t input = sum_at(stated, json_object_get(row, "input")), output = sum_at(stated, output_paths);
        /* Some servers fill in zeros where they do not count. */
        if (input)
            usage->input_tokens = max64(usage->input_tokens, input);
        if (output_paths && input + output)
            usage->output_tokens = max64(usage->output_tokens, output);
        usage->only_usage |= json_is_object(stated) && json_is_array(list) && !json_array_size(list);
    }
}

void usage_start(struct usage *usage)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_table);
    *usage = (struct usage){.input_tokens = -1,
                            .output_tokens = -1,
                            .request = {take_request, usage, stream_word("options")},
                            .reply = {take_reply, usage}};
}

void usage_cleanup(struct usage *usage)
{
    free(usage->model);
    outline_cleanup(&usage->request);
    outline_cleanup(&usage->reply);
    json_decref(usage->asked);
    buffer_cleanup(&usage->line);
}

void usage_read_request(struct usage *usage, const char *data, size_t size)
{
    outline_feed(&usage->request, data, size);
}

bool usage_ask(struct usage *usage, const char *path, struct buffer *body)
{
    const struct outline *request = &usage->request;
    const json_t *own = json_object_get(usage->asked, stream_word("options"));
    if (fnmatch(stream_word("path"), path, 0) != 0 || request->depth || request->watched_end > request->end ||
        !json_is_true(json_object_get(usage->asked, stream_word("when"))) ||
        json_is_true(json_object_get(own, stream_word("option"))))
        return false;
    OWNED(json) json_t *options = json_is_object(own) ? json_deep_copy(own) : json_object();
    json_object_set_new(options, stream_word("option"), json_true());
    OWNED_MEMORY char *text = json_compact(options);

    /* Every other byte stays as it is. */
    size_t start = (size_t)(own ? request->watched_start : request->end);
    size_t end = (size_t)(own ? request->watched_end : request->end);
    OWNED(buffer) struct buffer rest = {0};
    buffer_append(&rest, body->data + end, body->size - end);
    buffer_resize(body, start);
    buffer_printf(body, "%s\"%s\":%s", own ? "" : ",", stream_word("options"), text);
    buffer_append(body, rest.data, rest.size);
    return usage->asked_for_usage = true;
}

static void end_line(struct usage *usage, struct buffer *out)
{
    usage->only_usage = false;
    outline_feed(&usage->reply, buffer_text(&usage->line), usage->line.size);
    if (!usage->only_usage || !starts_with(buffer_text(&usage->line), "data:"))
        buffer_append(out, usage->line.data, usage->line.size);
    buffer_resize(&usage->line, 0);
}

void usage_read_reply(struct usage *usage, const char *data, size_t size, bool at_end, struct buffer *out)
{
    if (!usage->asked_for_usage) {
        outline_feed(&usage->reply, data, size);
        buffer_append(out, data, size);
        return;
    }
    for (size_t piece; size; data += piece, size -= piece) {
        const char *end = memchr(data, '\n', size);
        piece = end ? (size_t)(end - data) + 1 : size;
        buffer_append(&usage->line, data, piece);
        if (end || usage->line.size > LINE_MAX_BYTES)
            end_line(usage, out);
    }
    if (at_end)
        end_line(usage, out);
}

int64_t usage_estimate(const struct usage *usage)
{
    const json_t *requests = json_object_get(table, "requests");
    int64_t limit = most_at(usage->asked, json_object_get(requests, "output_limit"));
    int64_t copies = min64(max64(most_at(usage->asked, json_object_get(requests, "output_copies")), 1), COPIES_MAX);
    int64_t asked = copies * (limit ? limit : json_integer_at(requests, "output_assumed", 0));
    /* A token is at least a byte. What has arrived counts too, as a server may ignore the limit. */
    int64_t input = usage->input_tokens >= 0 ? usage->input_tokens : usage->request.bytes;
    int64_t output = max64(asked, usage->reply.text_bytes + usage->events);
    return input + (usage->output_tokens >= 0 ? usage->output_tokens : output);
}
