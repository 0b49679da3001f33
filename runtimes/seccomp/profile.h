/* A seccomp profile in Docker's JSON format, read as it applies here: to this machine's architecture and kernel, and
 * to a process with no capabilities. */
#pragma once

#include <seccomp.h>

#include "jobs/base/error.h"
#include "jobs/base/json.h"

enum { SECCOMP_ARGUMENTS = 6 };

struct seccomp_rule {
    int call;        /* libseccomp's number, negative for a call that only other architectures have */
    uint32_t action; /* SCMP_ACT_... */
    unsigned condition_count;
    struct scmp_arg_cmp conditions[SECCOMP_ARGUMENTS]; /* all must hold */
};

/* Starts as {0}. As in Docker, a rule with no conditions beats any with conditions, and the first such rule counts. */
struct seccomp_profile {
    uint32_t default_action;
    struct seccomp_rule *rules; /* none has the default action */
    size_t rule_count;
    uint32_t *other_architectures; /* that this machine also runs, such as 32-bit x86 */
    size_t other_architecture_count;
};

/* Failures are ERROR_INVALID, and say which rule is wrong. Calls that libseccomp does not know are left out. */
MUST_CHECK bool seccomp_profile_read(const json_t *json, struct seccomp_profile *out, struct error *err);
void seccomp_profile_cleanup(struct seccomp_profile *profile);
