#include "batch/serve/mcp_sessions.h"

#include <stdlib.h>

#include "batch/client/bearer.h"
#include "jobs/base/thread.h"

/* All of a token's stateless clients share these. */
enum { STATELESS_CALLS_MAX = 1024 };

struct mcp_session {
    char id[SESSION_ID_DIGITS + 1]; /* empty for the stateless one */
    struct bearer *bearer;
    struct mcp_settings settings;
    struct mcp_server *server;

    /* Guarded by the lock. */
    size_t holders; /* requests, and the list */
    int64_t used_ms;
    struct mcp_session *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mcp_session *kept;

/* Closing sandboxes takes a while, so the lock must not be held. */
void mcp_session_release(struct mcp_session *session)
{
    {
        LOCKED(&lock);
        session->used_ms = clock_steady_ms();
        if (--session->holders)
            return;
    }
    if (session->server)
        mcp_server_free(session->server);
    mcp_settings_cleanup(&session->settings);
    bearer_free(session->bearer);
    free(session);
}

static struct mcp_session *open_with(struct http_call *call, size_t calls_max, struct error *err)
{
    OWNED(mcp_session) struct mcp_session *session = xcalloc(1, sizeof(*session));
    session->holders = 1;
    if (!(session->bearer = http_identify(call, err)))
        return NULL;
    session->settings = (struct mcp_settings){
        .envelope = session->bearer->envelope,
        .host = &session->bearer->caller,
        .keeps_no_sandboxes = !call->server->has_worker,
        .only_reads = session->bearer->token.role == ROLE_READ,
        .calls_max = calls_max,
        .wait_ms = MCP_WAIT_MS,
    };
    if (!mcp_settings_complete(&session->settings, err))
        return NULL;
    session->server = mcp_server_new(&session->settings, NULL);
    return TAKE(session);
}

struct mcp_session *mcp_session_open(struct http_call *call, struct error *err)
{
    return open_with(call, MCP_CALLS_MAX, err);
}

struct protocol *mcp_session_protocol(const struct mcp_session *session)
{
    return mcp_server_protocol(session->server);
}

/* The lock must be held, here and in the next three. */
static struct mcp_session *hold(struct mcp_session *session)
{
    if (session)
        session->holders++;
    return session;
}

static struct mcp_session *look_up(int64_t token_id, const char *id)
{
    struct mcp_session *session = kept;
    while (session && !(session->bearer->token.id == token_id && same_text(session->id, id)))
        session = session->next;
    return session;
}

static void add(struct mcp_session *session)
{
    session->next = kept;
    kept = hold(session);
}

static int64_t idle_since_ms(const struct mcp_session *session)
{
    return session->holders > 1 ? NEVER_MS : session->used_ms;
}

void mcp_session_end(struct mcp_session *session)
{
    mcp_server_stop(session->server);
    LOCKED(&lock);
    struct mcp_session **link = &kept;
    while (*link && *link != session)
        link = &(*link)->next;
    if (*link) {
        *link = session->next;
        session->holders--;
    }
}

/* One that has been idle since before `time_ms`, held; or NULL. */
static struct mcp_session *find_idle(int64_t time_ms)
{
    LOCKED(&lock);
    struct mcp_session *session = kept;
    while (session && idle_since_ms(session) > time_ms)
        session = session->next;
    return hold(session);
}

static void end_idle(int64_t time_ms)
{
    for (struct mcp_session *session; (session = find_idle(time_ms)); mcp_session_release(session))
        mcp_session_end(session);
}

/* Kept sandboxes expire by themselves, so nothing is lost by noticing this only at the next request. */
static void end_expired(void)
{
    end_idle(clock_steady_ms() - SESSION_IDLE_MS);
}

void mcp_sessions_end_all(void)
{
    end_idle(NEVER_MS);
}

static struct mcp_session *find(const struct http_call *call, const char *id)
{
    end_expired();
    LOCKED(&lock);
    return hold(look_up(call->caller.token->id, id));
}

struct mcp_session *mcp_session_find(struct http_call *call, const char *id, struct error *err)
{
    struct mcp_session *session = *id ? find(call, id) : NULL;
    if (!session)
        error_as(err, CODE_NOT_FOUND, "there is no such session, or it has ended; send initialize without its id");
    return session;
}

struct mcp_session *mcp_session_stateless(struct http_call *call, struct error *err)
{
    struct mcp_session *found = find(call, "");
    OWNED(mcp_session) struct mcp_session *opened = found ? NULL : open_with(call, STATELESS_CALLS_MAX, err);
    if (!opened)
        return found;
    LOCKED(&lock);
    if ((found = look_up(call->caller.token->id, ""))) /* another request was quicker */
        return hold(found);
    add(opened);
    return TAKE(opened);
}

/* Gives the session that has to make room, held; or NULL. */
static struct mcp_session *admit(struct mcp_session *session)
{
    LOCKED(&lock);
    struct mcp_session *oldest = NULL;
    size_t count = 0;
    for (struct mcp_session *other = kept; other; other = other->next) {
        if (!*other->id || other->bearer->token.id != session->bearer->token.id)
            continue;
        count++;
        if (!oldest || idle_since_ms(other) <= idle_since_ms(oldest))
            oldest = other;
    }
    add(session);
    return count < SESSIONS_PER_TOKEN_MAX ? NULL : hold(oldest);
}

const char *mcp_session_keep(struct mcp_session *session)
{
    end_expired();
    random_hex(session->id, SESSION_ID_DIGITS);
    OWNED(mcp_session) struct mcp_session *oldest = admit(session);
    if (oldest)
        mcp_session_end(oldest);
    return session->id;
}
