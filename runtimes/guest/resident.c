/* The guest's end of a resident interpreter's line. resident.py is the other. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "runtimes/guest/guest.h"
#include "runtimes/guest/lasting.h"

/* How long a forker may take to report a job that the guest has killed. */
enum { REPORT_LIMIT_MS = 1500 };

void resident_settle(struct guest *guest, bool forks)
{
    guest->resident = (struct resident){guest->waiting.pid, TAKE_FD(guest->waiting.control_fd), .forks = forks};
    child_cleanup(&guest->waiting);
}

void resident_call(struct guest *guest)
{
    struct resident *resident = &guest->resident;
    OWNED(child) struct child theirs = NO_CHILD;
    if (!resident->pid || guest->waiting.control_fd >= 0)
        return;
    resident->busy = child_connect(&guest->waiting, &theirs, true);

    const int fds[] = {theirs.out_fd, theirs.err_fd, theirs.control_fd};
    _Alignas(struct cmsghdr) char attached[CMSG_SPACE(sizeof(fds))] = {0};
    struct msghdr call = {.msg_iov = &(struct iovec){&(char){0}, 1},
                          .msg_iovlen = 1,
                          .msg_control = attached,
                          .msg_controllen = sizeof(attached)};
    *CMSG_FIRSTHDR(&call) =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(fds)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&call)), fds, sizeof(fds));
    if (!resident->forks)
        kill(resident->pid, SIGCONT);
    if (!resident->busy || sendmsg(resident->line_fd, &call, MSG_DONTWAIT | MSG_NOSIGNAL) != 1) {
        resident_end(guest);
        child_cleanup(&guest->waiting);
    }
}

bool resident_report(struct guest *guest, struct resident_report *out)
{
    struct resident *resident = &guest->resident;
    struct resident_report report;
    if (recv(resident->line_fd, &report, sizeof(report), MSG_DONTWAIT) != sizeof(report)) {
        fd_cleanup(&resident->line_fd);
        return false;
    }
    resident->busy = false;
    *out = report;
    return true;
}

void resident_end(struct guest *guest)
{
    struct resident *resident = &guest->resident;
    if (guest->lasting.active) {
        resident->busy = true; /* so that it counts as the step's */
        lasting_kill_step(guest);
    } else {
        kill_everything();
    }
    fd_cleanup(&resident->line_fd);
    *resident = (struct resident){.line_fd = -1, .lost = resident->lost || resident->pid};
}

/* A session stays stopped until its next step, so that its threads do nothing meanwhile. */
static bool outlast_job(struct guest *guest, struct resident_report *report)
{
    struct resident *resident = &guest->resident;
    if (!resident->pid || resident->line_fd < 0 || (resident->busy && !resident->forks))
        return false;
    if (report->alone)
        return true;
    if (guest->lasting.active) {
        lasting_kill_step(guest);
        return true;
    }
    if (!kill_everything_but(resident->pid))
        return false;
    kill(resident->pid, resident->forks ? SIGCONT : SIGSTOP); /* under gVisor, reaping an orphan wakes its group */
    return !resident->busy || (poll(&(struct pollfd){resident->line_fd, POLLIN, 0}, 1, REPORT_LIMIT_MS) > 0 &&
                               resident_report(guest, report));
}

void end_job_processes(struct guest *guest, struct resident_report *report)
{
    if (!outlast_job(guest, report))
        resident_end(guest);
}
