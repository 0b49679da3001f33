#include "runtimes/docker_guard/listener.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "jobs/base/unix_socket.h"
#include "runtimes/docker_guard/client.h"

/* A sandbox takes two or three. */
enum { CLIENTS_MAX = 2048, BUSY_PAUSE_MS = 50 };

struct connection {
    const struct guard_settings *settings;
    atomic_int *client_count;
    int fd;
};

static void *connection_thread(void *context)
{
    struct connection *connection = context;
    guard_serve_client(connection->settings, connection->fd);
    close(connection->fd);
    --*connection->client_count;
    free(connection);
    return NULL;
}

static bool accept_client(const struct guard_settings *settings, int listener_fd, atomic_int *client_count)
{
    int fd = *client_count < CLIENTS_MAX ? accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    struct connection *connection = xcalloc(1, sizeof(*connection));
    *connection = (struct connection){settings, client_count, fd};
    ++*client_count;
    if (thread_start(NULL, connection_thread, connection, IGNORED_ERROR))
        return true;
    --*client_count;
    close(fd);
    free(connection);
    return false;
}

static bool open_listener(int fd, const char *path, mode_t mode, struct error *err)
{
    struct sockaddr_un address;
    if (!socket_address(path, &address, err))
        return false;
    if (fd < 0 || !socket_bind_path(fd, &address, mode) || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen on %s", path);
    return true;
}

bool guard_listen(const struct guard_settings *settings, const char *path, mode_t mode, int stop_fd, struct error *err)
{
    OWNED_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (!open_listener(fd, path, mode, err))
        return false;
    OWNED_MEMORY char *greeting = xasprintf("docker-guard listens on %s, in front of %s", path, settings->daemon_path);
    settings->log(greeting);

    /* Never freed: threads outlive this call. */
    atomic_int *client_count = xcalloc(1, sizeof(*client_count));
    struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = stop_fd, .events = POLLIN}};
    while (TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1)) > 0 && !fds[1].revents)
        if (!accept_client(settings, fd, client_count))
            clock_sleep_ms(BUSY_PAUSE_MS);
    unlink(path);
    return true;
}
