#include "runtimes/gateway/http.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/files.h"

enum { READ_BYTES = 64 * 1024, HEADERS_MAX = 256, LINGER_MS = 2 * SECOND_MS };
/* What the parser's callbacks return. */
enum { PARSE_ON = 0, PARSE_NO_BODY = 1, PARSE_FAIL = -1 };

bool http_is_token(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("!#$%&'*+-.^_`|~", *c))
            return false;
    return *text;
}

bool http_is_value(const char *text)
{
    for (const char *c = text; *c; c++)
        if (iscntrl((unsigned char)*c) && *c != '\t')
            return false;
    return true;
}

static bool end_header(struct http_reader *reader)
{
    struct http_message *message = &reader->message;
    const char *name = buffer_text(&reader->name), *value = buffer_text(&reader->value);
    if (!http_is_token(name) || !http_is_value(value) || strlen(value) != reader->value.size ||
        message->names.count == HEADERS_MAX)
        return false;
    /* The parser undoes no other coding. */
    if (strcasecmp(name, "Transfer-Encoding") == 0 && strcasecmp(value, "chunked") != 0)
        return false;
    strings_add(&message->names, name);
    strings_add(&message->values, value);
    buffer_cleanup(&reader->name);
    buffer_cleanup(&reader->value);
    reader->in_value = false;
    return true;
}

static int on_target(http_parser *parser, const char *data, size_t size)
{
    struct http_reader *reader = parser->data;
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)data[i]))
            return PARSE_FAIL;
    buffer_append(&reader->message.target, data, size);
    return PARSE_ON;
}

/* Names and values that come after the head are trailers, which are dropped. */
static int on_name(http_parser *parser, const char *data, size_t size)
{
    struct http_reader *reader = parser->data;
    if (reader->in_value && !end_header(reader))
        return PARSE_FAIL;
    if (!reader->message.has_head)
        buffer_append(&reader->name, data, size);
    return PARSE_ON;
}

static int on_value(http_parser *parser, const char *data, size_t size)
{
    struct http_reader *reader = parser->data;
    reader->in_value = !reader->message.has_head;
    if (reader->in_value)
        buffer_append(&reader->value, data, size);
    return PARSE_ON;
}

static int on_head(http_parser *parser)
{
    struct http_reader *reader = parser->data;
    struct http_message *message = &reader->message;
    bool has_length = parser->flags & F_CONTENTLENGTH;
    if ((reader->name.size && !end_header(reader)) || (has_length && parser->content_length > INT64_MAX))
        return PARSE_FAIL;
    message->method = http_method_str(parser->method);
    message->status = parser->status_code;
    message->length_bytes = has_length ? (int64_t)parser->content_length : -1;
    message->chunked = parser->flags & F_CHUNKED;
    message->old = parser->http_major == 0 || (parser->http_major == 1 && parser->http_minor == 0);
    message->keep_alive = !message->old && http_should_keep_alive(parser);
    message->has_head = true;
    return reader->expect_no_body ? PARSE_NO_BODY : PARSE_ON;
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
    struct http_reader *reader = parser->data;
    buffer_append(&reader->message.body, data, size);
    return PARSE_ON;
}

static int on_complete(http_parser *parser)
{
    struct http_reader *reader = parser->data;
    reader->message.complete = true;
    http_parser_pause(parser, 1);
    return PARSE_ON;
}

static const http_parser_settings callbacks = {
    .on_url = on_target,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_headers_complete = on_head,
    .on_body = on_body,
    .on_message_complete = on_complete,
};

bool http_read_more(struct http_reader *reader, struct error *err)
{
    struct buffer *unread = &reader->unread;
    if (!unread->size) {
        ssize_t got = TEMP_FAILURE_RETRY(read(reader->fd, buffer_reserve(unread, READ_BYTES), READ_BYTES));
        if (got < 0)
            return error_errno(err, "reading an HTTP message");
        buffer_resize(unread, (size_t)got);
    }
    /* No bytes tell the parser of the end, which completes a response without a length. */
    bool ended = !unread->size;
    size_t parsed = http_parser_execute(&reader->parser, &callbacks, unread->data, unread->size);
    buffer_consume(unread, ended ? 0 : parsed); /* at an untimely end it returns 1 */
    if (reader->message.complete)
        return true;
    if (ended)
        return error_set(err, "the connection closed before the HTTP message ended");
    if (HTTP_PARSER_ERRNO(&reader->parser) != HPE_OK)
        return error_invalid(err, "this is not valid HTTP (%s)", http_errno_name(HTTP_PARSER_ERRNO(&reader->parser)));
    return true;
}

static void forget_message(struct http_reader *reader)
{
    buffer_cleanup(&reader->message.target);
    strings_cleanup(&reader->message.names);
    strings_cleanup(&reader->message.values);
    buffer_cleanup(&reader->message.body);
    buffer_cleanup(&reader->name);
    buffer_cleanup(&reader->value);
    reader->message = (struct http_message){0};
    reader->in_value = false;
}

bool http_read_head(struct http_reader *reader, struct error *err)
{
    forget_message(reader);
    http_parser_init(&reader->parser, reader->type);
    reader->parser.data = reader;
    while (!reader->message.has_head)
        if (!http_read_more(reader, err))
            return false;
    return true;
}

void http_reader_cleanup(struct http_reader *reader)
{
    forget_message(reader);
    buffer_cleanup(&reader->unread);
}

const char *http_header(const struct http_message *message, const char *name)
{
    for (size_t i = 0; i < message->names.count; i++)
        if (strcasecmp(message->names.items[i], name) == 0)
            return message->values.items[i];
    return NULL;
}

bool http_is_hop_header(const char *name)
{
    static const char *const names[] = {
        "Connection",
        "Content-Length",
        "Expect",
        "Host",
        "HTTP2-Settings",
        "Keep-Alive",
        "Proxy-Authenticate",
        "Proxy-Authorization",
        "Proxy-Connection",
        "TE",
        "Trailer",
        "Transfer-Encoding",
        "Upgrade",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return true;
    return false;
}

static bool lists(const char *list, const char *name)
{
    for (size_t size; *list; list += size + (list[size] != '\0')) {
        size = strcspn(list, ", \t");
        if (size == strlen(name) && strncasecmp(list, name, size) == 0)
            return true;
    }
    return false;
}

bool http_passes_on(const struct http_message *message, const char *name)
{
    for (size_t i = 0; i < message->names.count; i++)
        if (strcasecmp(message->names.items[i], "Connection") == 0 && lists(message->values.items[i], name))
            return false;
    return !http_is_hop_header(name);
}

bool http_has_body(const struct http_message *request, int status)
{
    return !same_text(request->method, "HEAD") && status != HTTP_STATUS_NO_CONTENT &&
           status != HTTP_STATUS_NOT_MODIFIED;
}

bool http_invite_body(struct http_reader *client)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    bool due = !client->message.invited && http_header(&client->message, "Expect");
    client->message.invited = true;
    return !due || write_all(client->fd, go_on, strlen(go_on));
}

void http_answer(int fd, int status, const char *reason, const char *type, const char *body)
{
    OWNED_MEMORY char *line = xstrdup(reason);
    for (char *c = line; *c; c++)
        if (!isprint((unsigned char)*c))
            *c = '?';
    const char *text = body ? body : line;
    OWNED_MEMORY char *response =
        xasprintf("HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s\n", status,
                  line, type, strlen(text) + 1, text);
    write_all(fd, response, strlen(response));
}

bool http_write_body(int fd, bool chunked, const void *data, size_t size)
{
    if (!chunked || !size)
        return write_all(fd, data, size);
    OWNED(buffer) struct buffer chunk = {0};
    buffer_printf(&chunk, "%zx\r\n", size);
    buffer_append(&chunk, data, size);
    buffer_add(&chunk, "\r\n");
    return write_all(fd, chunk.data, chunk.size);
}

bool http_end_body(int fd, bool chunked)
{
    static const char last_chunk[] = "0\r\n\r\n";
    return !chunked || write_all(fd, last_chunk, strlen(last_chunk));
}

void http_linger(int fd)
{
    shutdown(fd, SHUT_WR);
    int64_t deadline_ms = clock_steady_ms() + LINGER_MS;
    struct pollfd entry = {.fd = fd, .events = POLLIN};
    char dropped[READ_BYTES];
    while (clock_steady_ms() < deadline_ms && poll(&entry, 1, clock_poll_timeout(deadline_ms)) > 0 &&
           read(fd, dropped, sizeof(dropped)) > 0)
        continue;
}
