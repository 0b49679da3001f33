#include "runtimes/attempt/terminal.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { KEYS, RESIZE };

void terminal_describe(const struct terminal *terminal, struct buffer *fields)
{
    struct winsize size = {0};
    ioctl(terminal->out_fd, TIOCGWINSZ, &size);
    fields_add(fields, "terminal_rows", "%d", size.ws_row);
    fields_add(fields, "terminal_columns", "%d", size.ws_col);
}

void terminal_attach(struct terminal *terminal)
{
    if (!terminal || tcgetattr(terminal->in_fd, &terminal->settings) < 0)
        return;
    struct termios raw = terminal->settings;
    cfmakeraw(&raw);
    terminal->attached = tcsetattr(terminal->in_fd, TCSANOW, &raw) == 0;
}

void terminal_detach(struct terminal *terminal)
{
    if (!terminal || !terminal->attached)
        return;
    /* A sandbox can make a terminal type its answers to a query. What is unread must not reach the user's shell. */
    tcsetattr(terminal->in_fd, TCSAFLUSH, &terminal->settings);
    terminal->attached = false;
}

void terminal_poll_set(const struct terminal *terminal, struct pollfd watched[TERMINAL_POLL_COUNT])
{
    bool listening = terminal && terminal->attached;
    watched[KEYS] = (struct pollfd){listening ? terminal->in_fd : -1, POLLIN, 0};
    watched[RESIZE] = (struct pollfd){listening ? terminal->resize_fd : -1, POLLIN, 0};
}

bool terminal_pass_on(const struct terminal *terminal, const struct pollfd watched[TERMINAL_POLL_COUNT],
                      struct channel *guest)
{
    struct signalfd_siginfo signal;
    if (watched[RESIZE].revents && read(terminal->resize_fd, &signal, sizeof(signal)) > 0) {
        OWNED(buffer) struct buffer fields = {0};
        terminal_describe(terminal, &fields);
        channel_send(guest, FRAME_TERMINAL_SIZE, 0, fields.data, fields.size);
    }
    if (!watched[KEYS].revents)
        return true;
    char keys[4096];
    ssize_t got = read(terminal->in_fd, keys, sizeof(keys));
    if (got > 0)
        channel_send(guest, FRAME_TERMINAL_KEYS, 0, keys, (size_t)got);
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}
