#include "runtimes/sandbox/backend.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/text.h"

bool sandbox_spawn(struct sandbox *box, struct process_plan plan, struct error *err)
{
    /* A socket, because under gVisor a job can reopen the guest's pipes through /proc/1/fd. And none of our own
     * stdio, because gVisor writes to a regular file at an offset of its own. */
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot make the sandbox's channel");
    OWNED_FD int ours = pair[0];
    OWNED_FD int theirs = pair[1];
    /* The log is a socket too: a job that floods it blocks, and cannot fill the host's disk. */
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot make the sandbox's log");
    OWNED_FD int log = pair[0];
    OWNED_FD int their_log = pair[1];

    plan.fds = (int[]){theirs, theirs, their_log};
    plan.fd_count = 3;
    if (!fd_set_nonblocking(ours))
        return error_errno(err, "cannot set up the sandbox's channel");
    if (!process_start(&plan, &box->process, err))
        return false;
    fd_cleanup(&box->channel_fd);
    fd_cleanup(&box->log_fd);
    box->channel_fd = TAKE_FD(ours);
    box->log_fd = TAKE_FD(log);
    return true;
}

char *sandbox_log(const struct sandbox *box)
{
    char text[1024];
    ssize_t got = box->log_fd < 0 ? 0 : recv(box->log_fd, text, sizeof(text), MSG_PEEK | MSG_DONTWAIT);
    size_t size = got > 0 ? (size_t)got : 0;
    for (size_t i = 0; i < size; i++)
        if (text[i] == '\n' || text[i] == '\r')
            text[i] = ' ';
    while (size && text[size - 1] == ' ')
        size--;
    struct buffer line = {0};
    text_append_inert(&line, text, size, false);
    return buffer_take(&line);
}

void sandbox_enforces(struct sandbox *box, const char *control, const char *mechanism_format, ...)
{
    OWNED_MEMORY char *mechanism = FORMAT_ARGUMENTS(mechanism_format);
    json_object_set_new(box->enforced, control, json_lossy_text(mechanism));
}
