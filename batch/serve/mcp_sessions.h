/* The MCP servers behind /mcp. Each belongs to one token. A client that makes a handshake gets its own server, with a
 * session id. All of a token's stateless requests share one more. Safe from several threads. */
#pragma once

#include "batch/http/call.h"
#include "batch/mcp/server.h"

enum { SESSION_ID_DIGITS = 32, SESSIONS_PER_TOKEN_MAX = 64 };
#define SESSION_IDLE_MS HOUR_MS

struct mcp_session;

/* Each of these three functions returns a session that the caller must release. mcp_session_open makes a new one, which
 * no other request can find until mcp_session_keep. A search by id fails with CODE_NOT_FOUND if the session is missing
 * or belongs to another token. */
struct mcp_session *mcp_session_open(struct http_call *call, struct error *err);
struct mcp_session *mcp_session_stateless(struct http_call *call, struct error *err);
struct mcp_session *mcp_session_find(struct http_call *call, const char *id, struct error *err);

struct protocol *mcp_session_protocol(const struct mcp_session *session);
/* Keeps the session for later requests, and returns its id. If the token then has too many sessions, the one that was
 * idle longest ends. */
const char *mcp_session_keep(struct mcp_session *session);
/* Cancels its calls. Its sandboxes go with the last release. */
void mcp_session_end(struct mcp_session *session);
void mcp_session_release(struct mcp_session *session);
DEFINE_OWNED(mcp_session, struct mcp_session, mcp_session_release)

/* For a server that takes no more requests. */
void mcp_sessions_end_all(void);
