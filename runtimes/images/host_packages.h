/* What apt and dpkg need in the `host` image, for a job that is root: the list of the host's packages, its sources and
 * their public keys, and Debian's standard users. No login is among it. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

/* Too large to copy, so it is one of the image's binds. */
#define DPKG_FOLDER "/var/lib/dpkg"

/* Appends what changes when the sources do. */
void host_packages_stamp(struct buffer *stamp);
/* Adds them below `root`, which has its /etc/passwd and /etc/group already. */
MUST_CHECK bool host_packages_copy(const char *root, struct error *err);
/* Appends a sources file without its comments, and without each line or stanza that has a login in a URL. */
void apt_sources_without_logins(const char *text, bool is_deb822, struct buffer *out);
