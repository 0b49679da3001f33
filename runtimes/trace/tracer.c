#include "runtimes/trace/tracer.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "jobs/base/thread.h"
#include "runtimes/trace/points.h"

/* The socket holds about 200K, or 300 small messages, unless the host's net.core.wmem_default was raised. */
enum { MESSAGE_BYTES = 256 * 1024, BATCH_MESSAGES = 512, FINAL_MESSAGES = 64 * 1024 };
/* Waking for each message would cost the job more than sending it does. So after a batch the reader lets more gather.
 */
enum { GATHER_MS = 2 };

struct tracer {
    char endpoint[40]; /* "@" stands for the NUL of an abstract socket, whose name has no folder to be too long */
    int listening_fd;
    int closing_fd;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* for the rest */
    int fd;               /* -1 before gVisor has connected, and after it has gone */
    struct recorder *recorder;
    uint8_t message[MESSAGE_BYTES];
};

/* False once the tracer is closing. */
static bool await_input(const struct tracer *tracer, int fd)
{
    struct pollfd watched[] = {{tracer->closing_fd, POLLIN, 0}, {fd, POLLIN, 0}};
    while (poll(watched, COUNT_OF(watched), -1) < 0 && errno == EINTR)
        continue;
    return !watched[0].revents;
}

/* Any user of the host can connect to an abstract socket. -1 once the tracer is closing. */
static int accept_own_user(const struct tracer *tracer)
{
    while (await_input(tracer, tracer->listening_fd)) {
        OWNED_FD int fd = accept4(tracer->listening_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        struct ucred peer;
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
            break;
        if (fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
            peer.uid == geteuid())
            return TAKE_FD(fd);
    }
    return -1;
}

static bool shake_hands(const struct tracer *tracer, int fd)
{
    char theirs[64]; /* a later version would still speak ours */
    return await_input(tracer, fd) && recv(fd, theirs, sizeof(theirs), 0) > 0 &&
           send(fd, POINTS_HANDSHAKE, strlen(POINTS_HANDSHAKE), MSG_NOSIGNAL) > 0;
}

/* With the lock held. False if gVisor has gone, or has not come. */
static bool read_waiting(struct tracer *tracer, int max_count)
{
    for (int count = 0; count < max_count; count++) {
        const ssize_t size = recv(tracer->fd, tracer->message, sizeof(tracer->message), MSG_TRUNC);
        if (size <= 0)
            return size < 0 && (errno == EAGAIN || errno == EINTR);
        /* One that was cut short is passed on as unreadable. */
        recorder_read(tracer->recorder, tracer->message, size <= MESSAGE_BYTES ? (size_t)size : 0);
    }
    return true;
}

static bool read_batch(struct tracer *tracer, int fd)
{
    LOCKED(&tracer->lock);
    tracer->fd = fd;
    return read_waiting(tracer, BATCH_MESSAGES);
}

static void *read_trace(void *argument)
{
    struct tracer *tracer = argument;
    OWNED_FD int fd = accept_own_user(tracer);
    fd_cleanup(&tracer->listening_fd);
    /* The descriptor is published before the handshake lets the sandbox start. */
    pthread_mutex_lock(&tracer->lock);
    bool open = fd >= 0 && shake_hands(tracer, fd);
    tracer->fd = open ? fd : -1;
    pthread_mutex_unlock(&tracer->lock);

    while (open && await_input(tracer, fd)) {
        open = read_batch(tracer, fd);
        fd_ready(tracer->closing_fd, POLLIN, GATHER_MS);
    }
    LOCKED(&tracer->lock);
    tracer->fd = -1;
    return NULL;
}

static bool listen_for_gvisor(struct tracer *tracer, struct error *err)
{
    char unique[25];
    random_hex(unique, sizeof(unique) - 1);
    const int size = snprintf(tracer->endpoint, sizeof(tracer->endpoint), "@sandbatch-%s", unique);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, tracer->endpoint + 1, (size_t)size - 1);
    const socklen_t address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + (size_t)size);
    tracer->listening_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (tracer->closing_fd < 0 || tracer->listening_fd < 0 ||
        bind(tracer->listening_fd, (struct sockaddr *)&address, address_size) < 0 ||
        listen(tracer->listening_fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen for the trace");
    return true;
}

struct tracer *tracer_start(const struct strings *watched_folders, const json_t *guardrails, struct error *err)
{
    OWNED(tracer) struct tracer *tracer = xcalloc(1, sizeof(*tracer));
    tracer->fd = -1;
    tracer->recorder = recorder_new(watched_folders, guardrails);
    tracer->closing_fd = eventfd(0, EFD_CLOEXEC);
    pthread_mutex_init(&tracer->lock, NULL);
    if (!listen_for_gvisor(tracer, err) || !thread_start(&tracer->thread, read_trace, tracer, err))
        return NULL;
    tracer->has_thread = true;
    return TAKE(tracer);
}

bool tracer_write_config(const struct tracer *tracer, const char *path, struct error *err)
{
    OWNED(json) json_t *config = points_config(tracer->endpoint);
    return json_write_file(path, config, err);
}

bool tracer_works(struct tracer *tracer)
{
    LOCKED(&tracer->lock);
    return read_waiting(tracer, FINAL_MESSAGES) && recorder_has_started(tracer->recorder);
}

void tracer_expect_command(struct tracer *tracer, const struct strings *argv)
{
    LOCKED(&tracer->lock);
    read_waiting(tracer, FINAL_MESSAGES); /* a compiler that was adopted must not get this command */
    recorder_expect_command(tracer->recorder, argv);
}

void tracer_take(struct tracer *tracer, const struct job_ending *ending, struct recording *out)
{
    LOCKED(&tracer->lock);
    read_waiting(tracer, FINAL_MESSAGES);
    recorder_take(tracer->recorder, ending, out);
}

void tracer_free(struct tracer *tracer)
{
    if (!tracer)
        return;
    if (tracer->has_thread) {
        eventfd_write(tracer->closing_fd, 1);
        pthread_join(tracer->thread, NULL);
    }
    fd_cleanup(&tracer->listening_fd);
    fd_cleanup(&tracer->closing_fd);
    pthread_mutex_destroy(&tracer->lock);
    recorder_free(tracer->recorder);
    free(tracer);
}
