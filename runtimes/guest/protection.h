/* Keeps the guest and the forking interpreter of a shared sandbox out of their jobs' reach, under gVisor.
 *
 *                   real and saved uid   effective uid   capabilities
 *     the guest     0                    the job's       to mount, to kill and to limit CPU time; none over files
 *     the forker    FORKER_UID           the job's       none
 *     a job         the job's            the job's       none
 *
 * The right to signal, trace or limit a process goes by its real and saved uid, so a job has none over the other two.
 * The right to a file goes by the effective uid, so the guest reads and writes only what the job could, wherever a link
 * leads. A child of the forker needs no capability to give up FORKER_UID. gVisor lets any process set the priority and
 * the CPUs of any other, so a guard before the seccomp filter refuses that.
 *
 * The forker runs code that a job's author chose: its preloads, and whatever a set-up put on Python's path. So it never
 * has more rights than a job. That is why jobs get no namespaces of their own, which would take CAP_SYS_ADMIN. */
#pragma once

#include <linux/filter.h>

#include "runtimes/guest/guest.h"

/* Turns a guest that began as root into the one above. */
MUST_CHECK bool protection_begin(struct guest *guest, struct error *err);
/* Appends the guard, which falls through to whatever follows it. */
void protection_add_guard(const struct guest *guest, struct buffer *filter);
/* For a child of the guest, between vfork and exec: becomes a job, or a forker that is about to take FORKER_UID.
 * `filter` begins with the guard. It only makes system calls, and leaves errno after a failure. */
bool protection_enter_child(bool forker, struct sock_filter *filter);
/* Whether that forker has given up the capability that it was lent. */
bool protection_confirm_forker(pid_t pid);
