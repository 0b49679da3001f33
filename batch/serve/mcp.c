/* /mcp: the Model Context Protocol over Streamable HTTP. A reply is one JSON message, or a stream of events if there
 * are notifications too. There is no GET, because the server sends nothing unasked. */
#include "batch/serve/serve.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "batch/input/attachments.h"
#include "batch/output/record.h"
#include "batch/serve/mcp_sessions.h"
#include "jobs/base/thread.h"

#define SIGN_OF_LIFE_MS (15 * SECOND_MS)

/* One message of the client's, and what is to go back. */
struct post {
    struct mcp_session *session;
    struct recipient recipient;
    struct mirrored mirrored;
    char *name;
    bool stateless;
    int wake_fd;

    pthread_mutex_t lock; /* guards all below */
    struct strings unsent;
    bool has_notified;
    bool done;
};

/* In the stateless revision, to hang up is to cancel. In the others it may be an accident. */
static void post_free(void *context)
{
    struct post *post = context;
    if (post->session)
        protocol_abandon(mcp_session_protocol(post->session), &post->recipient, post->stateless);
    mcp_session_cleanup(&post->session);
    fd_cleanup(&post->wake_fd);
    strings_cleanup(&post->unsent);
    free(post->name);
    free(post);
}

DEFINE_OWNED(post, struct post, post_free)

static void queue_message(void *context, const json_t *message)
{
    struct post *post = context;
    OWNED(buffer) struct buffer text = {0};
    record_append_json(&text, message);
    LOCKED(&post->lock);
    strings_add(&post->unsent, text.data);
    if (json_object_get(message, "method")) { /* an answer is followed by mark_done */
        post->has_notified = true;
        eventfd_write(post->wake_fd, 1);
    }
}

static void mark_done(void *context)
{
    struct post *post = context;
    LOCKED(&post->lock);
    post->done = true;
    eventfd_write(post->wake_fd, 1);
}

static bool is_done(struct post *post)
{
    LOCKED(&post->lock);
    return post->done;
}

/* Returns when there may be something to send, and at least as often as a proxy needs to see life. */
static bool await_news(struct http_call *call, struct post *post, struct error *err)
{
    if (is_done(post))
        return true;
    struct pollfd watched[] = {{post->wake_fd, POLLIN, 0}, {http_stop_fd(call), POLLIN, 0}};
    poll(watched, COUNT_OF(watched), SIGN_OF_LIFE_MS);
    eventfd_read(post->wake_fd, &(eventfd_t){0});
    return !watched[1].revents || is_done(post) || error_transient(err, "the server is stopping");
}

/* False if there were none. */
static bool take_events(struct post *post, struct buffer *out)
{
    LOCKED(&post->lock);
    OWNED(strings) struct strings messages = post->unsent;
    post->unsent = (struct strings){0};
    for (size_t i = 0; i < messages.count; i++)
        buffer_printf(out, "data: %s\n\n", messages.items[i]);
    return messages.count > 0;
}

static bool next_events(struct http_call *call, void *context, struct buffer *out, struct error *err)
{
    struct post *post = context;
    if (take_events(post, out))
        return true;
    if (!await_news(call, post, err))
        return false;
    const bool done = is_done(post);
    if (!take_events(post, out) && !done)
        buffer_add(out, ":\n\n");
    return true;
}

/* A client may send any value as =?base64?...?= */
static char *header_decoded(const char *value)
{
    static const char start[] = "=?base64?", end[] = "?=";
    if (!value || !starts_with(value, start) || !ends_with(value + strlen(start), end))
        return xstrdup(value);
    OWNED(json) json_t *inner = json_lossy_string(value + strlen(start), strlen(value) - strlen(start) - strlen(end));
    OWNED(buffer) struct buffer bytes = {0};
    return content_decode(inner, true, "", &bytes, IGNORED_ERROR) && strlen(buffer_text(&bytes)) == bytes.size
               ? buffer_take(&bytes)
               : NULL;
}

static struct post *post_new(struct http_call *call, struct error *err)
{
    const char *version = http_call_header(call, "mcp-protocol-version");
    const char *id = http_call_header(call, "mcp-session-id");
    OWNED(post) struct post *post = xcalloc(1, sizeof(*post));
    *post = (struct post){
        .recipient = {post, queue_message, mark_done, .mirrored = &post->mirrored},
        .name = header_decoded(http_call_header(call, "mcp-name")),
        .stateless = same_text(version, STATELESS_VERSION),
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    post->mirrored = (struct mirrored){version, http_call_header(call, "mcp-method"), post->name};
    if (post->wake_fd < 0)
        error_errno(err, "cannot take the message");
    else
        post->session = post->stateless ? mcp_session_stateless(call, err)
                        : id            ? mcp_session_find(call, id, err)
                                        : mcp_session_open(call, err);
    return post->session ? TAKE(post) : NULL;
}

/* After a handshake, 404 would say that the session has ended. */
static unsigned status_of(const struct post *post)
{
    if (post->recipient.refusal == RPC_METHOD_NOT_FOUND)
        return post->stateless ? 404 : 200;
    return post->recipient.refusal ? 400 : 200;
}

/* False if it takes a stream. */
static bool reply_whole(struct http_call *call, struct post *post)
{
    LOCKED(&post->lock);
    return post->done && !post->has_notified && post->unsent.count &&
           http_reply_text(call, status_of(post), "application/json", post->unsent.items[0]);
}

bool mcp_post(struct http_call *call, struct error *err)
{
    OWNED(post) struct post *post = post_new(call, err);
    if (!post)
        return false;
    struct protocol *protocol = mcp_session_protocol(post->session);
    const bool was_initialised = protocol_is_initialised(protocol);
    {
        OWNED(line) struct line message = {0};
        line_add(&message, call->body, call->body_size);
        protocol_take(protocol, &message, &post->recipient);
    }
    if (!was_initialised && protocol_is_initialised(protocol))
        http_reply_header(call, "Mcp-Session-Id", mcp_session_keep(post->session));
    if (is_done(post) && !post->unsent.count)
        return http_reply_bytes(call, 202, NULL, NULL, 0);
    return await_news(call, post, err) &&
           (reply_whole(call, post) ||
            (http_reply_header(call, "X-Accel-Buffering", "no") &&
             http_reply_stream(call, "text/event-stream", next_events, TAKE(post), post_free)));
}

bool mcp_delete(struct http_call *call, struct error *err)
{
    const char *id = http_call_header(call, "mcp-session-id");
    if (!id)
        return error_invalid(err, "name the session in the header Mcp-Session-Id");
    OWNED(mcp_session) struct mcp_session *session = mcp_session_find(call, id, err);
    if (session)
        mcp_session_end(session);
    return session && http_reply_bytes(call, 204, NULL, NULL, 0);
}
