#include "batch/client/query_process.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "batch/client/turns.h"
#include "jobs/base/clock.h"
#include "jobs/base/files.h"
#include "jobs/base/process.h"
#include "jobs/base/units.h"

#define MEMORY_BYTES (256 * MIB)
/* Beyond the query's own time limit, which gives the better message. */
#define KILL_AFTER_MS (3 * SECOND_MS)
enum { QUERIES_AT_ONCE = 4 };

/* A process that refuses a query prints {kind, message} in place of the answer. */
static bool take_refusal(struct process_result *result, struct error *err)
{
    OWNED(json) json_t *refusal = json_loads(buffer_text(&result->out), 0, NULL);
    const char *message = json_text_at(refusal, "message");
    if (!message)
        return error_set(err, "the query's process failed with exit code %d: %s", result->exit_code,
                         buffer_text(&result->err));
    error_format(err, (enum error_kind)json_integer_at(refusal, "kind", ERROR_SYSTEM), 0, "%s", message);
    return false;
}

bool query_process_ask(const char *command, const char *helper, const char *home, const struct query *query,
                       struct buffer *answer, struct error *err)
{
    static struct turns turns = TURNS(QUERIES_AT_ONCE);
    TAKING_TURNS(&turns);
    OWNED(strings) struct strings argv = {0};
    strings_add_all(&argv, "/proc/self/exe", command, "--helper", helper);
    strings_addf(&argv, "--home=%s", home);
    OWNED(json)
    json_t *request = json_pack("{so so sI sI sI}", "sql", json_lossy_text(query->sql), "scope",
                                json_lossy_text(query->scope), "max_rows", (json_int_t)query->max_rows, "max_bytes",
                                (json_int_t)query->max_bytes, "timeout_ms", (json_int_t)query->timeout_ms);
    OWNED_MEMORY char *text = json_compact(request);
    OWNED(process_result) struct process_result result = {0};
    if (!process_run(&argv, NULL, &(struct buffer){.data = text, .size = strlen(text)},
                     query->timeout_ms + KILL_AFTER_MS, &result, err))
        return err->kind == ERROR_TRANSIENT &&
               error_invalid(err, "the query ran for more than %s; narrow it", duration_text(query->timeout_ms).text);
    if (result.exit_code)
        return take_refusal(&result, err);
    buffer_append(answer, result.out.data, result.out.size);
    return true;
}

bool query_process_serve(const struct caller *caller, query_answer_fn *make_answer, struct error *err)
{
    OWNED(json) json_t *request = json_loadf(stdin, 0, NULL);
    const struct query query = {
        .sql = json_text_at(request, "sql"),
        .scope = json_text_at(request, "scope"),
        .max_rows = (size_t)json_integer_at(request, "max_rows", 0),
        .max_bytes = json_integer_at(request, "max_bytes", 0),
        .timeout_ms = json_integer_at(request, "timeout_ms", 0),
        .max_heap_bytes = MEMORY_BYTES,
    };
    if (!query.sql)
        return error_invalid(err, "--helper is for the server's own use");
    alarm((unsigned)((query.timeout_ms + 2 * KILL_AFTER_MS) / SECOND_MS)); /* in case the server is killed meanwhile */
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MEMORY_BYTES, MEMORY_BYTES}); /* a sort spills to files */
    OWNED(buffer) struct buffer answer = {0};
    if (make_answer(caller, &query, &answer, err))
        return sink_to_fd(&(int){STDOUT_FILENO}, answer.data, answer.size, err);
    OWNED(json) json_t *refusal = json_pack("{si so}", "kind", err->kind, "message", json_lossy_text(err->message));
    json_dumpfd(refusal, STDOUT_FILENO, JSON_COMPACT);
    return false;
}
