#include "batch/mcp/helpers.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "batch/client/query_process.h"
#include "batch/mcp/excerpt.h"
#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "runtimes/sandbox/owner.h"

#define SWEEP_PATIENCE_MS MINUTE_MS
#define QUERY_TIME_MS (5 * SECOND_MS)
enum { CELL_BYTES_MAX = 2000 };

struct server_name server_name_make(void)
{
    struct server_name name;
    char unique[9];
    random_hex(unique, sizeof(unique) - 1);
    snprintf(name.text, sizeof(name.text), "%d-%s", getpid(), unique);
    return name;
}

bool calls_cancel(const struct caller *caller, const char *server, struct error *err)
{
    OWNED(strings) struct strings labels = {0};
    OWNED(receipt) struct receipt calls = {0};
    strings_addf(&labels, CALL_LABEL "=%s", server);
    const struct job_filter filter = {
        .statuses = UNFINISHED_STATUSES, .labels = &labels, .scope = caller->envelope->scope};
    return client_find(caller, filter, 0, &calls.created, err) &&
           client_withdraw(caller, &calls, "its MCP server has ended", err);
}

bool sweeper_start(struct sweeper *sweeper, const struct envelope *envelope, const char *server, struct error *err)
{
    LOCKED(&sweeper->lock);
    int ends[2];
    if (sweeper->process.pid)
        return true;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    OWNED_FD int theirs = ends[0];
    OWNED_FD int ours = ends[1];
    OWNED(strings) struct strings argv = {0};
    strings_add_all(&argv, "/proc/self/exe", "mcp", "--helper=sweep");
    strings_addf(&argv, "--home=%s", envelope->config->home);
    if (envelope->scope)
        strings_addf(&argv, "--scope=%s", envelope->scope);
    if (!sink_to_fd(&ours, server, strlen(server), err) ||
        !process_start(&(struct process_plan){.argv = &argv, .fds = &theirs, .fd_count = 1}, &sweeper->process, err))
        return false;
    sweeper->lifeline_fd = TAKE_FD(ours);
    return true;
}

void sweeper_cleanup(struct sweeper *sweeper)
{
    if (!sweeper->process.pid)
        return;
    process_cleanup(&sweeper->process);
    fd_cleanup(&sweeper->lifeline_fd);
}

/* A server and its workers have names that start with the same pid. */
static bool has_owners(const char *home, const char *server)
{
    OWNED(strings) struct strings names = {0};
    owner_list(home, &names, IGNORED_ERROR);
    for (size_t i = 0; i < names.count; i++)
        if (strncmp(names.items[i], server, strcspn(server, "-") + 1) == 0)
            return true;
    return false;
}

/* The calls are cancelled first, or recovery would queue them again. */
static bool sweep(const struct caller *caller, const char *server, struct error *err)
{
    const struct config *config = caller->client->config;
    const int64_t deadline_ms = clock_steady_ms() + SWEEP_PATIENCE_MS;
    bool swept;
    for (;; clock_sleep_ms(100)) { /* a dying process may drop its locks after its end of the pipe */
        swept = calls_cancel(caller, server, err) && client_recover(caller->client, true, err);
        if (!has_owners(config->home, server) || clock_steady_ms() > deadline_ms)
            break;
    }
    return swept;
}

struct table {
    json_t *rows;
    size_t size_bytes;
    bool full;
};

static json_t *cell_for_model(const struct datum *cell, size_t room)
{
    if (cell->type == DATUM_BLOB)
        return json_sprintf("[a blob of %zu bytes: select hex() or CAST(... AS TEXT) of it]", cell->size);
    if (cell->type == DATUM_TEXT)
        return excerpt_make(cell->data, cell->size, room, "select substr() of it");
    OWNED(json) json_t *record = record_from_row(&(struct row){cell, 1});
    return json_incref(json_object_iter_value(json_object_iter(record)));
}

static bool add_row(void *context, const struct row *row, struct error *err)
{
    (void)err;
    struct table *table = context;
    size_t long_cells = 1;
    for (size_t i = 0; i < row->count; i++)
        long_cells += row->cells[i].size > CELL_BYTES_MAX / 10;
    OWNED(json) json_t *cells = json_array();
    for (size_t i = 0; i < row->count; i++)
        json_array_append_new(
            cells,
            cell_for_model(&row->cells[i], (size_t)min64(CELL_BYTES_MAX, OUTPUT_BYTES_MAX / (int64_t)long_cells)));
    table->size_bytes += json_dumpb(cells, NULL, 0, JSON_COMPACT) + 1;
    table->full |= table->size_bytes > OUTPUT_BYTES_MAX;
    if (!table->full)
        json_array_append(table->rows, cells);
    return true;
}

static bool answer_query(const struct caller *caller, const struct query *query, struct buffer *answer,
                         struct error *err)
{
    OWNED(json) json_t *rows = json_array();
    OWNED(query_result) struct query_result result = {0};
    struct table table = {.rows = rows};
    if (!client_query(caller, query, add_row, &table, &result, err))
        return false;
    OWNED(json) json_t *columns = json_from_strings(&result.columns);
    if (json_dumpb(columns, NULL, 0, JSON_COMPACT) > OUTPUT_BYTES_MAX / 2)
        return error_invalid(err, "the columns' names are too long to return; select fewer, or name them with AS");
    OWNED(json)
    json_t *whole =
        json_pack("{sO sO sb}", "columns", columns, "rows", rows, "truncated", result.truncated || table.full);
    OWNED_MEMORY char *line = json_compact(whole);
    buffer_add(answer, line);
    return true;
}

json_t *query_apart(const struct envelope *envelope, const char *sql, int64_t max_rows, struct error *err)
{
    const struct query query = {.sql = sql,
                                .scope = envelope->scope,
                                .max_rows = (size_t)max_rows,
                                .max_bytes = 16 * MIB,
                                .timeout_ms = QUERY_TIME_MS};
    OWNED(buffer) struct buffer answer = {0};
    if (!query_process_ask("mcp", "query", envelope->config->home, &query, &answer, err))
        return NULL;
    json_t *table = json_loads(buffer_text(&answer), 0, NULL);
    if (!table)
        error_set(err, "the query's process gave no table");
    return table;
}

bool helper_run(const struct caller *caller, const char *role, struct error *err)
{
    if (same_text(role, "query"))
        return query_process_serve(caller, answer_query, err);
    if (!same_text(role, "sweep") || !caller->envelope->scope)
        return error_invalid(err, "--helper is for the server's own use");
    OWNED(buffer) struct buffer server = {0};
    return fd_stream(STDIN_FILENO, sink_to_buffer, &server, err) && sweep(caller, buffer_text(&server), err);
}
