/* The guest in a Kubernetes pod, where it enforces the limits that a pod's spec cannot express.
 *
 * The host's FRAME_POD has `key` (cipher.h), each `writable` folder, each `input` as "MOUNT TARGET", `root`
 * and `ip_sockets`.
 * The answer has each `env` of the image, `gvisor`, and for each of `network`, `disk`, `noexec`, `execve` and `pids`
 * that holds, its mechanism. No code but the guest's has run by then, so the host can believe it. */
#pragma once

#include "runtimes/guest/guest.h"

#define POD_INSTALL_ARGUMENT "install"
#define POD_RUN_ARGUMENT "pod"
/* A volume that the init container fills, and that the job's container cannot write. */
#define POD_FOLDER "/.sandbatch"
#define POD_GUEST POD_FOLDER "/sandbatch-guest"
/* The kubelet mounts a file of the node's disk, which anyone may write, at a container's termination message path.
 * Nobody may enter this folder. */
#define POD_CLOSED_FOLDER POD_FOLDER "/closed"
#define POD_TERMINATION_PATH POD_CLOSED_FOLDER "/termination-log"

/* Where the pod has the volume claim of the profile's mount with that index. Its target is in the workspace, which must
 * stay the job's own to write in, so the guest puts it there. */
#define POD_INPUTS "/.inputs"
#define POD_INPUT_FORMAT POD_INPUTS "/%zu"

struct pod_request {
    const struct folders *writable;
    bool ip_sockets;
    struct strings inputs;
    bool root; /* its overlay will leave out every other writable mount */
};

/* pod.c: all that the init container does. Returns its exit code. With a `setup_folder`, it fills that from stdin. */
int pod_install(const char *setup_folder);
/* pod_setup.c */
bool pod_receive_setup(const char *folder, struct error *err);
bool kernel_is_gvisor(void);
/* Takes FRAME_POD, enforces what it can, and answers. From then on, all that the guest sends is encrypted. */
bool pod_enter(struct guest *guest, struct error *err);
/* How often the kernel has killed in the container's memory cgroup. 0 outside a pod, or where it cannot be seen. */
int64_t pod_oom_kills(const struct guest *guest);
/* Sends what is queued, and closes the channel: only then does the host ask the cluster. Always false. */
bool pod_leave_after_oom_kill(struct guest *guest, struct error *err);

/* pod_namespaces.c: where the runtime allows it, as gVisor does, the guest moves into namespaces of its own, and
 * mounts the writable folders and the inputs itself. Elsewhere an input is a link. It ends with no capabilities,
 * unless it was started as root to mount an overlay. */
struct own_namespaces {
    bool user;
    bool network;
};

bool namespaces_enter(const struct pod_request *request, struct own_namespaces *out, struct error *err);

/* pod_landlock.c: keeps execve from the folders that are not executable. False where there is no Landlock. */
bool landlock_forbid_execution(const struct folders *writable);

/* pod_loopback.c: from now on, the only IP sockets that the guest and its children can have are TCP sockets bound to
 * the loopback device. *held is false, and nothing has changed, where the kernel cannot do that. */
bool loopback_confine(bool *held, struct error *err);
