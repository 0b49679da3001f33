/* Whom a job runs as. */
#pragma once

enum { SANDBOX_UID = 1000, SANDBOX_GID = 1000 };

/* What `user: root` has: Docker's default capabilities. */
// clang-format off
#define ROOT_CAPABILITIES(each) \
    each(CHOWN) each(DAC_OVERRIDE) each(FOWNER) each(FSETID) each(KILL) each(SETGID) each(SETUID) each(SETPCAP) \
    each(NET_BIND_SERVICE) each(NET_RAW) each(SYS_CHROOT) each(MKNOD) each(AUDIT_WRITE) each(SETFCAP)
// clang-format on
