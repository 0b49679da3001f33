/* Runs a caller's SQL in a copy of this program, `sandbatch COMMAND --helper HELPER`. SQLite cannot interrupt one slow
 * function, or bound one connection's memory, so it takes a process that can be killed. A few run at once. */
#pragma once

#include "batch/client/results.h"
#include "jobs/base/json.h"

/* Gives what that command's query_answer_fn made, or its error. The query needs a time-out. */
MUST_CHECK bool query_process_ask(const char *command, const char *helper, const char *home, const struct query *query,
                                  struct buffer *answer, struct error *err);

/* Runs the query, and words the result as its front door does. */
typedef bool query_answer_fn(const struct caller *caller, const struct query *query, struct buffer *answer,
                             struct error *err);

/* The other side: reads the query on stdin, and prints the answer. */
MUST_CHECK bool query_process_serve(const struct caller *caller, query_answer_fn *make_answer, struct error *err);
