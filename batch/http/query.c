#include "batch/http/query.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "batch/client/turns.h"
#include "batch/http/limits.h"
#include "jobs/base/process.h"
#include "jobs/base/text.h"
#include "store/results/query.h"

/* Beyond the query's own time limit, which gives the better message. */
#define KILL_AFTER_MS (3 * SECOND_MS)

struct table {
    struct buffer rows;
    bool full;
};

static bool add_row(void *context, const struct row *row, struct error *err)
{
    (void)err;
    struct table *table = context;
    if (table->full)
        return true;
    const size_t before = table->rows.size;
    OWNED(json) json_t *record = record_from_row(row);
    buffer_add(&table->rows, before ? "," : "");
    record_append_json(&table->rows, record);
    if ((table->full = table->rows.size > QUERY_RESULT_BYTES_MAX))
        buffer_resize(&table->rows, before);
    return true;
}

static bool print_table(struct store *store, const struct query *query, struct error *err)
{
    OWNED(query_result) struct query_result result = {0};
    struct table table = {0};
    const bool answered = store_query(store, query, add_row, &table, &result, err);
    OWNED_MEMORY char *rows = buffer_take(&table.rows);
    OWNED(json) json_t *names = json_from_strings(&result.columns);
    OWNED_MEMORY char *columns = json_compact(names);
    OWNED_MEMORY char *reply = xasprintf("{\"columns\":%s,\"rows\":[%s],\"truncated\":%s}\n", columns, rows,
                                         result.truncated || table.full ? "true" : "false");
    return answered && sink_to_stdout(NULL, reply, strlen(reply), err);
}

bool query_helper_run(struct invocation *call, struct error *err)
{
    OWNED(json)
    json_t *request = same_text(flag_text(call, "helper"), "query") ? json_loadfd(STDIN_FILENO, 0, NULL) : NULL;
    const struct query query = {
        .sql = json_text_at(request, "sql"),
        .scope = json_text_at(request, "scope"),
        .timeout_ms = json_integer_at(request, "timeout_ms", QUERY_DEFAULT_MS),
        .max_rows = QUERY_ROWS_MAX,
        .max_bytes = QUERY_RESULT_BYTES_MAX,
        .max_heap_bytes = QUERY_MEMORY_BYTES,
    };
    if (!query.sql)
        return error_invalid(err, "--helper is for the server's own use");
    alarm((unsigned)((query.timeout_ms + 2 * KILL_AFTER_MS) / SECOND_MS)); /* in case the server is killed meanwhile */
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){QUERY_MEMORY_BYTES, QUERY_MEMORY_BYTES}); /* a sort spills to files */
    return invocation_store(call, err) && print_table(call->store, &query, err);
}

/* No SQL starts with a brace, so the body's type need not be right. */
static json_t *read_request(const struct http_call *call, struct error *err)
{
    const char *text = call->body + (starts_with(call->body, "\xef\xbb\xbf") ? 3 : 0);
    if (!text_is_valid(call->body, call->body_size)) {
        error_invalid(err, "the query must be UTF-8, with no NUL");
        return NULL;
    }
    OWNED(json)
    json_t *request = text[strspn(text, " \t\r\n")] == '{' ? http_body_json(call, err) : json_pack("{ss}", "sql", text);
    if (!request || (json_text_at(request, "sql") && json_object_size(request) == 1))
        return TAKE(request);
    error_invalid(err, "the body must be SQL, or {\"sql\": TEXT}");
    return NULL;
}

static bool run_apart(const char *home, const json_t *request, int64_t timeout_ms, struct process_result *out,
                      struct error *err)
{
    static struct turns turns = TURNS(QUERIES_AT_ONCE);
    TAKING_TURNS(&turns);
    OWNED(strings) struct strings argv = {0};
    strings_add_all(&argv, "/proc/self/exe", "serve", "--helper=query");
    strings_addf(&argv, "--home=%s", home);
    OWNED_MEMORY char *text = json_compact(request);
    if (!process_run(&argv, NULL, &(struct buffer){.data = text, .size = strlen(text)}, timeout_ms + KILL_AFTER_MS, out,
                     err))
        return err->kind == ERROR_TRANSIENT &&
               error_invalid(err, "the query ran for more than %s; narrow it", duration_text(timeout_ms).text);
    const char *said = buffer_text(&out->err);
    if (out->exit_code)
        error_format(err, out->exit_code == EXIT_USAGE ? ERROR_INVALID : ERROR_SYSTEM, 0, "%s",
                     starts_with(said, "sandbatch: ") ? said + strlen("sandbatch: ") : "the query's process failed");
    return !out->exit_code;
}

bool http_query(struct http_call *call, struct error *err)
{
    int64_t timeout_ms = QUERY_DEFAULT_MS;
    OWNED(json) json_t *request = read_request(call, err);
    if (!request || !flag_duration(&call->query, "timeout", &timeout_ms, err))
        return false;
    if (timeout_ms < 1 || timeout_ms > QUERY_MAX_MS)
        return error_invalid(err, "?timeout must be from 1ms to %s", duration_text(QUERY_MAX_MS).text);
    json_object_set_new(request, "timeout_ms", json_integer(timeout_ms));
    json_object_set_new(request, "scope", json_lossy_text(flag_text(&call->query, "scope")));
    OWNED(process_result) struct process_result result = {0};
    return run_apart(call->server->config->home, request, timeout_ms, &result, err) &&
           http_reply_bytes(call, 200, "application/json", result.out.data, result.out.size);
}
