#include "jobs/manifest/mounts.h"

#include <fcntl.h>
#include <fts.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "jobs/base/text.h"
#include "jobs/guardrails/guardrails.h"
#include "jobs/manifest/listing.h"
#include "jobs/policy/runtime.h"

enum { FINGERPRINT_ENTRIES_MAX = 100000 };
enum { DIRTY_FOR_S_MAX = 600 }; /* by default Linux writes a page back after 30 s */

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* A write through a memory map sets a file's times only if its page was clean. So this starts to write back a file
 * that is recent enough to have dirty pages, which makes the next such write show. */
static void make_mapped_writes_show(const FTSENT *entry)
{
    if (entry->fts_info != FTS_F || entry->fts_statp->st_ctime < time(NULL) - DIRTY_FOR_S_MAX)
        return;
    OWNED_FD int fd = open(entry->fts_accpath, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
}

/* Of names, sizes and times of modification. Those can be put back, as by `cp -p`, and the time of an inode's last
 * change cannot, so the cache asks for that too. It reads no content and follows no link. Sets *partial if there are
 * more entries than it covers. */
static struct digest fingerprint_of(const char *source, bool for_cache, bool *partial)
{
    OWNED(buffer) struct buffer facts = {0};
    FTS *walk = fts_open((char *[]){(char *)source, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, by_name);
    const FTSENT *entry;
    for (int count = 0; walk && count < FINGERPRINT_ENTRIES_MAX && (entry = fts_read(walk)); count++) {
        const struct stat *about = entry->fts_info == FTS_NS ? &(struct stat){0} : entry->fts_statp;
        buffer_printf(&facts, "%d %jd %jd.%ld %s/", entry->fts_level, (intmax_t)about->st_size,
                      (intmax_t)about->st_mtim.tv_sec, about->st_mtim.tv_nsec, entry->fts_name);
        if (for_cache) {
            buffer_printf(&facts, "%jd.%ld/", (intmax_t)about->st_ctim.tv_sec, about->st_ctim.tv_nsec);
            make_mapped_writes_show(entry);
        }
    }
    *partial = walk && fts_read(walk);
    if (walk)
        fts_close(walk);
    return digest_of(buffer_text(&facts), facts.size);
}

void mounts_list_changed(const struct spec *spec, struct strings *out)
{
    for (size_t i = 0; i < json_array_size(spec->mounts); i++) {
        const json_t *mount = json_array_get(spec->mounts, i);
        const char *source = json_text_at(mount, "source");
        if (!same_text(fingerprint_of(source, spec->cache, &(bool){false}).hex, json_text_at(mount, "fingerprint")))
            strings_add(out, source);
    }
}

/* By identity and not by name, as a folder can be mounted in several places. */
static bool holds(const struct stat *folder, const char *path)
{
    OWNED_MEMORY char *real = realpath(path, NULL);
    for (char *end = real ? strchr(real, '\0') : NULL; end; end = strrchr(real, '/')) {
        struct stat about;
        *end = '\0';
        if (stat(*real ? real : "/", &about) == 0 && same_inode(&about, folder))
            return true;
    }
    return false;
}

/* One could be /proc, /dev or the home under another name. */
static bool check_no_mount_below(const char *source, struct error *err)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return error_errno(err, "cannot read /proc/self/mounts");
    char line[8192];
    bool none = true;
    for (struct mntent entry; none && getmntent_r(table, &entry, line, sizeof(line));)
        if (starts_with(entry.mnt_dir, source) && entry.mnt_dir[strlen(source)] == '/')
            none = error_invalid(err, "%s has another file system mounted in it, at %s; mount its parts one by one",
                                 source, entry.mnt_dir);
    endmntent(table);
    return none;
}

static bool check_found(const char *home, const struct policy *policy, const char *source, const struct stat *about,
                        bool at_submission, struct error *err)
{
    if (holds(about, home))
        return error_as(err, CODE_NOT_PERMITTED,
                        "%s holds sandbatch's own folder, which no job may read; mount a folder beside it", source);
    for (size_t i = 0; i < policy->credential_files.count; i++)
        if (holds(about, policy->credential_files.items[i]))
            return error_as(err, CODE_NOT_PERMITTED,
                            "%s holds a service's credential, which no job may read; move that elsewhere", source);
    if (!(about->st_mode & S_IROTH) && about->st_uid != SANDBOX_UID && about->st_gid != SANDBOX_GID)
        return error_invalid(
            err, "a job runs as uid %d, which may not read %s; allow that with `chmod -R o+rX`, or leave out `mount`",
            SANDBOX_UID, source);
    OWNED(private_files) struct private_files *private = private_files_load(home);
    return check_no_mount_below(source, err) && private_files_check_tree(private, source, at_submission, err);
}

bool mount_check_source(const char *home, const struct policy *policy, const char *source, struct stat *out,
                        struct error *err)
{
    const struct path_access only_itself = {.home = home, .roots = {(char *[]){(char *)source, NULL}, 1}};
    OWNED(found_path) struct found_path found = {.fd = -1};
    enum access_result result = path_access_find(&only_itself, source, &found, err);
    OWNED_MEMORY char *real = result == ACCESS_OK ? found_path_real(&found, err) : NULL;
    if (!same_text(real, source))
        return error_invalid(
            err, "%s is gone, or is now a link or a special file; put it back, or submit the job again", source);
    *out = found.status;
    return check_found(home, policy, source, out, false, err);
}

const char *mount_volume_claim(const struct policy *policy, const char *source, const char **below)
{
    const char *folder, *found = NULL;
    json_t *claim;
    json_object_foreach (json_object_get(policy->json, "volume_claims"), folder, claim) {
        OWNED_MEMORY char *real = realpath(folder, NULL);
        const char *rest = real && starts_with(source, real) ? source + strlen(real) : NULL;
        if (rest && (!*rest || *rest++ == '/') && (!found || rest > *below)) { /* the deepest folder wins */
            found = json_string_value(claim);
            *below = rest;
        }
    }
    return found;
}

bool mounts_check_runtime(const json_t *mounts, const struct policy *policy, const char *runtime, struct error *err)
{
    for (size_t i = 0; runtime_named(runtime)->remote && i < json_array_size(mounts); i++) {
        const char *source = json_text_at(json_array_get(mounts, i), "source"), *below;
        if (!mount_volume_claim(policy, source, &below))
            return error_as(err, CODE_NOT_PERMITTED,
                            "a job on %s cannot reach %s on this machine; name the volume claim that holds the same "
                            "files under `volume_claims` in the policy, or use a local runtime such as %s",
                            runtime, source, runtime_shape.choices[0]);
    }
    return true;
}

static bool check_policy(const struct policy *policy, struct error *err)
{
    OWNED(findings) struct findings unused = {0};
    OWNED_MEMORY char *blocked = guardrails_refuse_unscanned(policy->guardrails, "", &unused);
    return (policy->binary_inputs && !blocked) ||
           error_as(err, CODE_NOT_PERMITTED,
                    "a mount is neither sanitised nor scanned, and policy \"%s\" has %s; leave out `mount`, or use "
                    "another policy",
                    policy->name, blocked ? "a guardrail that blocks" : "`binary_inputs: refuse`");
}

/* The manifest's own folder is not enough: only what the operator has named may be mounted. */
static bool find_permitted(const struct contents *contents, const char *path, struct found_path *out, struct error *err)
{
    const struct path_access *readable = contents->paths;
    const struct policy *policy = contents->packer->policy;
    OWNED(path_access) struct path_access mountable = {.home = readable->home, .folder = xstrdup(readable->folder)};
    for (size_t i = readable->folder ? 1 : 0; i < readable->roots.count; i++)
        strings_add(&mountable.roots, readable->roots.items[i]);
    const json_t *listed = json_object_get(policy->json, "mounts");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        OWNED_MEMORY char *real = realpath(json_string_value(json_array_get(listed, i)), NULL);
        if (real)
            strings_add(&mountable.roots, real);
    }
    enum access_result result = path_access_find(&mountable, path, out, err);
    if (result != ACCESS_REFUSED)
        return result == ACCESS_OK;
    return error_as(
        err, CODE_NOT_PERMITTED,
        "\"%s\" cannot be mounted unless it is a regular file or a folder that you allow; pass --allow-path "
        "%s, or use a policy that lists it under `mounts`, which \"%s\" does not",
        path, path, policy->name);
}

bool mount_add_input(const struct contents *contents, const json_t *input, const char *target, struct error *err)
{
    const struct policy *policy = contents->packer->policy;
    const char *path = json_text_at(input, "path");
    if (contents->paths->remote || contents->paths->sent)
        return error_as(err, CODE_NOT_PERMITTED,
                        "only the operator can mount a path of the server; upload the files, and leave out `mount`");
    if (!path || has_wildcard(path))
        return error_invalid(err, "`mount` takes the `path` of one file or folder");
    if (json_object_get(input, "type") || json_object_get(input, "encoding"))
        return error_invalid(err, "a mount is shown as it is, so it has no `type` or `encoding`");
    if (!strchr(target, '/'))
        return error_invalid(err, "a mount needs a name below in/; give it one with `as`");
    if (json_array_size(contents->mounts) == JOB_MOUNTS_MAX)
        return error_invalid(err, "a job has at most %d mounts; mount a folder that holds several", JOB_MOUNTS_MAX);
    OWNED(found_path) struct found_path found = {.fd = -1};
    if (!check_policy(policy, err) || !find_permitted(contents, path, &found, err))
        return false;
    OWNED_MEMORY char *source = found_path_real(&found, err);
    if (!source || !path_access_check_whole(contents->paths, source, err))
        return false;
    if (!text_is_valid(source, strlen(source)))
        return error_invalid(err, "\"%s\" leads to a path that is not UTF-8; rename it", path);
    if (!check_found(contents->paths->home, policy, source, &found.status, true, err) ||
        !packer_reserve(contents->packer, target, err))
        return false;

    findings_add(&contents->packer->findings, target, "mount", "flagged",
                 "%s is shown as it is: not sanitised, not scanned, and with its hidden files", source);
    bool partial;
    const struct digest fingerprint = fingerprint_of(source, contents->for_cache, &partial);
    json_array_append_new(contents->mounts,
                          json_pack("{s:s+ s:s s:s s:o*}", "target", "/workspace/", target, "source", source,
                                    "fingerprint", fingerprint.hex, "partial", partial ? json_true() : NULL));
    return true;
}
