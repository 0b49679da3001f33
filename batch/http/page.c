/* The live page at /, and the routes that its script calls. Those are private to the page, and may change with it. */
#include "batch/http/routes.h"

#include <string.h>

#include "batch/report/document.h"
#include "batch/report/live.h"

/* The search box takes 100 characters. */
enum { SEARCH_BYTES_MAX = 400 };

bool page_document(struct http_call *call, struct error *err)
{
    const struct caller *caller = &call->caller;
    OWNED(json)
    json_t *viewer = json_pack("{so so sb}", "name", json_lossy_text(caller->token->name), "scope",
                               json_lossy_text(caller->confined ? caller->envelope->scope : NULL), "approves",
                               caller_check_right(caller, RIGHT_REVIEW, err));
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
    return reply(call, live_overview(&call->caller, err));
}

bool page_search(struct http_call *call, struct error *err)
{
    const char *text = flag_text(&call->query, "text");
    int64_t before = 0;
    if (!text || strlen(text) > SEARCH_BYTES_MAX)
        return error_invalid(err, "?text must hold what to look for, in at most %d bytes", SEARCH_BYTES_MAX);
    return flag_integer(&call->query, "before", 1, INT64_MAX, &before, err) &&
           reply(call, live_search(&call->caller, text, before, err));
}

bool page_job(struct http_call *call, struct error *err)
{
    return reply(call, live_job(&call->caller, call->id, err));
}

bool page_review(struct http_call *call, struct error *err)
{
    return reply(call, live_review(&call->caller, call->id, err));
}
