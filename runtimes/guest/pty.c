/* gVisor's terminals send no SIGWINCH, and its older ones no signal at all, so on every runtime the guest sends them.
 * It leads the terminal's session, as only a member may ask which processes are in the foreground. */
#include "runtimes/guest/pty.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "jobs/base/files.h"

/* Like any terminal, it drops what is typed long after nobody reads. */
enum { TYPED_BYTES_MAX = 1024 * 1024 };

static void set_size(const struct pty *pty, const struct buffer *fields)
{
    struct winsize size = {.ws_row = (unsigned short)fields_number(fields, "terminal_rows", 0),
                           .ws_col = (unsigned short)fields_number(fields, "terminal_columns", 0)};
    ioctl(pty->master_fd, TIOCSWINSZ, &size);
}

bool pty_open(struct pty *pty, const struct buffer *job, struct error *err)
{
    if (!fields_text(job, "terminal_rows"))
        return true;
    char path[64];
    setsid(); /* it fails where the runtime has done it already */
    if ((pty->master_fd = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 || !fd_set_nonblocking(pty->master_fd) ||
        unlockpt(pty->master_fd) < 0 || ptsname_r(pty->master_fd, path, sizeof(path)) != 0 ||
        (pty->replica_fd = open(path, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 || ioctl(pty->replica_fd, TIOCSCTTY, 0) < 0)
        return error_errno(err, "cannot make a terminal in this sandbox");
    set_size(pty, job);
    return true;
}

static void signal_foreground(const struct pty *pty, int signal, pid_t command)
{
    pid_t group = tcgetpgrp(pty->replica_fd);
    if (group > 1 && (signal != SIGTSTP || group != command)) /* no shell is above the command to resume it */
        kill(-group, signal);
}

static int signal_for(const struct termios *settings, unsigned char key)
{
    if (!(settings->c_lflag & ISIG) || key == _POSIX_VDISABLE)
        return 0;
    return key == settings->c_cc[VINTR]   ? SIGINT
           : key == settings->c_cc[VQUIT] ? SIGQUIT
           : key == settings->c_cc[VSUSP] ? SIGTSTP
                                          : 0;
}

static void type(struct pty *pty, const char *keys, size_t size, pid_t command)
{
    struct termios settings = {0};
    tcgetattr(pty->replica_fd, &settings);
    for (const char *key = keys; key < keys + size; key++) {
        int signal = signal_for(&settings, (unsigned char)*key);
        if (signal) {
            buffer_consume(&pty->typed, pty->typed.size);
            tcflush(pty->replica_fd, TCIFLUSH);
            signal_foreground(pty, signal, command);
        } else if (pty->typed.size < TYPED_BYTES_MAX) {
            buffer_append(&pty->typed, key, 1);
        }
    }
}

void pty_receive(struct pty *pty, const struct frame *frame, pid_t command)
{
    if (pty->master_fd >= 0 && frame->type == FRAME_TERMINAL_KEYS)
        type(pty, frame->payload, frame->size, command);
    if (pty->master_fd >= 0 && frame->type == FRAME_TERMINAL_SIZE) {
        OWNED(buffer) struct buffer fields = {0};
        buffer_append(&fields, frame->payload, frame->size);
        set_size(pty, &fields);
        signal_foreground(pty, SIGWINCH, command);
    }
}

void pty_flush(struct pty *pty)
{
    ssize_t written = pty->typed.size ? write(pty->master_fd, pty->typed.data, pty->typed.size) : 0;
    if (written > 0)
        buffer_consume(&pty->typed, (size_t)written);
}

void pty_cleanup(struct pty *pty)
{
    fd_cleanup(&pty->master_fd);
    fd_cleanup(&pty->replica_fd);
    buffer_cleanup(&pty->typed);
}
