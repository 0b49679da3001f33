/* A store in a scratch home, and short ways to drive its queue. */
#pragma once

#include "tests/unit/support/unit.h"

#include "store/queue/derive.h"
#include "store/queue/queue.h"
#include "store/queue/submit.h"

struct queue {
    char *home;
    struct config *config;
    struct store *store;
    struct buffer answer;
};

/* cmocka fixtures: *state becomes a struct queue. Its home has the policies `reviewed` (approval is required) and
 * `online` (example.org may be reached). */
int queue_setup(void **state);
int queue_teardown(void **state);
#define QUEUE_TEST(name) cmocka_unit_test_setup_teardown(name, queue_setup, queue_teardown)

/* Paths in the manifest are relative to queue_folder. `options` and `ids` may be NULL. */
bool queue_try_submit(struct queue *queue, const char *manifest, const struct submit_options *options, struct ids *ids,
                      struct error *err);
/* Gives the first id. */
int64_t queue_submit(struct queue *queue, const char *manifest);
/* A folder for a manifest's files. The caller frees it. */
char *queue_folder(const struct queue *queue);
/* As an idle worker called "worker". NULL when nothing can be claimed. */
struct claim *queue_claim(struct queue *queue);
/* An outcome of a command that ran. */
struct outcome outcome_with(enum status status);
void outcome_add_artifact(struct outcome *outcome, const char *folder, const char *path, char filler, size_t size);
/* Claims the next job, ends its attempt with the status, and gives its id. */
int64_t queue_run(struct queue *queue, enum status status);

/* Asks on a connection of its own. Columns are joined with | and rows with a space. Valid until the next call. */
const char *queue_sql(struct queue *queue, const char *sql);
#define assert_sql(queue, sql, expected) assert_string_equal(queue_sql((queue), (sql)), (expected))
#define await_sql(queue, sql, expected) assert_eventually(same_text(queue_sql((queue), (sql)), (expected)))
/* The ids from `first` to `last`. */
struct ids ids_range(int64_t first, int64_t last);
