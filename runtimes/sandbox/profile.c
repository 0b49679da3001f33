#include "runtimes/sandbox/profile.h"

#include <inttypes.h>
#include <stdlib.h>

#include "jobs/base/clock.h"
#include "jobs/base/units.h"

/* For starting, unpacking and collecting, around the job's own time. */
#define LIFETIME_MARGIN_MS (15 * MINUTE_MS)

bool profile_for_job(const struct spec *spec, const struct policy *policy, const struct pack *pack, struct profile *out,
                     struct error *err)
{
    const struct backend *backend = backend_find(spec->runtime, err);
    if (!backend)
        return false;
    *out = (struct profile){
        .backend = backend,
        .image = spec->image,
        .policy = (struct policy *)policy,
        .memory_bytes = spec->limits.memory_bytes,
        .cpu_millis = spec->limits.cpu_millis,
        .pids = spec->limits.pids,
        .disk_bytes = spec->limits.disk_bytes,
        .workspace_bytes = spec->limits.disk_bytes + pack->footprint_bytes,
        .lifetime_ms = spec->limits.timeout_ms + LIFETIME_MARGIN_MS,
        .ip_sockets = policy->ip_sockets || spec_uses_gateway(spec),
        .preload = spec->preload,
    };
    return true;
}

void profile_generalise(struct profile *profile)
{
    /* What the pack leaves of its class is the job's to write, so the smallest class stays small beside `disk`. */
    int64_t class_bytes = min64(max64(profile->disk_bytes / 4, 64 * KIB), 16 * MIB);
    while (class_bytes < profile->workspace_bytes - profile->disk_bytes)
        class_bytes *= 2;
    profile->workspace_bytes = profile->disk_bytes + class_bytes;
    profile->lifetime_ms = profile->policy->max.timeout_ms + HOUR_MS + LIFETIME_MARGIN_MS;
}

struct digest profile_key(const struct profile *profile, const struct image *image)
{
    OWNED(buffer) struct buffer text = {0};
    OWNED_MEMORY char *preload = strings_join(&profile->preload, ",");
    buffer_printf(&text, "%s\n%s\n%s\n%s\n%s\n", profile->backend->name, profile->image,
                  image && image->digest ? image->digest : "", profile->policy->text, preload);
    if (image && !image->digest) { /* the host image changes when a package is installed */
        file_append_stamp(&text, "/var/lib/dpkg/status");
        file_append_stamp(&text, "/etc/ld.so.cache");
    }
    const int64_t numbers[] = {profile->memory_bytes,    profile->cpu_millis, profile->pids, profile->disk_bytes,
                               profile->workspace_bytes, profile->ip_sockets, profile->group};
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
    copy->image = xstrdup(profile->image);
    copy->preload = (struct strings){0};
    strings_extend(&copy->preload, (const char *const *)profile->preload.items);
    return copy;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    free(profile->image);
    policy_free(profile->policy);
    strings_cleanup(&profile->preload);
    free(profile);
}
