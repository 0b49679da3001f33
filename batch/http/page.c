/* The live page at /, and the routes that its script calls. Those are private to the page, and may change with it. */
#include "batch/http/routes.h"

#include <stdlib.h>
#include <string.h>

#include "batch/command/job_filter.h"
#include "batch/report/document.h"
#include "batch/report/live.h"

/* The search box takes 100 characters. */
enum { SEARCH_BYTES_MAX = 400, SEARCH_IDS_MAX = 500, OUTPUT_PIECE_BYTES = 1 << 20 };

bool page_document(struct http_call *call, struct error *err)
{
    const struct caller *caller = &call->caller;
    OWNED(json)
    json_t *viewer =
        json_pack("{so so sb sb}", "name", json_lossy_text(caller->token->name), "scope",
                  json_lossy_text(caller->confined ? caller->envelope->scope : NULL), "approves",
                  caller_check_right(caller, RIGHT_REVIEW, err), "runs", caller_check_right(caller, RIGHT_RUN, err));
    OWNED(buffer) struct buffer page = {0};
    document_append(&page, DOCUMENT_LIVE, viewer);
    /* Only a header can forbid framing. */
    OWNED_MEMORY char *own_policy = document_policy(DOCUMENT_LIVE);
    OWNED_MEMORY char *policy = xasprintf("%s; frame-ancestors 'none'", own_policy);
    return http_reply_bytes(call, 200, "text/html; charset=utf-8", page.data, page.size) &&
           http_reply_header(call, "Content-Security-Policy", policy) &&
           http_reply_header(call, "Cross-Origin-Opener-Policy", "same-origin");
}

/* Takes `answer`, which is NULL after a failure. */
static bool reply(struct http_call *call, json_t *answer)
{
    OWNED_MEMORY char *text = answer ? json_compact(answer) : NULL;
    json_decref(answer);
    return text && http_reply_text(call, 200, "application/json", text);
}

bool page_overview(struct http_call *call, struct error *err)
{
    struct job_filter filter = {0};
    OWNED(strings) struct strings labels = {0};
    return job_filter_read(&call->query, &filter, &labels, err) &&
           reply(call, live_overview(&call->caller, filter, err));
}

/* ?ids=7,12 names the jobs that an earlier search should look at again. */
static bool read_ids(const char *list, struct ids *out, struct error *err)
{
    for (char *end; *list; list = end + (*end == ',')) {
        ids_add(out, strtoll(list, &end, 10));
        if (end == list || out->count > SEARCH_IDS_MAX)
            return error_invalid(err, "?ids must hold at most %d job ids, with commas", SEARCH_IDS_MAX);
    }
    return true;
}

bool page_search(struct http_call *call, struct error *err)
{
    const char *text = flag_text(&call->query, "text"), *list = flag_text(&call->query, "ids");
    OWNED(ids) struct ids ids = {0};
    OWNED(strings) struct strings labels = {0};
    struct job_filter filter = {.ids = list ? &ids : NULL};
    if (text && strlen(text) > SEARCH_BYTES_MAX)
        return error_invalid(err, "?text must hold what to look for, in at most %d bytes", SEARCH_BYTES_MAX);
    if (!job_filter_read(&call->query, &filter, &labels, err) || !read_ids(list ? list : "", &ids, err) ||
        !flag_integer(&call->query, "before", 1, INT64_MAX, &filter.before_id, err))
        return false;
    return reply(call, live_search(&call->caller, filter, text ? text : "", err));
}

/* A piece of one stream, from the byte ?from on. Unlike `logs?follow` it holds none of a browser's few connections. */
bool page_output(struct http_call *call, struct error *err)
{
    const size_t stream = same_text(flag_text(&call->query, "stream"), "stderr");
    struct output_position from = {.attempt = 1};
    OWNED(job_state) struct job_state job = {0};
    OWNED(outputs) struct outputs outputs = {0};
    if (!flag_integer(&call->query, "attempt", 1, INT32_MAX, &from.attempt, err) ||
        !flag_integer(&call->query, "from", 0, INT64_MAX, &from.read_bytes[stream], err) ||
        !client_job_state(&call->caller, call->id, &job, err) ||
        !CLIENT_CALL(results->output, &call->caller, &job, &from, &outputs, err))
        return false;
    const struct buffer *piece = &outputs.both[stream];
    return http_reply_bytes(call, 200, "text/plain; charset=utf-8", buffer_text(piece),
                            (size_t)min64((int64_t)piece->size, OUTPUT_PIECE_BYTES));
}

bool page_job(struct http_call *call, struct error *err)
{
    return reply(call, live_job(&call->caller, call->id, err));
}

bool page_review(struct http_call *call, struct error *err)
{
    return reply(call, live_review(&call->caller, call->id, err));
}
