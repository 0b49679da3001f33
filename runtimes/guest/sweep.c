/* Ends what a job has left running. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include "jobs/base/clock.h"
#include "runtimes/guest/guest.h"

enum { SPARING_LIMIT_MS = 1500 };

void kill_everything(void)
{
    /* Signal again after each wait: a process may have been forking at the time. */
    do {
        kill(-1, SIGKILL);
        while (waitpid(-1, NULL, __WALL | WNOHANG) > 0)
            continue;
    } while (waitpid(-1, NULL, __WALL) > 0);
}

/* `expected` is what follows the process's name in /proc: its state, and then its parent. */
static bool has_state(const char *pid, const char *expected)
{
    OWNED(buffer) struct buffer stat = {0};
    OWNED_MEMORY char *path = xasprintf("/proc/%s/stat", pid);
    const char *name_end = file_read(path, 4096, &stat, IGNORED_ERROR) ? strrchr(buffer_text(&stat), ')') : NULL;
    return name_end && starts_with(name_end, expected);
}

/* A spared process reaps its own children, later. */
static bool is_dead_child_of(pid_t parent, const char *pid)
{
    OWNED_MEMORY char *expected = xasprintf(") Z %d ", parent);
    return has_state(pid, expected);
}

bool kill_everything_but(pid_t spared)
{
    for (const int64_t deadline_ms = clock_steady_ms() + SPARING_LIMIT_MS; clock_steady_ms() < deadline_ms;) {
        kill(-1, SIGSTOP); /* all at once, so that none can fork while they are listed */
        for (pid_t ended; (ended = waitpid(-1, NULL, __WALL | WNOHANG)) > 0;)
            if (ended == spared)
                return false;

        OWNED(strings) struct strings names = {0};
        bool seen_spared = false, seen_others = false;
        folder_list("/proc", &names, IGNORED_ERROR);
        for (size_t i = 0; i < names.count; i++) {
            const pid_t pid = (pid_t)strtol(names.items[i], NULL, 10);
            seen_spared |= pid == spared;
            if (pid > 1 && pid != spared && kill(pid, SIGKILL) == 0)
                seen_others |= !is_dead_child_of(spared, names.items[i]);
        }
        if (!seen_spared || !seen_others)
            return seen_spared;
        poll(NULL, 0, 1);
    }
    return false;
}

int watch_process_count(const struct guest *guest, int wait_ms, bool *exceeded)
{
    enum { EVERY_MS = 50 };
    const int64_t limit = guest->root ? fields_number(&guest->boot, "max_processes", 0) : 0;
    struct sysinfo about;
    if (!limit || !guest->under_gvisor)
        return wait_ms;
    if (sysinfo(&about) == 0 && about.procs > limit) {
        kill(-1, SIGKILL);
        *exceeded = true;
    }
    return wait_ms < 0 || wait_ms > EVERY_MS ? EVERY_MS : wait_ms;
}

void resident_notice(struct guest *guest, pid_t pid, int wait_status)
{
    struct resident *resident = &guest->resident;
    if (pid != resident->pid)
        return;
    if (!WIFSTOPPED(wait_status)) {
        resident->pid = 0;
        resident->lost = true;
    } else if (resident->forks) {
        kill(pid, SIGCONT);
    }
}

bool any_process_but(pid_t spared)
{
    OWNED(strings) struct strings names = {0};
    folder_list("/proc", &names, IGNORED_ERROR);
    for (size_t i = 0; i < names.count; i++) {
        const pid_t pid = (pid_t)strtol(names.items[i], NULL, 10);
        if (pid > 1 && pid != spared && kill(pid, 0) == 0 && !has_state(names.items[i], ") Z "))
            return true;
    }
    return false;
}
