/* Compiles a seccomp profile to the BPF program that the guest installs before a job's command starts, or that
 * the gateway installs for itself. */
#pragma once

#include "jobs/policy/policy.h"

/* Appends the program for the policy's profile, or for the built-in allow-list. Without `ip_sockets`, only
 * Unix sockets can be made, whatever the profile says. Safe from several threads. */
MUST_CHECK bool seccomp_compile(const struct policy *policy, bool ip_sockets, struct buffer *program,
                                struct error *err);
/* The same for `user: root`, who always has IP sockets and can run what it writes. */
MUST_CHECK bool seccomp_compile_for_root(const struct policy *policy, struct buffer *program, struct error *err);
/* Appends a part to go before that program, which denies each Unix socket that could be connected to a path. */
MUST_CHECK bool seccomp_forbid_unix_sockets(const struct policy *policy, struct buffer *program, struct error *err);
/* An ERROR_INVALID that names the calls which the policy's profile lacks to start any program. */
MUST_CHECK bool seccomp_check(const struct policy *policy, struct error *err);
/* Puts the calling process under a profile in Docker's format, for good. */
MUST_CHECK bool seccomp_install(const char *profile_json, struct error *err);
