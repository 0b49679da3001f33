#include "runtimes/backends/docker/container.h"

#include <glob.h>
#include <inttypes.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/units.h"
#include "jobs/manifest/spec.h"
#include "runtimes/backends/docker/mounted.h"
#include "runtimes/sandbox/profile.h"

#define ID_FILE "container-id"
#define APPARMOR_PROFILE "sandbatch"

enum { ID_DIGITS = 64, CPU_MILLIS_LEAST = 10 };

bool container_check_possible(const struct sandbox *box, const struct daemon *daemon, struct error *err)
{
    if (daemon->limits_problem && !box->worker->config->allow_rlimits_only)
        return error_set(err, "%s. Or accept weaker limits with `allow_rlimits_only: true` in config.yaml",
                         daemon->limits_problem);
    if (box->image->binds.count && !daemon->local)
        return error_set(err, "the image \"" IMAGE_HOST "\" is this machine's /usr, and the Docker daemon is on "
                              "another machine; import or pull an image, and name it");
    for (size_t i = 0; i < box->profile->mount_count && !daemon->local; i++)
        if (box->profile->mounts[i].source)
            return error_set(err,
                             "%s is mounted from this machine, and the Docker daemon is on another; use a local "
                             "daemon, or the runtime runsc",
                             box->profile->mounts[i].target);
    return true;
}

static void add_rlimits(struct sandbox *box)
{
    box->duties = (struct guest_duties){.limit_processes = true, .limit_address_space = true, .limit_cpu_time = true};
    sandbox_enforces(box, "memory", "RLIMIT_AS, for each process");
    sandbox_enforces(box, "cpus", "RLIMIT_CPU, for each process");
    sandbox_enforces(box, "pids", "RLIMIT_NPROC");
}

static void add_cgroup_limits(struct sandbox *box, const struct daemon *daemon, struct strings *argv)
{
    const struct profile *profile = box->profile;
    const int64_t cpus = json_integer_at(daemon->info, "NCPU", 1);
    /* Docker refuses more CPUs than there are. */
    const int64_t cpu_millis = max64(min64(profile->cpu_millis, cpus * 1000), CPU_MILLIS_LEAST);
    strings_addf(argv, "--memory=%" PRId64, profile->memory_bytes);
    strings_addf(argv, "--memory-swap=%" PRId64, profile->memory_bytes);
    strings_addf(argv, "--cpus=%" PRId64 ".%03" PRId64, cpu_millis / 1000, cpu_millis % 1000);

    /* On the host's kernel, RLIMIT_NPROC is shared by all containers with our uid, so the cgroup must hold the limit
     * (and ours). Under another kernel the cgroup counts that kernel's own threads, and reaching it kills the
     * sandbox, so the rlimit must, with a roomy cgroup behind it. */
    bool shared = daemon->kernel == KERNEL_SHARED;
    strings_addf(argv, "--pids-limit=%" PRId64,
                 shared ? profile_processes(profile) : 1024 + 16 * profile->pids + 8 * cpus);
    box->duties =
        (struct guest_duties){.limit_processes = !shared, .show_only_own_cpus = daemon->kernel == KERNEL_GVISOR};

    const char *version = json_text_at(daemon->info, "CgroupVersion");
    OWNED_MEMORY char *cgroup = xasprintf("cgroup v%s", version ? version : "1");
    sandbox_enforces(box, "memory", "%s", cgroup);
    sandbox_enforces(box, "swap", "%s",
                     json_is_true(json_object_get(daemon->info, "SwapLimit")) ? cgroup : "the host has none");
    sandbox_enforces(box, "cpus", "%s", cgroup);
    sandbox_enforces(box, "pids", "%s", shared ? cgroup : "RLIMIT_NPROC");
}

/* The value of --mount is a line of CSV. */
static void add_bind(const char *source, const char *target, const char *below, struct strings *argv)
{
    OWNED(buffer) struct buffer flag = {0};
    buffer_add(&flag, "--mount=type=bind,readonly");
    OWNED(strings) struct strings cells = {0};
    strings_addf(&cells, "source=%s%s", source, below);
    strings_addf(&cells, "target=%s%s", target, below);
    for (size_t i = 0; i < cells.count; i++) {
        buffer_add(&flag, ",\"");
        for (const char *c = cells.items[i]; *c; c++)
            buffer_printf(&flag, *c == '"' ? "\"%c" : "%c", *c);
        buffer_add(&flag, "\"");
    }
    if (!strings_contain(argv, flag.data))
        strings_add(argv, flag.data);
}

/* Before Docker 25, what is mounted below a read-only bind stays writable, so each such mount gets its own. */
static void add_binds(const struct profile *profile, const struct mount *mount, struct strings *argv)
{
    add_bind(mount->source, mount->target, "", argv);
    FILE *table = setmntent("/proc/self/mounts", "re");
    char line[8192];
    const size_t size = strlen(mount->source);
    for (struct mntent entry; table && getmntent_r(table, &entry, line, sizeof(line));)
        if (starts_with(entry.mnt_dir, mount->source) && entry.mnt_dir[size] == '/' && !hasmntopt(&entry, MNTOPT_RO) &&
            file_exists(entry.mnt_dir) && !profile_mount_at(profile, entry.mnt_dir))
            add_bind(mount->source, mount->target, entry.mnt_dir + size, argv);
    if (table)
        endmntent(table);
}

static bool hides_a_folder(const struct image *image, const struct mount *mount)
{
    struct stat about;
    return strings_contain(&image->hidden, mount->target) && stat(mount->target, &about) == 0 && S_ISDIR(about.st_mode);
}

static void translate_mount(const struct sandbox *box, const struct mount *mount, bool podman, struct strings *argv)
{
    const bool is_workspace = mount == box->profile->mounts;
    /* runc may give a tmpfs the mode of the image's folder, and only root can write to an image's /mnt. */
    const bool jobs_own = is_workspace || same_text(mount->target, SETUP_FOLDER) || same_text(mount->target, "/mnt");
    OWNED_MEMORY char *owner = !jobs_own ? xstrdup("mode=1777")
                               : podman  ? xstrdup("mode=755,U") /* the container's user */
                                         : xasprintf("mode=755,uid=%d,gid=%d", SANDBOX_UID, SANDBOX_GID);
    if (mount->empty || hides_a_folder(box->image, mount)) /* no bind, as a docker-guard would refuse its source */
        strings_addf(argv, "--tmpfs=%s:ro,nosuid,nodev,noexec,size=4096%s", mount->target,
                     podman ? ",notmpcopyup" : "");
    else if (mount->source)
        add_binds(box->profile, mount, argv);
    else if (same_text(mount->target, "/dev/shm") && !podman) /* whose own is read-only with the root */
        strings_addf(argv, "--shm-size=%" PRId64, mount->size_bytes);
    else
        strings_addf(argv, "--tmpfs=%s:nosuid,nodev,%s,size=%" PRId64 ",%s%s", mount->target,
                     mount->executable ? "exec" : "noexec", mount->size_bytes, owner, podman ? ",notmpcopyup" : "");
}

static void add_files(struct sandbox *box, const struct daemon *daemon, const struct uploads *uploads,
                      struct strings *argv)
{
    strings_add(argv, "--read-only");
    if (daemon->podman) /* or it adds writable folders of any size, and users */
        strings_add_all(argv, "--read-only-tmpfs=false", "--passwd=false");
    strings_addf(argv, "--mount=type=volume,readonly,source=%s,target=" GUEST_MOUNT, uploads->volume);
    for (size_t i = 0; i < box->profile->mount_count; i++) {
        translate_mount(box, &box->profile->mounts[i], daemon->podman, argv);
        if (box->profile->mounts[i].is_input)
            mounted_prepare(box, daemon, &box->profile->mounts[i], argv);
    }
    sandbox_enforces(box, "disk", "tmpfs size");
    if (!profile_is_executable(box->profile))
        sandbox_enforces(box, "noexec", "mount flag");
}

/* Unlike the kernel's list of profiles, these files can be read without root. */
static bool apparmor_profile_is_enforcing(void)
{
    glob_t found = {0};
    OWNED(buffer) struct buffer mode = {0};
    if (glob("/sys/kernel/security/apparmor/policy/profiles/" APPARMOR_PROFILE ".[0-9]*/mode", 0, NULL, &found) == 0)
        file_read(found.gl_pathv[0], 64, &mode, IGNORED_ERROR);
    globfree(&found);
    return starts_with(buffer_text(&mode), "enforce");
}

/* Our profile denies all of /home and /root. */
static bool shows_a_home(const struct profile *profile)
{
    for (size_t i = 0; i < profile->mount_count; i++)
        if (starts_with(profile->mounts[i].target, "/home/") || starts_with(profile->mounts[i].target, "/root/"))
            return true;
    return false;
}

static void add_privileges(struct sandbox *box, const struct daemon *daemon, struct strings *argv)
{
    strings_addf(argv, "--runtime=%s", daemon->runtime);
    const bool overlay = profile_has_overlay(box->profile);
    strings_addf(argv, "--user=%d:%d", overlay ? 0 : SANDBOX_UID, overlay ? 0 : SANDBOX_GID);
    strings_add(argv, "--cap-drop=ALL");
#define AS_FLAG(name) , "--cap-add=" #name
    if (overlay) /* for the guest alone: see guest/overlay.h */
        strings_add_all(argv, "--cap-add=SYS_ADMIN" ROOT_CAPABILITIES(AS_FLAG));
    if (!box->profile->root)
        strings_add(argv, "--security-opt=no-new-privileges:true");
    strings_add(argv, "--ipc=private");
    if (daemon->kernel == KERNEL_GVISOR)
        sandbox_enforces(box, "kernel", "gVisor");
    else if (daemon->kernel == KERNEL_VIRTUAL)
        sandbox_enforces(box, "kernel", "a virtual machine (%s)", daemon->runtime);
    else
        sandbox_enforces(box, "kernel", "the host's, in namespaces (%s)", daemon->runtime);

    /* A kernel of its own never meets the host's AppArmor. */
    if (daemon->kernel != KERNEL_SHARED || !daemon_has(daemon, "apparmor"))
        return;
    const char *profile = daemon->local && !overlay && !shows_a_home(box->profile) && apparmor_profile_is_enforcing()
                              ? APPARMOR_PROFILE
                          : daemon->podman ? NULL
                                           : "docker-default";
    box->apparmor_profile = overlay ? profile : NULL; /* no profile lets the guest mount */
    if (profile)                                      /* the name of Podman's own has its version in it */
        strings_addf(argv, "--security-opt=apparmor=%s", overlay ? "unconfined" : profile);
    sandbox_enforces(box, "apparmor", "%s", profile ? profile : "containers-default");
}

static void add_network(struct sandbox *box, const struct daemon *daemon, struct strings *argv)
{
    strings_add_all(argv, "--network=none", "--hostname=sandbox");
    /* c-ares takes the guest's answers only from the address that it asked. Docker warns of that one, to no purpose. */
    const char *dns = box->profile->ip_sockets ? "--dns=127.0.0.1" : "--dns=0.0.0.0";
    if (daemon->podman) /* or it copies the host's /etc/hosts in */
        strings_add(argv, "--no-hosts");
    else /* without --dns, Docker copies the host's resolv.conf in */
        strings_add_all(argv, "--add-host=sandbox:127.0.0.1", dns, "--dns-search=.");
    /* The docker command adds the user's proxies, passwords and all, unless these are set. Under gVisor a job can read
     * the guest's environment. */
    static const char *const proxies[] = {"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY",
                                          "http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"};
    for (size_t i = 0; i < COUNT_OF(proxies); i++)
        strings_addf(argv, "--env=%s=", proxies[i]);
    sandbox_enforces(box, "network", "no interface but loopback");
}

void container_arguments(struct sandbox *box, const struct daemon *daemon, const struct uploads *uploads,
                         const struct machine *machine, struct strings *argv)
{
    /* With --rm, a container whose worker died goes away by itself, as its guest ends with the channel. The guest must
     * be PID 1 even where the daemon's default is an init, and it ignores SIGTERM. */
    strings_add_all(argv, "run", "--rm", "--interactive", "--pull=never", "--log-driver=none", "--init=false",
                    "--stop-signal=KILL");
    strings_addf(argv, "--name=%s", box->name);
    strings_addf(argv, "--label=sandbatch.store=%s", box->worker->store_id);
    strings_addf(argv, "--cidfile=%s/" ID_FILE, box->folder);
    if (daemon->limits_problem)
        add_rlimits(box);
    else
        add_cgroup_limits(box, daemon, argv);
    add_files(box, daemon, uploads, argv);
    if (machine->memory && daemon->kernel == KERNEL_SHARED) /* a kernel of its own goes by the cgroup */
        add_bind(machine->memory, MACHINE_MEMORY_PATH, "", argv);
    if (machine->cpus)
        add_bind(machine->cpus, MACHINE_CPUS_PATH, "", argv);
    add_privileges(box, daemon, argv);
    add_network(box, daemon, argv);
    /* The image was made from files alone, so it has no entrypoint, volume or health check. */
    strings_add_all(argv, uploads->image, GUEST_IN_CONTAINER);
}

char *container_id(const struct sandbox *box)
{
    OWNED_MEMORY char *path = path_join(box->folder, ID_FILE);
    OWNED(buffer) struct buffer id = {0};
    return file_read(path, KIB, &id, IGNORED_ERROR) && id.size == ID_DIGITS ? buffer_take(&id) : NULL;
}

void container_reset(struct sandbox *box)
{
    OWNED_MEMORY char *path = path_join(box->folder, ID_FILE);
    unlink(path);
    json_object_clear(box->enforced);
}
