#include "batch/mcp/helpers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "batch/client/turns.h"
#include "batch/mcp/excerpt.h"
#include "batch/output/exit_code.h"
#include "batch/output/records.h"
#include "batch/worker/recovery.h"
#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "runtimes/sandbox/owner.h"
#include "store/connection/bell.h"
#include "store/results/query.h"

#define SWEEP_PATIENCE_MS MINUTE_MS
#define QUERY_TIME_MS (5 * SECOND_MS)
#define QUERY_KILL_MS (QUERY_TIME_MS + 3 * SECOND_MS)
#define QUERY_MEMORY_BYTES (256 * MIB)
enum { CELL_BYTES_MAX = 2000, QUERIES_AT_ONCE = 4 };

static void helper_argv(const struct envelope *envelope, const char *role, struct strings *argv)
{
    strings_add_all(argv, "/proc/self/exe", "mcp");
    strings_addf(argv, "--helper=%s", role);
    strings_addf(argv, "--home=%s", envelope->config->home);
    if (envelope->scope)
        strings_addf(argv, "--scope=%s", envelope->scope);
}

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
    helper_argv(envelope, "sweep", &argv);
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
    struct error unused;
    OWNED(strings) struct strings names = {0};
    owner_list(home, &names, &unused);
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
    bool swept, others;
    for (;; clock_sleep_ms(100)) { /* a dying process may drop its locks after its end of the pipe */
        swept = calls_cancel(caller, server, err) && recover(config, caller->client->store, "", &others, err);
        if (!has_owners(config->home, server) || clock_steady_ms() > deadline_ms)
            break;
    }
    bell_ring(config->home, BELL_WORK); /* which removes the dead server's bells */
    bell_ring(config->home, BELL_RESULT);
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

static bool query(const struct caller *caller, const char *text, struct error *err)
{
    alarm(2 * QUERY_KILL_MS / SECOND_MS); /* in case the server is killed meanwhile */
    OWNED(json) json_t *request = json_loads(text, 0, NULL);
    if (!json_text_at(request, "sql"))
        return error_invalid(err, "--helper is for the server's own use");
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){QUERY_MEMORY_BYTES, QUERY_MEMORY_BYTES}); /* a sort spills to files */

    const struct query asked = {
        .sql = json_text_at(request, "sql"),
        .scope = caller->envelope->scope,
        .max_rows = (size_t)json_integer_at(request, "max_rows", 1),
        .max_bytes = 16 * MIB,
        .timeout_ms = QUERY_TIME_MS,
        .max_heap_bytes = QUERY_MEMORY_BYTES,
    };
    OWNED(json) json_t *rows = json_array();
    OWNED(query_result) struct query_result result = {0};
    struct table table = {.rows = rows};
    if (!store_query(caller->client->store, &asked, add_row, &table, &result, err))
        return false;
    OWNED(json) json_t *columns = json_from_strings(&result.columns);
    if (json_dumpb(columns, NULL, 0, JSON_COMPACT) > OUTPUT_BYTES_MAX / 2)
        return error_invalid(err, "the columns' names are too long to return; select fewer, or name them with AS");
    OWNED(json)
    json_t *answer =
        json_pack("{sO sO sb}", "columns", columns, "rows", rows, "truncated", result.truncated || table.full);
    OWNED_MEMORY char *line = json_compact(answer);
    return sink_to_stdout(NULL, line, strlen(line), err);
}

json_t *query_apart(const struct envelope *envelope, const char *sql, int64_t max_rows, struct error *err)
{
    static struct turns turns = TURNS(QUERIES_AT_ONCE);
    TAKING_TURNS(&turns);
    OWNED(strings) struct strings argv = {0};
    helper_argv(envelope, "query", &argv);
    OWNED(json) json_t *request = json_pack("{ss sI}", "sql", sql, "max_rows", (json_int_t)max_rows);
    OWNED_MEMORY char *text = json_compact(request);
    OWNED(process_result) struct process_result result = {0};
    if (!process_run(&argv, NULL, &(struct buffer){.data = text, .size = strlen(text)}, QUERY_KILL_MS, &result, err)) {
        if (err->kind == ERROR_TRANSIENT)
            error_invalid(err, "the query ran for more than %s; narrow it", duration_text(QUERY_TIME_MS).text);
        return NULL;
    }
    json_t *table = result.exit_code ? NULL : json_loads(buffer_text(&result.out), 0, NULL);
    const char *said = buffer_text(&result.err);
    if (!table)
        error_format(err, result.exit_code == EXIT_USAGE ? ERROR_INVALID : ERROR_SYSTEM, 0, "%s",
                     starts_with(said, "sandbatch: ") ? said + strlen("sandbatch: ") : "the query's process failed");
    return table;
}

bool helper_run(const struct caller *caller, const char *role, struct error *err)
{
    bool sweeps = same_text(role, "sweep");
    if (sweeps ? !caller->envelope->scope : !same_text(role, "query"))
        return error_invalid(err, "--helper is for the server's own use");
    OWNED(buffer) struct buffer input = {0};
    return fd_stream(STDIN_FILENO, sink_to_buffer, &input, err) &&
           (sweeps ? sweep : query)(caller, buffer_text(&input), err);
}
