/* The server's limits, which docs/serve.md states. The limit on each route's body is in routes.c. */
#pragma once

#include "jobs/base/clock.h"
#include "jobs/base/units.h"

/* All tokens together may hold TOKEN_CONNECTIONS_MAX connections. A token gets another one only while it holds fewer
 * than are still free. The remaining connections are for clients that have not sent a token yet. When those are all in
 * use, the oldest is closed. */
enum { TOKEN_CONNECTIONS_MAX = 2048, CONNECTIONS_MAX = TOKEN_CONNECTIONS_MAX + 256 };
#define HEADERS_BYTES_MAX (32 * KIB)
#define ALL_BODIES_BYTES_MAX (2 * GIB)

/* How long a client may take over its first request's headers, and from a reply to the next one's. */
#define HEADERS_MS (10 * SECOND_MS)
#define KEEP_ALIVE_MS (75 * SECOND_MS)
/* While a client sends a body or reads a reply, it may fall this far behind this rate. */
#define TRANSFER_SLACK_MS (30 * SECOND_MS)
#define TRANSFER_BYTES_A_SECOND (16 * KIB)

/* How long a drain lets the worker go on claiming, for the sake of `begun_replies`. */
#define DRAIN_DELAY_MAX_MS MINUTE_MS

#define WAIT_MAX_MS HOUR_MS
enum { PAGE_JOBS_MAX = 1000, SUBMISSIONS_AT_ONCE = 4 };

#define QUERY_DEFAULT_MS (10 * SECOND_MS)
#define QUERY_MAX_MS MINUTE_MS
#define QUERY_RESULT_BYTES_MAX (8 * MIB)
enum { QUERY_ROWS_MAX = 10000 };
#define QUERY_SQL_BYTES_MAX (64 * KIB)
/* For the command line's `query`. */
#define CLI_QUERY_BYTES_MAX (16 * MIB)
enum { CLI_QUERY_ROWS_MAX = 100000 };
