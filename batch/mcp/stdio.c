#include "batch/mcp/stdio.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "batch/mcp/server.h"
#include "batch/mcp/stdout_queue.h"
#include "jobs/base/signals.h"

/* With this much unread by the client, its further requests wait. */
#define BACKLOG_BYTES_MAX (32 * MIB)

struct streams {
    struct mcp_server *server;
    struct recipient client;
    struct line line;
    struct stdout_queue out_queue;
    int wake_fd;
};

static void send_message(void *context, const json_t *message)
{
    struct streams *streams = context;
    stdout_queue_add(&streams->out_queue, message);
    if (stdout_queue_flush(&streams->out_queue))
        eventfd_write(streams->wake_fd, 1);
}

static void take_lines(struct streams *streams, const char *data, size_t size)
{
    struct line *line = &streams->line;
    for (size_t done = 0; done < size;) {
        bool whole;
        done += line_take(line, data + done, size - done, &whole);
        if (whole && (line->excess || strspn(buffer_text(&line->text), " \t\r") < line->text.size))
            protocol_take(mcp_server_protocol(streams->server), line, &streams->client);
        if (whole)
            line_cleanup(line);
    }
}

/* False at the end of the input. */
static bool read_input(struct streams *streams)
{
    char chunk[64 * 1024];
    ssize_t size = read(STDIN_FILENO, chunk, sizeof(chunk));
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    take_lines(streams, size > 0 ? chunk : "\n", size > 0 ? (size_t)size : 1);
    return size > 0;
}

static void loop(struct streams *streams, int signal_fd)
{
    enum { INPUT, OUTPUT, SIGNALS, WAKE };
    for (int64_t backlog; (backlog = stdout_queue_flush(&streams->out_queue)) >= 0;) {
        struct pollfd watched[] = {
            [INPUT] = {backlog < BACKLOG_BYTES_MAX ? STDIN_FILENO : -1, POLLIN, 0},
            [OUTPUT] = {STDOUT_FILENO, backlog ? POLLOUT : 0, 0},
            [SIGNALS] = {signal_fd, POLLIN, 0},
            [WAKE] = {streams->wake_fd, POLLIN, 0},
        };
        poll(watched, COUNT_OF(watched), -1);
        eventfd_t count;
        if (watched[WAKE].revents)
            eventfd_read(streams->wake_fd, &count);
        if (watched[SIGNALS].revents || (watched[OUTPUT].revents & ~POLLOUT) ||
            (watched[INPUT].revents && !read_input(streams)))
            return;
    }
}

bool mcp_serve_stdio(const struct mcp_settings *settings, struct error *err)
{
    OWNED_FD int signal_fd = signals_open(err);
    if (signal_fd < 0)
        return false;
    OWNED_FD int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return error_errno(err, "cannot start the server");

    struct streams streams = {
        .client = {.context = &streams, .send = send_message},
        .out_queue = {.fd = STDOUT_FILENO, .lock = PTHREAD_MUTEX_INITIALIZER},
        .wake_fd = wake_fd,
    };
    streams.server = mcp_server_new(settings, &streams.client);
    loop(&streams, signal_fd);
    mcp_server_free(streams.server);
    line_cleanup(&streams.line);
    stdout_queue_cleanup(&streams.out_queue);
    return true;
}
