#include "runtimes/sandbox/profile.h"

#include <inttypes.h>
#include <stdlib.h>

#include "jobs/base/clock.h"
#include "jobs/base/units.h"
#include "runtimes/guest/defaults.h"

/* A sandbox must outlive its job's time-out by what starting, unpacking and collecting artifacts can take. */
#define LIFETIME_MARGIN_MS (15 * MINUTE_MS)

static bool has_artifact_in_mnt(const struct spec *spec)
{
    for (size_t i = 0; i < spec->artifacts.count; i++)
        if (starts_with(spec->artifacts.items[i], "/mnt/"))
            return true;
    return false;
}

static void add_writable_mounts(struct profile *profile, const struct spec *spec, int64_t pack_bytes)
{
    const int64_t size_bytes = profile->disk_bytes;
    const bool executable = profile->policy->executable_workspace;
    const bool on_disk = size_bytes > SMALL_DISK_BYTES || pack_bytes > profile->memory_bytes / 4;
    struct mount *next = profile->mounts;
    if (profile->root) {
        *next = (struct mount){"/workspace", .size_bytes = size_bytes + pack_bytes + DEFAULTS_BYTES, .executable = true,
                               .on_disk = on_disk};
        profile->mount_count = 1;
        return;
    }
    *next++ = (struct mount){"/workspace", .size_bytes = size_bytes + pack_bytes, .executable = executable,
                             .on_disk = on_disk};
    *next++ = (struct mount){"/tmp", .size_bytes = size_bytes, .executable = executable, .on_disk = on_disk};
    *next++ = (struct mount){"/dev/shm", .size_bytes = size_bytes + DEFAULTS_BYTES}; /* for Python's multiprocessing */
    if (executable)
        *next++ = (struct mount){"/var/tmp", .size_bytes = size_bytes, .executable = true, .on_disk = on_disk};
    if (has_artifact_in_mnt(spec))
        *next++ = (struct mount){"/mnt", .size_bytes = size_bytes, .executable = executable, .on_disk = on_disk};
    profile->mount_count = (size_t)(next - profile->mounts);
}

static bool runs_python(const struct strings *command)
{
    const bool by_shell = command->count == 3 && same_text(command->items[0], "sh");
    return command->count && starts_with(command->items[by_shell ? 2 : 0], "python3");
}

bool profile_for_job(const struct backend *backend, const struct spec *spec, const struct policy *policy,
                     const struct pack *pack, struct profile *out, struct error *err)
{
    *out = (struct profile){
        .backend = backend,
        .image = spec->image,
        .image_pinned = spec->image_pinned,
        .policy = (struct policy *)policy,
        .root = spec->root,
        .builds_setup = spec->builds_setup,
        .workdir = spec->workdir,
        .memory_bytes = spec->limits.memory_bytes,
        .cpu_millis = spec->limits.cpu_millis,
        .pids = spec->limits.pids,
        .disk_bytes = spec->limits.disk_bytes,
        .stack_bytes = spec->limits.stack_bytes,
        .lifetime_ms = spec->compile_timeout_ms + spec->limits.timeout_ms + spec->limits.grace_ms + LIFETIME_MARGIN_MS,
        .trace = spec->trace,
        .ip_sockets = policy->ip_sockets || spec->root || spec_uses_gateway(spec),
        .waits = (spec->shared || spec->cases) && (spec->preload.count || runs_python(&spec->command)),
        .preload = spec->preload,
    };
    add_writable_mounts(out, spec, pack->footprint_bytes);
    for (size_t i = 0; i < json_array_size(spec->mounts); i++) {
        const json_t *listed = json_array_get(spec->mounts, i);
        const struct mount mount = {json_text_at(listed, "target"), json_text_at(listed, "source"),
                                    .executable = policy->executable_workspace, .is_input = true};
        if (!profile_add_mount(out, mount, err))
            return false;
    }
    return true;
}

bool profile_add_mount(struct profile *profile, struct mount mount, struct error *err)
{
    if (profile->mount_count == MOUNTS_MAX)
        return error_invalid(err, "a sandbox has at most %d mounts; mount a folder that holds several", MOUNTS_MAX);
    profile->mounts[profile->mount_count++] = mount;
    return true;
}

const struct mount *profile_mount_at(const struct profile *profile, const char *target)
{
    for (size_t i = 0; i < profile->mount_count; i++)
        if (same_text(profile->mounts[i].target, target))
            return &profile->mounts[i];
    return NULL;
}

bool profile_mount_is_setup(const struct profile *profile, const struct mount *mount)
{
    return profile->setup && mount->source && starts_with(mount->source, profile->setup->root);
}

bool profile_mount_is_renewable(const struct profile *profile, const struct mount *folder)
{
    for (const struct mount *mount = profile->mounts; mount < profile->mounts + profile->mount_count; mount++)
        if (mount != folder && path_is_within(mount->target, folder->target))
            return false;
    return !folder->source && !folder->empty && !folder->on_disk;
}

void profile_describe_writable(const struct profile *profile, struct buffer *fields)
{
    for (const struct mount *mount = profile->mounts; mount < profile->mounts + profile->mount_count; mount++)
        if (!mount->source && !mount->empty)
            fields_add(fields, "writable", "%" PRId64 " %d %s", mount->size_bytes, mount->executable, mount->target);
}

void profile_list_own_folders(const struct profile *profile, struct strings *out)
{
    strings_add_all(out, "/proc", "/sys", "/dev");
    if (profile->workdir && !same_text(profile->workdir, "/"))
        strings_add(out, profile->workdir);
    for (const struct mount *mount = profile->mounts; mount < profile->mounts + profile->mount_count; mount++)
        if (!mount->source || mount->is_input)
            strings_add(out, mount->target);
}

bool profile_has_overlay(const struct profile *profile)
{
    return profile->root || profile->workdir;
}

bool profile_is_executable(const struct profile *profile)
{
    return profile->mounts[0].executable;
}

bool profile_check_kernel(const struct profile *profile, bool own_kernel, const char *remedy, struct error *err)
{
    if (!profile->root || own_kernel || profile->policy->root == ROOT_ANYWHERE)
        return true;
    return error_as(err, CODE_NOT_PERMITTED,
                    "policy \"%s\" permits `user: root` only where the sandbox has a kernel of its own, and this one "
                    "would share the host's; %s, or use the policy \"open\"",
                    profile->policy->name, remedy);
}

static bool forks(const struct profile *profile)
{
    return profile->group && profile->waits;
}

int64_t profile_processes(const struct profile *profile)
{
    return profile->pids + 1 + forks(profile);
}

int64_t profile_whole_cpus(const struct profile *profile)
{
    return (profile->cpu_millis + 999) / 1000;
}

void profile_generalise(struct profile *profile)
{
    /* The workspace holds `disk` and the pack. The room for the pack is rounded up by doubling, so that similar packs
     * get equal profiles. A job can write in what its pack leaves of that room, so it starts at a quarter of `disk`. */
    struct mount *workspace = &profile->mounts[0];
    int64_t pack_room_bytes = min64(max64(profile->disk_bytes / 4, 64 * KIB), 16 * MIB);
    while (profile->disk_bytes + pack_room_bytes < workspace->size_bytes)
        pack_room_bytes *= 2;
    workspace->size_bytes = profile->disk_bytes + pack_room_bytes;
    /* It may wait in a pool for up to an hour, and then get a job with the longest time-out. */
    profile->lifetime_ms =
        HOUR_MS + profile->policy->max.timeout_ms + profile->policy->defaults.grace_ms + LIFETIME_MARGIN_MS;
}

struct digest profile_key(const struct profile *profile)
{
    const struct image *image = profile->opened_image;
    OWNED(buffer) struct buffer text = {0};
    OWNED_MEMORY char *preload = strings_join(&profile->preload, ",");
    buffer_printf(&text, "%s\n%s\n%s\n%s\n%s\n", profile->backend->name, profile->image, image ? image->id : "",
                  profile->policy->text, preload);
    fields_add(&text, "user", "%d %d %s", profile->root, profile->builds_setup,
               profile->workdir ? profile->workdir : "");
    for (size_t i = 0; image && i < image->settings.env.count; i++) /* two Dockerfiles may differ only in ENV */
        fields_add(&text, "env", "%s", image->settings.env.items[i]);
    if (image && !image->digest) { /* the host image shows /usr, which changes when a package is installed */
        file_append_stamp(&text, "/var/lib/dpkg/status");
        file_append_stamp(&text, "/etc/ld.so.cache");
    }
    for (const struct mount *mount = profile->mounts; mount < profile->mounts + profile->mount_count; mount++) {
        fields_add(&text, mount->target, "%" PRId64 " %d %d %s", mount->size_bytes, mount->executable, mount->on_disk,
                   mount->source ? mount->source : "");
        buffer_printf(&text, "%ju %ju\n", (uintmax_t)mount->checked.st_dev, (uintmax_t)mount->checked.st_ino);
    }
    const int64_t numbers[] = {profile->stack_bytes, profile->memory_bytes, profile->cpu_millis, profile->pids,
                               forks(profile),       profile->ip_sockets,   profile->group};
    buffer_append(&text, &profile->trace, sizeof(profile->trace));
    buffer_append(&text, numbers, sizeof(numbers));
    return digest_of(text.data, text.size);
}

struct profile *profile_copy(const struct profile *profile, struct error *err)
{
    struct policy *policy = policy_restore(profile->policy->text, err);
    if (!policy)
        return NULL;
    struct profile *copy = xcalloc(1, sizeof(*copy));
    *copy = *profile;
    copy->policy = policy;
    copy->layers = NULL;
    copy->image = xstrdup(profile->image);
    copy->workdir = xstrdup(profile->workdir);
    copy->opened_image = image_share(profile->opened_image);
    copy->setup = image_share(profile->setup);
    for (struct mount *mount = copy->mounts; mount < copy->mounts + copy->mount_count; mount++) {
        mount->target = xstrdup(mount->target);
        mount->source = xstrdup(mount->source);
    }
    copy->preload = (struct strings){0};
    strings_extend(&copy->preload, (const char *const *)profile->preload.items);
    return copy;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    free(profile->image);
    free(profile->workdir);
    image_close(profile->opened_image);
    image_close(profile->setup);
    for (size_t i = 0; i < profile->mount_count; i++) {
        free((char *)profile->mounts[i].target);
        free((char *)profile->mounts[i].source);
    }
    policy_free(profile->policy);
    strings_cleanup(&profile->preload);
    free(profile);
}
