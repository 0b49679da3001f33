/* HTTP/1 messages on a blocking socket. A message is parsed and then written afresh, never passed on as it came, so
 * the next hop cannot see other boundaries than we did. */
#pragma once

#include <llhttp.h>

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

struct http_message {
    const char *method;   /* of a request */
    struct buffer target; /* of a request */
    int status;           /* of a response */
    struct strings names; /* of the headers */
    struct strings values;
    int64_t length_bytes; /* -1 without a Content-Length */
    bool chunked;
    bool old; /* HTTP/1.0 */
    bool keep_alive;
    struct buffer body; /* what has arrived, for the caller to consume */
    bool invited;       /* an Expect header, if there was one, has been answered */
    bool has_head;
    bool complete;
};

/* Starts as {.fd = ..., .type = HTTP_REQUEST or HTTP_RESPONSE}, and borrows the socket. */
struct http_reader {
    int fd;
    llhttp_type_t type;
    bool expect_no_body; /* the next response answers a HEAD */
    struct http_message message;
    struct buffer unread; /* what follows the message */
    llhttp_t parser;
    const char *parsed;        /* what the parser is reading: `unread`, or a copy of it */
    struct buffer name, value; /* the header being read */
    size_t head_bytes;         /* of its target, names and values so far */
};

/* Reads the next message's head. Bad syntax is an ERROR_INVALID; anything else means that the peer has gone. */
MUST_CHECK bool http_read_head(struct http_reader *reader, struct error *err);
/* Reads once, and adds what that brought to `body`. Only for a message that is not complete. */
MUST_CHECK bool http_read_more(struct http_reader *reader, struct error *err);
void http_reader_cleanup(struct http_reader *reader);

/* The first value of a header, or NULL. */
const char *http_header(const struct http_message *message, const char *name);
/* True for a header that is about one connection or one message's framing. */
bool http_is_hop_header(const char *name);
/* True for a header that a proxy passes on: no hop header, and none that the message's Connection names. */
bool http_passes_on(const struct http_message *message, const char *name);
/* True when the text can stand as a header's name, or as its value. */
bool http_is_token(const char *text);
bool http_is_value(const char *text);

/* False where a response with that status to that request has no body, whatever its headers say. */
bool http_has_body(const struct http_message *request, int status);
/* Answers an Expect header, once. */
bool http_invite_body(struct http_reader *client);
/* Writes a last response of our own. The reason is in the status line, which is all that most clients show of a failed
 * CONNECT; it is the body too if that is NULL. */
void http_answer(int fd, int status, const char *reason, const char *type, const char *body);
/* Writes a piece of a body. An empty one writes nothing. */
bool http_write_body(int fd, bool chunked, const void *data, size_t size);
bool http_end_body(int fd, bool chunked);
/* Stops writing, and reads on for a moment: closing with unread input would reset the connection, and could take
 * the last answer with it. */
void http_linger(int fd);
