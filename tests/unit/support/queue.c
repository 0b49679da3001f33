#include "tests/unit/support/queue.h"

#include <sqlite3.h>
#include <stdlib.h>

static void write_text(const char *folder, const char *name, const char *text)
{
    scratch_write(folder, name, text, strlen(text));
}

int queue_setup(void **state)
{
    void *scratch;
    if (scratch_setup(&scratch) != 0)
        return -1;
    struct queue *queue = *state = xcalloc(1, sizeof(*queue));
    queue->home = path_join(scratch, "home");
    free(scratch);
    write_text(queue->home, "policies/reviewed.yaml", "extends: strict\napproval: required\n");
    write_text(queue->home, "policies/online.yaml", "extends: standard\nnetwork: {allow: [example.org]}\n");
    struct error err;
    assert_ok(queue->config = config_load(queue->home, &err), &err);
    assert_ok(queue->store = store_open(queue->home, &err), &err);
    return 0;
}

int queue_teardown(void **state)
{
    OWNED_MEMORY struct queue *queue = *state;
    store_close(queue->store);
    config_free(queue->config);
    buffer_cleanup(&queue->answer);
    *strrchr(queue->home, '/') = '\0';
    return scratch_teardown((void **)&queue->home);
}

char *queue_folder(const struct queue *queue)
{
    char *folder = xasprintf("%s-files", queue->home);
    struct error err;
    assert_ok(make_folders(folder, 0700, &err), &err);
    return folder;
}

bool queue_try_submit(struct queue *queue, const char *manifest, const struct submit_options *options, struct ids *ids,
                      struct error *err)
{
    options = options ? options : &(struct submit_options){0};
    struct envelope envelope = {.config = queue->config, .scope = options->scope};
    OWNED(submission) struct submission *submission = submission_new(&envelope);
    OWNED_MEMORY char *folder = queue_folder(queue);
    assert_ok(submission_add_text(submission, "job.yaml", folder, manifest, strlen(manifest), err), err);
    assert_ok(submission_finish(submission, err), err);
    OWNED(ids) struct ids unwanted = {0};
    return store_submit(queue->store, submission, options, ids ? ids : &unwanted, err);
}

int64_t queue_submit(struct queue *queue, const char *manifest)
{
    OWNED(ids) struct ids ids = {0};
    struct error err;
    assert_ok(queue_try_submit(queue, manifest, NULL, &ids, &err), &err);
    return ids.count ? ids.items[0] : 0;
}

struct claim *queue_claim(struct queue *queue)
{
    struct claim *claim;
    struct error err;
    assert_ok(store_claim(queue->store, &(struct claim_request){.owner = "worker", .idle = true}, &claim, &err), &err);
    return claim;
}

struct outcome outcome_with(enum status status)
{
    struct outcome outcome = outcome_blank();
    enum reason code = status == STATUS_SUCCEEDED ? REASON_EXITED
                       : status == STATUS_FAILED  ? REASON_EXIT_CODE
                                                  : REASON_INTERNAL;
    outcome_set(&outcome, status, code, "the test says %s", status_name(status));
    outcome.started = true;
    outcome.exit_code = status != STATUS_SUCCEEDED;
    outcome.out.total_bytes = outcome.err.total_bytes = 0;
    return outcome;
}

void outcome_add_artifact(struct outcome *outcome, const char *folder, const char *path, char filler, size_t size)
{
    if (!outcome->spool)
        outcome->spool = spool_new(folder);
    OWNED_MEMORY char *content = memset(xcalloc(size + 1, 1), filler, size);
    struct error err;
    assert_ok(spool_write(outcome->spool, content, size, &err), &err);
    *APPEND(outcome->artifacts, outcome->artifact_count) =
        (struct artifact){.path = xstrdup(path), .blob = spool_cut(outcome->spool)};
}

int64_t queue_run(struct queue *queue, enum status status)
{
    OWNED(claim) struct claim *claim = queue_claim(queue);
    assert_non_null(claim);
    OWNED(outcome) struct outcome outcome = outcome_with(status);
    struct error err;
    assert_ok(store_finish(queue->store, claim, &outcome, &err), &err);
    return claim->job_id;
}

static int add_row(void *answer, int count, char **values, char **names)
{
    (void)names;
    for (int i = 0; i < count; i++)
        buffer_printf(answer, "%s%s",
                      i                                 ? "|"
                      : ((struct buffer *)answer)->size ? " "
                                                        : "",
                      values[i] ? values[i] : "NULL");
    return 0;
}

const char *queue_sql(struct queue *queue, const char *sql)
{
    OWNED_MEMORY char *path = path_join(queue->home, "sandbatch.db");
    sqlite3 *db;
    buffer_cleanup(&queue->answer);
    queue->answer = (struct buffer){0};
    if (sqlite3_open(path, &db) != SQLITE_OK || sqlite3_exec(db, sql, add_row, &queue->answer, NULL) != SQLITE_OK)
        fail_msg("%s: %s", sql, sqlite3_errmsg(db));
    sqlite3_close(db);
    return buffer_text(&queue->answer);
}

struct ids ids_range(int64_t first, int64_t last)
{
    struct ids ids = {0};
    for (int64_t id = first; id <= last; id++)
        ids_add(&ids, id);
    return ids;
}
