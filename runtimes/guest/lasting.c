#include "runtimes/guest/lasting.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jobs/base/clock.h"

enum { KILLING_LIMIT_MS = 1500 };

struct process_entry {
    pid_t pid, parent, session;
};

static void processes_cleanup(struct processes *list)
{
    free(list->items);
    *list = (struct processes){0};
}

/* The living ones, but for the guest. */
static void list_processes(struct processes *out)
{
    struct error unused;
    OWNED(strings) struct strings names = {0};
    folder_list("/proc", &names, &unused);
    for (size_t i = 0; i < names.count; i++) {
        const pid_t pid = (pid_t)strtol(names.items[i], NULL, 10);
        OWNED(buffer) struct buffer text = {0};
        OWNED_MEMORY char *path = xasprintf("/proc/%d/stat", pid);
        char *at = pid > 1 && file_read(path, 4096, &text, &unused) && text.size ? strrchr(text.data, ')') : NULL;
        if (!at || strlen(at) < strlen(") S 1") || at[2] == 'Z')
            continue;
        const pid_t parent = (pid_t)strtol(at + strlen(") S"), &at, 10);
        (void)strtol(at, &at, 10); /* its group */
        *APPEND(out->items, out->count) = (struct process_entry){pid, parent, (pid_t)strtol(at, NULL, 10)};
    }
}

static const struct process_entry *find(const struct processes *list, pid_t pid)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].pid == pid)
            return &list->items[i];
    return NULL;
}

/* A Python session runs later steps too, so what it starts then is not an earlier step's. */
static bool is_from_earlier_step(const struct guest *guest, const struct processes *all,
                                 const struct process_entry *process)
{
    const struct processes *earlier = &guest->lasting.earlier;
    const pid_t python = guest->lasting.python_pid;
    if (process->pid == guest->resident.pid)
        return !guest->resident.busy;
    for (size_t i = 0; i < earlier->count; i++)
        if (earlier->items[i].session == process->session && process->session != python)
            return true;
    for (size_t depth = 0; process && process->pid != python && depth < all->count; depth++) {
        if (find(earlier, process->pid))
            return true;
        process = find(all, process->parent);
    }
    return false;
}

bool lasting_begin_step(struct guest *guest, bool keeps, struct error *err)
{
    struct lasting *lasting = &guest->lasting;
    if (keeps && !lasting->active) {
        lasting->output_fd = epoll_create1(EPOLL_CLOEXEC);
        if (lasting->output_fd < 0)
            return error_errno(err, "cannot keep a step's processes");
        lasting->active = true;
    }
    processes_cleanup(&lasting->earlier);
    lasting->python_pid = guest->resident.pid;
    if (lasting->active)
        list_processes(&lasting->earlier);
    return true;
}

bool lasting_signal_step(const struct guest *guest, int signal)
{
    OWNED(processes) struct processes all = {0};
    list_processes(&all);
    bool found = false;
    for (size_t i = 0; i < all.count; i++)
        if (!is_from_earlier_step(guest, &all, &all.items[i]) && kill(all.items[i].pid, signal) == 0)
            found = true;
    return found;
}

static void reap_ended(struct guest *guest)
{
    struct signalfd_siginfo notice;
    while (read(guest->reaping_fd, &notice, sizeof(notice)) > 0)
        continue;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;)
        resident_notice(guest, pid, status);
}

void lasting_kill_step(struct guest *guest)
{
    const int64_t deadline_ms = clock_steady_ms() + KILLING_LIMIT_MS;
    while (lasting_signal_step(guest, SIGKILL)) {
        if (clock_steady_ms() > deadline_ms) /* they fork faster than they can be listed */
            kill(-1, SIGKILL);
        poll(NULL, 0, 1);
    }
    reap_ended(guest);
}

void lasting_adopt_output(struct guest *guest, struct child *child)
{
    int *const fds[] = {&child->out_fd, &child->err_fd};
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        struct epoll_event readable = {EPOLLIN, {.fd = *fds[i]}};
        if (*fds[i] >= 0 && epoll_ctl(guest->lasting.output_fd, EPOLL_CTL_ADD, *fds[i], &readable) == 0)
            *fds[i] = -1;
    }
}

void lasting_drop_output(const struct guest *guest)
{
    struct epoll_event ready[16];
    char dropped[64 * 1024];
    const int count = epoll_wait(guest->lasting.output_fd, ready, (int)COUNT_OF(ready), 0);
    for (int i = 0; i < count; i++) {
        const ssize_t got = read(ready[i].data.fd, dropped, sizeof(dropped));
        if (got == 0 || (got < 0 && errno != EAGAIN))
            close(ready[i].data.fd);
    }
}

bool lasting_receive(struct guest *guest, struct frame *frame, struct error *err)
{
    if (!guest->lasting.active)
        return link_receive(guest, frame, err);
    struct channel *channel = &guest->channel;
    enum frame_status status;
    while ((status = channel_next(channel, frame)) == FRAME_MISSING && !channel->closed) {
        struct pollfd watched[] = {
            {channel->in_fd, POLLIN, 0}, {guest->lasting.output_fd, POLLIN, 0}, {guest->reaping_fd, POLLIN, 0}};
        bool exceeded;
        poll(watched, COUNT_OF(watched), watch_process_count(guest, -1, &exceeded));
        if (watched[0].revents)
            channel_read(channel);
        if (watched[1].revents)
            lasting_drop_output(guest);
        if (watched[2].revents)
            reap_ended(guest);
    }
    return status == FRAME_FOUND || error_set(err, "the host has gone");
}
