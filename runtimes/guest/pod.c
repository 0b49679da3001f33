#include "runtimes/guest/pod.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/klog.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/policy/user.h"
#include "runtimes/channel/cipher.h"

/* A pod whose worker died before it attached has no channel that could close. */
#define ATTACH_LIMIT_MS (5 * MINUTE_MS)

enum { LARGEST_PAGE_BYTES = 64 * 1024, SYSLOG_READ_ALL = 3 };

static bool install(struct error *err)
{
    umask(022);
    OWNED_FD int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    OWNED_FD int copy = open(POD_GUEST, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0555);
    if (self < 0 || copy < 0)
        return error_errno(err, "cannot copy the guest to " POD_GUEST);
    return fd_stream(self, sink_to_fd, &copy, err) && make_folders(POD_CLOSED_FOLDER, 0700, err) &&
           file_write(POD_TERMINATION_PATH, "", 0, 0400, err) &&
           (chmod(POD_CLOSED_FOLDER, 0) == 0 || error_errno(err, "cannot close " POD_CLOSED_FOLDER));
}

static bool await_attach(struct error *err)
{
    return poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, ATTACH_LIMIT_MS) > 0 || error_set(err, "no set-up came");
}

int pod_install(const char *setup_folder)
{
    struct error err;
    if (install(&err) && (!setup_folder || (await_attach(&err) && pod_receive_setup(setup_folder, &err))))
        return 0;
    write_all(STDERR_FILENO, err.message, strlen(err.message)); /* it becomes the termination message */
    return 1;
}

bool kernel_is_gvisor(void)
{
    char log[256] = "";
    return klogctl(SYSLOG_READ_ALL, log, sizeof(log) - 1) > 0 && strstr(log, "Starting gVisor");
}

/* Before Linux 5.14, RLIMIT_NPROC counts a uid's processes on the whole node, whatever their user namespace. */
static bool kernel_counts_by_namespace(void)
{
    struct utsname kernel;
    return uname(&kernel) == 0 && strverscmp(kernel.release, "5.14") >= 0;
}

static bool is_noexec(const char *folder)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    bool noexec = false;
    char line[8192];
    for (struct mntent mount; mounts && getmntent_r(mounts, &mount, line, sizeof(line));)
        if (same_text(mount.mnt_dir, folder)) /* the last one is on top */
            noexec = hasmntopt(&mount, "noexec");
    if (mounts)
        endmntent(mounts);
    return noexec;
}

static bool is_sized(const char *folder, int64_t bytes)
{
    struct statfs about;
    return statfs(folder, &about) == 0 && about.f_type == TMPFS_MAGIC && about.f_blocks &&
           about.f_blocks <= (uint64_t)(bytes + LARGEST_PAGE_BYTES) / (uint64_t)about.f_bsize;
}

static bool is_expected(const struct folders *writable, const char *path)
{
    bool expected = same_text(path, "/dev/mqueue");
    for (size_t i = 0; i < writable->count; i++)
        expected |= same_text(path, writable->items[i].path);
    return expected;
}

static bool job_can_write(const char *folder, const struct stat *about)
{
    if (getuid() == 0) /* the guest is not yet the job's user */
        return about->st_uid == SANDBOX_UID || (about->st_mode & (about->st_gid == SANDBOX_GID ? S_IWGRP : S_IWOTH));
    return access(folder, W_OK) == 0 || (about->st_uid == getuid() && errno != EROFS);
}

/* A runtime may mount a folder of the node's disk for each VOLUME of the image, even over a read-only root. */
static bool other_mount_is_writable(const struct folders *writable)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    bool found = !mounts;
    char line[8192];
    struct stat about;
    for (struct mntent mount; !found && getmntent_r(mounts, &mount, line, sizeof(line));)
        found = !is_expected(writable, mount.mnt_dir) && !hasmntopt(&mount, MNTOPT_RO) &&
                stat(mount.mnt_dir, &about) == 0 && S_ISDIR(about.st_mode) && job_can_write(mount.mnt_dir, &about);
    if (mounts)
        endmntent(mounts);
    return found;
}

/* Looks at the mounts as they are, whoever made them. */
static void hold_folders(const struct pod_request *request, struct buffer *answer)
{
    const struct folders *writable = request->writable;
    bool sized = request->root || !other_mount_is_writable(writable), noexec = sized;
    for (const struct folder *folder = writable->items; folder < writable->items + writable->count; folder++) {
        sized = sized && is_sized(folder->path, folder->size_bytes);
        noexec = noexec && (folder->executable || is_noexec(folder->path));
    }
    if (sized)
        fields_add(answer, "disk", "tmpfs size");
    if (noexec)
        fields_add(answer, "noexec", "mount flag");
    else if (landlock_forbid_execution(writable))
        fields_add(answer, "execve", "Landlock");
}

static bool hold_network(const struct pod_request *request, bool own_namespace, struct buffer *answer,
                         struct error *err)
{
    bool bound = false;
    if (own_namespace)
        fields_add(answer, "network", "no interface but loopback, in the guest's own namespace");
    else if (!request->ip_sockets)
        fields_add(answer, "network", "seccomp allows no IP socket");
    else if (!loopback_confine(&bound, err))
        return false;
    if (bound)
        fields_add(answer, "network", "every IP socket is made by the guest, and bound to loopback");
    return true;
}

static bool hold(const struct pod_request *request, struct buffer *answer, struct error *err)
{
    struct own_namespaces own;
    if (!namespaces_enter(request, &own, err))
        return false;
    bool gvisor = kernel_is_gvisor();
    fields_add(answer, "gvisor", "%d", gvisor);
    if (gvisor || (own.user && kernel_counts_by_namespace()))
        fields_add(answer, "pids", "RLIMIT_NPROC");
    hold_folders(request, answer);
    return hold_network(request, own.network, answer, err);
}

bool pod_enter(struct guest *guest, struct error *err)
{
    struct frame frame;
    if (poll(&(struct pollfd){guest->channel.in_fd, POLLIN, 0}, 1, (int)ATTACH_LIMIT_MS) <= 0)
        return error_set(err, "no worker attached");
    if (!link_receive(guest, &frame, err))
        return false;
    OWNED(buffer) struct buffer fields = {0};
    buffer_append(&fields, frame.payload, frame.size);
    if (frame.type != FRAME_POD || !(guest->channel.sending_cipher = cipher_new(fields_text(&fields, "key"))))
        return error_set(err, "the host sent no key");

    learn_writable(guest, &fields);
    OWNED(strings) struct strings inputs = {0};
    fields_list(&fields, "input", &inputs);
    const struct pod_request request = {&guest->writable, fields_number(&fields, "ip_sockets", 1), inputs,
                                        fields_number(&fields, "root", 0)};
    OWNED(buffer) struct buffer answer = {0};
    if (!hold(&request, &answer, err))
        return false;
    for (char **variable = environ; *variable; variable++)
        fields_add(&answer, "env", "%s", *variable);
    if (answer.size > FRAME_PAYLOAD_MAX)
        return error_set(err, "the image's environment is larger than %d bytes", FRAME_PAYLOAD_MAX);
    return link_send(guest, FRAME_POD, answer.data, answer.size, err);
}

int64_t pod_oom_kills(const struct guest *guest)
{
    static const char *const paths[] = {"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"};
    static const char label[] = "\noom_kill ";
    for (size_t i = 0; guest->in_pod && i < COUNT_OF(paths); i++) {
        OWNED(buffer) struct buffer text = {0};
        const char *count = file_read(paths[i], 4096, &text, IGNORED_ERROR) ? strstr(buffer_text(&text), label) : NULL;
        if (count)
            return strtoll(count + strlen(label), NULL, 10);
    }
    return 0;
}

bool pod_leave_after_oom_kill(struct guest *guest, struct error *err)
{
    link_send(guest, FRAME_STDERR, NULL, 0, err);
    fd_cleanup(&guest->channel.out_fd);
    return error_set(err, "the kernel killed a process for want of memory");
}
