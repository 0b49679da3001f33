/* The root file system that a job sees. */
#pragma once

#include "jobs/base/progress.h"
#include "jobs/dockerfile/settings.h"
#include "jobs/policy/config.h"
#include "jobs/policy/policy.h"

#define IMAGE_HOST "host"
#define IMAGE_SCRATCH "scratch" /* has no files, as in FROM scratch */
#define IMAGE_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* Ends the `source` of an image that a job brought in from Docker, and that the operator did not import. */
#define IMAGE_COPIED_FOR_A_JOB " (copied for a job)"
/* An empty file in every root, over which a back end may bind the guest. */
#define IMAGE_GUEST_PATH "/.sandbatch-guest"

/* Owns its members. While it is open, `image rm` and `gc` leave its root in place. */
struct image {
    char *name;
    char *digest;       /* "sha256:..."; NULL for the host image */
    char *id;           /* names the root's content; fit for a file name or a Docker tag */
    char *root;         /* a folder that has every mount point a sandbox needs */
    struct strings env; /* the image's Env, as NAME=value */
    /* Host folders to bind read-only at the same path below the root: /usr and the like for the host image. */
    struct strings binds;
    /* Paths within those binds at which a job sees the root's own file or folder, and not the host's. */
    struct strings hidden;
    struct strings stand_ins; /* where the root has each of those */
    bool copied_for_a_job;
    char *workdir;        /* its jobs' default, or NULL */
    struct strings homes; /* those of /home and /root that hold anything */
    bool lost_owners;     /* release 1.1.0 or an earlier one imported it */
    /* What a Dockerfile's next step would see. Without a Dockerfile, only `workdir` and `user` are set. */
    struct image_settings settings;
    bool has_triggers; /* ONBUILD instructions */
    bool covers_binds; /* the root has files that lie over those of the binds */
    int lock_fd;
    _Atomic int sharers; /* besides the one who opened it */
};

/* Finds an image by name, and pulls it first if it is missing and the policy's patterns allow that. */
struct image *image_open(const struct config *config, const char *name, const struct policy *policy,
                         const struct progress *progress, struct error *err);
/* Whether a job may have an image of the Docker daemon's. That needs the operator's word: --image, which is `pinned`,
 * or a pattern that they wrote in the policy. */
MUST_CHECK bool image_check_daemons_own(const char *name, const struct policy *policy, bool pinned, struct error *err);
/* The same, but apt works in the host image. */
struct image *image_open_for_root(const struct config *config, const char *name, const struct policy *policy,
                                  const struct progress *progress, struct error *err);
/* Gives an image that nobody shares another root of the store. It takes `lock_fd`, which holds that root. */
void image_move_to_root(const struct config *config, struct image *image, const char *id, int lock_fd);
/* Gives the same image, or NULL for NULL, to one more user, who closes it too. Safe from several threads. */
struct image *image_share(struct image *image);
void image_close(struct image *image);
DEFINE_OWNED(image, struct image, image_close)
