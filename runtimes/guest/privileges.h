/* A guest that must mount something is started as the sandbox's root. These functions end its privileges before a job
 * is known: all of them, or for `user: root` those that a container's root lacks. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"
#include "jobs/policy/user.h"

enum acting {
    ACT_AS_ROOT,
    ACT_AS_MOUNTING_USER, /* what it makes belongs to the job's user, but it has every capability */
    ACT_AS_ORDINARY_USER, /* it can still mount, but only read what the job's user can */
};

MUST_CHECK bool privileges_act_as(enum acting acting, struct error *err);
/* Enters an AppArmor profile. A container that must mount is started without one. */
MUST_CHECK bool privileges_enter_apparmor(const char *profile, struct error *err);
/* Becomes the job's ordinary user for good. */
MUST_CHECK bool privileges_drop_all(struct error *err);
/* Stays root, with Docker's default capabilities. Set-id programs must work, so no_new_privs is not set. Without that,
 * only CAP_SYS_ADMIN can install a seccomp filter, so the guest takes on the job's, and every process inherits it. */
MUST_CHECK bool privileges_keep_root(const struct buffer *filter, bool may_chroot, struct error *err);
