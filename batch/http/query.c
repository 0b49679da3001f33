#include "batch/http/query.h"

#include <string.h>

#include "batch/client/query_process.h"
#include "batch/client/wire.h"
#include "batch/http/limits.h"
#include "jobs/base/text.h"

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

static bool answer_query(const struct caller *caller, const struct query *query, struct buffer *answer,
                         struct error *err)
{
    OWNED(query_result) struct query_result result = {0};
    struct table table = {0};
    const bool answered = client_query(caller, query, add_row, &table, &result, err);
    OWNED_MEMORY char *rows = buffer_take(&table.rows);
    OWNED_MEMORY char *columns = strings_json(&result.columns);
    buffer_printf(answer, "{\"columns\":%s,\"rows\":[%s],\"truncated\":%s}\n", columns, rows,
                  result.truncated || table.full ? "true" : "false");
    return answered;
}

/* For the remote command line, which prints what a local query would: so the rows keep their types, and none is cut. */
static bool answer_with_rows(const struct caller *caller, const struct query *query, struct buffer *answer,
                             struct error *err)
{
    OWNED(query_result) struct query_result result = {0};
    OWNED(json) json_t *head = json_object();
    if (!client_query(caller, query, wire_add_row, &(struct wire_table){head, 0}, &result, err))
        return false;
    if (result.truncated)
        return error_invalid(err, "a server gives at most %d rows and %s for one query; use LIMIT and OFFSET",
                             CLI_QUERY_ROWS_MAX, size_text(CLI_QUERY_BYTES_MAX).text);
    message_set(head, "columns", message_texts(&result.columns));
    message_append_head(answer, head);
    return true;
}

bool query_helper_run(struct invocation *call, struct error *err)
{
    const bool rows = same_text(flag_text(call, "helper"), "rows");
    if (!rows && !same_text(flag_text(call, "helper"), "query"))
        return error_invalid(err, "--helper is for the server's own use");
    return client_open(&call->client, err) &&
           query_process_serve(&call->caller, rows ? answer_with_rows : answer_query, err);
}

/* No SQL starts with a brace, so the body's type need not be right. */
static json_t *read_request(const struct http_call *call, struct error *err)
{
    const char *text = call->body + utf8_bom_size(call->body);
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

bool http_query(struct http_call *call, struct error *err)
{
    int64_t timeout_ms = QUERY_DEFAULT_MS;
    OWNED(json) json_t *request = read_request(call, err);
    if (!request || !flag_duration(&call->query, "timeout", &timeout_ms, err))
        return false;
    if (timeout_ms < 1 || timeout_ms > QUERY_MAX_MS)
        return error_invalid(err, "?timeout must be from 1ms to %s", duration_text(QUERY_MAX_MS).text);
    if (!caller_check_scope(&call->caller, flag_text(&call->query, "scope"), err))
        return flag_blame(&call->query, "scope", err);
    const struct query query = {.sql = json_text_at(request, "sql"),
                                .scope = caller_scope(&call->caller, flag_text(&call->query, "scope")),
                                .max_rows = QUERY_ROWS_MAX,
                                .max_bytes = QUERY_RESULT_BYTES_MAX,
                                .timeout_ms = timeout_ms};
    OWNED(buffer) struct buffer answer = {0};
    return query_process_ask("serve", "query", call->server->config->home, &query, &answer, err) &&
           http_reply_bytes(call, 200, "application/json", answer.data, answer.size);
}
