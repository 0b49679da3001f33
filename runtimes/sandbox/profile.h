/* Makes and compares the profiles that backend.h describes. */
#pragma once

#include "jobs/manifest/spec.h"
#include "jobs/packing/pack.h"
#include "runtimes/sandbox/backend.h"

/* The profile of a sandbox for exactly this job, which must outlive it: it borrows the job's strings. */
MUST_CHECK bool profile_for_job(const struct backend *backend, const struct spec *spec, const struct policy *policy,
                                const struct pack *pack, struct profile *out, struct error *err);
/* Adds a mount, whose strings must outlive the profile. It fails only past MOUNTS_MAX. */
MUST_CHECK bool profile_add_mount(struct profile *profile, struct mount mount, struct error *err);
/* NULL if it has no mount with that target. */
const struct mount *profile_mount_at(const struct profile *profile, const char *target);
/* Adds, for the guest, a field `writable=SIZE EXECUTABLE PATH` for each mount that a job can write in. */
void profile_describe_writable(const struct profile *profile, struct buffer *fields);
/* Whether a new tmpfs in memory could take that mount's place. */
bool profile_mount_is_renewable(const struct profile *profile, const struct mount *folder);
/* Adds its workdir, and the folders that are neither the image's nor the set-up's. */
void profile_list_own_folders(const struct profile *profile, struct strings *out);
/* Whether its guest mounts an overlay, and must be started as root for that. See guest/overlay.h. */
bool profile_has_overlay(const struct profile *profile);
/* Whether a job can run the files that it writes. */
bool profile_is_executable(const struct profile *profile);
/* Refuses root on a kernel where the policy does not permit it. `remedy` says how to get a kernel of its own. */
MUST_CHECK bool profile_check_kernel(const struct profile *profile, bool own_kernel, const char *remedy,
                                     struct error *err);
/* How many processes its user may have: the job's, the guest, and an interpreter that forks the jobs. */
int64_t profile_processes(const struct profile *profile);
/* The profile's CPU limit, rounded up to whole CPUs. */
int64_t profile_whole_cpus(const struct profile *profile);
/* Widens a profile so that other jobs fit it too: any time-out, and a pack of the same size class. */
void profile_generalise(struct profile *profile);
/* Two profiles have the same key if their sandboxes are interchangeable. */
struct digest profile_key(const struct profile *profile);

/* A copy that owns its members. */
struct profile *profile_copy(const struct profile *profile, struct error *err);
void profile_free(struct profile *profile);
/* Whether a mount shows the profile's set-up, or a part of it. */
bool profile_mount_is_setup(const struct profile *profile, const struct mount *mount);
