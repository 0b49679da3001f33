"""Makes each call that the built-in seccomp profile must deny, so that unfiltered it would not give EPERM."""

import ctypes
import errno
import platform
import socket

NUMBERS = {
    "x86_64": dict(ptrace=101, process_vm_readv=310, process_vm_writev=311, bpf=321, io_uring_setup=425, chroot=161,
                   mount=165, unshare=272, setns=308, clone=56, socket=41),
    "aarch64": dict(ptrace=117, process_vm_readv=270, process_vm_writev=271, bpf=280, io_uring_setup=425, chroot=51,
                    mount=40, unshare=97, setns=268, clone=220, socket=198),
}[platform.machine()]
NEW_USER, NEW_NET, THREAD = 0x10000000, 0x40000000, 0x10000

# Unfiltered, the null pointers and bad flags give success, EFAULT, EBADF or EINVAL, and never EPERM.
CALLS = [
    ("ptrace", 2, -5), ("process_vm_readv", 0, 0, 0, 0, 0, 1), ("process_vm_writev", 0, 0, 0, 0, 0, 1), ("bpf", -1),
    ("io_uring_setup", 0), ("chroot", 0), ("mount", 0, 0, 0), ("unshare", NEW_USER), ("setns", -1),
    ("clone", NEW_USER | THREAD), ("clone", NEW_NET | THREAD),
    ("socket", socket.AF_INET, socket.SOCK_STREAM), ("socket", socket.AF_INET, socket.SOCK_DGRAM),
    ("socket", socket.AF_INET6, socket.SOCK_STREAM),
]

libc = ctypes.CDLL(None, use_errno=True)
allowed = []
for name, *arguments in CALLS:
    values = [ctypes.c_long(value) for value in [NUMBERS[name], *arguments, 0, 0, 0, 0, 0, 0][:7]]
    if libc.syscall(*values) != -1 or ctypes.get_errno() != errno.EPERM:
        allowed.append((name, errno.errorcode.get(ctypes.get_errno())))
print(len(CALLS) - len(allowed), "denied, allowed:", allowed)
