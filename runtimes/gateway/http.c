#include "runtimes/gateway/http.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/files.h"

enum { READ_BYTES = 64 * 1024, HEAD_MAX_BYTES = 80 * 1024, HEADERS_MAX = 256, LINGER_MS = 2 * SECOND_MS };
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

/* Where a piece that the parser reports is in `unread`. */
static const char *original(const struct http_reader *reader, const char *data)
{
    return reader->unread.data + (data - reader->parsed);
}

/* llhttp sets no limit on a head. Names and values that come after the head are trailers, which are dropped. */
static int add_to_head(struct http_reader *reader, struct buffer *part, const char *data, size_t size)
{
    reader->head_bytes += size;
    if (reader->head_bytes > HEAD_MAX_BYTES || memchr(data, '\0', size))
        return PARSE_FAIL;
    if (!reader->message.has_head)
        buffer_append(part, original(reader, data), size);
    return PARSE_ON;
}

static int on_target(llhttp_t *parser, const char *data, size_t size)
{
    struct http_reader *reader = parser->data;
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)data[i]))
            return PARSE_FAIL;
    return add_to_head(reader, &reader->message.target, data, size);
}

static int on_name(llhttp_t *parser, const char *data, size_t size)
{
    struct http_reader *reader = parser->data;
    return add_to_head(reader, &reader->name, data, size);
}

static int on_value(llhttp_t *parser, const char *data, size_t size)
{
    struct http_reader *reader = parser->data;
    return add_to_head(reader, &reader->value, data, size);
}

static int on_header_end(llhttp_t *parser)
{
    struct http_reader *reader = parser->data;
    struct http_message *message = &reader->message;
    if (message->has_head)
        return PARSE_ON;
    const char *name = buffer_text(&reader->name), *value = buffer_text(&reader->value);
    bool is_unknown_coding = strcasecmp(name, "Transfer-Encoding") == 0 && strcasecmp(value, "chunked") != 0;
    if (!http_is_token(name) || !http_is_value(value) || is_unknown_coding || message->names.count == HEADERS_MAX)
        return PARSE_FAIL;
    strings_add(&message->names, name);
    strings_add(&message->values, value);
    buffer_cleanup(&reader->name);
    buffer_cleanup(&reader->value);
    return PARSE_ON;
}

static int on_head(llhttp_t *parser)
{
    struct http_reader *reader = parser->data;
    struct http_message *message = &reader->message;
    bool has_length = parser->flags & F_CONTENT_LENGTH;
    if (has_length && parser->content_length > INT64_MAX)
        return PARSE_FAIL;
    message->method = llhttp_method_name(parser->method);
    message->status = parser->status_code;
    message->length_bytes = has_length ? (int64_t)parser->content_length : -1;
    message->chunked = parser->flags & F_CHUNKED;
    message->old = parser->http_major == 0 || (parser->http_major == 1 && parser->http_minor == 0);
    message->keep_alive = !message->old && llhttp_should_keep_alive(parser);
    message->has_head = true;
    return reader->expect_no_body ? PARSE_NO_BODY : PARSE_ON;
}

static int on_body(llhttp_t *parser, const char *data, size_t size)
{
    struct http_reader *reader = parser->data;
    buffer_append(&reader->message.body, original(reader, data), size);
    return PARSE_ON;
}

static int on_complete(llhttp_t *parser)
{
    struct http_reader *reader = parser->data;
    reader->message.complete = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_url = on_target,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_header_value_complete = on_header_end,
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
    if (!unread->size) {
        llhttp_finish(&reader->parser); /* completes a response that has no length */
        return reader->message.complete || error_set(err, "the connection closed before the HTTP message ended");
    }
    /* curl sends a query such as ?q=é as it is typed, which llhttp 9 refuses. So it parses a head in ASCII. */
    OWNED(buffer) struct buffer ascii = {0};
    buffer_append(&ascii, unread->data, reader->message.has_head ? 0 : unread->size);
    for (size_t i = 0; i < ascii.size; i++)
        if (ascii.data[i] & 0x80)
            ascii.data[i] = '~';
    reader->parsed = ascii.size ? ascii.data : unread->data;
    llhttp_errno_t result = llhttp_execute(&reader->parser, reader->parsed, unread->size);
    if (reader->head_bytes > HEAD_MAX_BYTES)
        return error_invalid(err, "its target and headers are larger than the limit of 80K");
    if (result != HPE_OK && result != HPE_PAUSED)
        return error_invalid(err, "this is not valid HTTP (%s)", llhttp_errno_name(result));
    const char *end = result == HPE_PAUSED ? llhttp_get_error_pos(&reader->parser) : reader->parsed + unread->size;
    buffer_consume(unread, (size_t)(end - reader->parsed));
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
    reader->head_bytes = 0;
}

bool http_read_head(struct http_reader *reader, struct error *err)
{
    forget_message(reader);
    llhttp_init(&reader->parser, reader->type, &callbacks);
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
