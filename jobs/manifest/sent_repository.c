#include "jobs/manifest/sent_repository.h"

#include <string.h>
#include <unistd.h>

#include "jobs/base/exact_tar.h"
#include "jobs/git/commit.h"
#include "jobs/manifest/npmrc.h"
#include "jobs/manifest/repository_commit.h"
#include "jobs/manifest/warnings.h"

json_t *sent_repository_entry(const struct path_access *paths, const struct found_path *top, const json_t *record)
{
    const char *ref = json_text_at(record, "ref"), *identity;
    OWNED(buffer) struct buffer withheld = {0}; /* jobs with other `cases` get other files */
    json_t *unused;
    json_object_foreach ((json_t *)paths->withheld, identity, unused)
        buffer_printf(&withheld, "%lld ", (long long)sent_id(top->sent, identity));
    OWNED_MEMORY char *key =
        xasprintf("%s:%s:%s%s%s", json_is_true(json_object_get(record, "history")) ? "history" : "", ref ? ref : "",
                  json_text_at(record, "path"), withheld.size ? "//" : "",
                  withheld.size ? digest_of(withheld.data, withheld.size).hex : "");
    return sent_entry(top->sent, top->entry, "repositories", key);
}

/* Only the findings about changed files are sent. The server finds the others again. */
static void add_changes(struct findings *out, const struct findings *all)
{
    for (size_t i = 0; i < all->count; i++)
        if (finding_is_change(all->items[i].action))
            findings_extend(out, &(struct findings){&all->items[i], 1});
}

bool sent_repository_record(struct sent_files *sent, json_t *entry, const struct packer *packer, const json_t *record,
                            struct error *err)
{
    OWNED(findings) struct findings changes = {0};
    add_changes(&changes, &packer->findings);
    message_set(entry, "findings", findings_to_json(&changes));
    message_set(entry, "commit", message_text(json_text_at(record, "commit")));
    return sent_record_pack(sent, entry, &packer->pack, err);
}

static bool add_regular(const struct contents *contents, struct archive *tar, struct archive_entry *member,
                        const char *path, struct error *err)
{
    struct packer *packer = contents->packer;
    if (!packer_has_room(packer, 1, min64(max64(archive_entry_size(member), 0), INT64_C(1) << 44), err))
        return false;
    OWNED_FD int fd = file_anonymous(tar_tmp_folder(packer->tar), err);
    if (fd < 0)
        return false;
    if (!tar_member_stream(tar, sink_to_fd, &fd, err))
        return archive_errno(tar) && error_invalid(err, "its tar is cut short");
    lseek(fd, 0, SEEK_SET);
    manifest_warnings_check_script(fd, path, contents->command, &packer->findings);
    const struct content content = {
        .path = path, .is_code = true, .executable = archive_entry_perm(member) & S_IXUSR, .fd = fd};
    return npmrc_pack_or_add(packer, &content, false, err);
}

static bool add_member(const struct contents *contents, struct archive *tar, struct archive_entry *member,
                       const char *target, bool in_place, struct error *err)
{
    const char *name = archive_entry_pathname(member), *link = archive_entry_symlink(member);
    const bool is_folder = archive_entry_filetype(member) == AE_IFDIR;
    OWNED_MEMORY char *path = xstrndup(name, strlen(name) - (is_folder && ends_with(name, "/")));
    if (is_folder && path_is_within(target, path))
        return true;
    if ((*target && !path_is_within(path, target)) || archive_entry_hardlink(member) ||
        archive_entry_sparse_count(member) ||
        (!is_folder && !(link && *link) && archive_entry_filetype(member) != AE_IFREG))
        return error_invalid(err, "\"%.200s\" cannot be part of it", path);
    const bool may_be_shared = is_folder && TEXT_IS_ONE_OF(path, "in", ".home"); /* a repository may add to these */
    if (!may_be_shared && !repository_may_use(contents->packer, path, path))
        return true;
    if (is_folder)
        return packer_add_folder(contents->packer, path, err);
    if (in_place && !contents_claim_code(contents, path))
        return true;
    return link ? repository_add_link(contents->packer, path, link, err)
                : add_regular(contents, tar, member, path, err);
}

bool sent_repository_add(const struct contents *contents, const struct found_path *top, json_t *record, bool in_place,
                         struct error *err)
{
    const json_t *entry = sent_repository_entry(contents->paths, top, record);
    size_t size;
    const char *bytes = sent_bytes(top->sent, entry, &size, err), *commit = json_text_at(entry, "commit");
    if (!bytes)
        return false;
    if (commit && git_is_object_id(commit))
        json_object_set_new(record, "commit", json_string(commit));
    OWNED(findings) struct findings findings = {0};
    findings_add_json(&findings, json_object_get(entry, "findings"));
    add_changes(&contents->packer->findings, &findings);
    OWNED(read_archive) struct archive *tar = archive_read_new();
    archive_read_support_format_tar(tar);
    int status = archive_read_open_memory(tar, bytes, size);
    for (struct archive_entry *member; status >= ARCHIVE_WARN;) {
        status = archive_read_next_header(tar, &member);
        if (status == ARCHIVE_EOF)
            return true;
        if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) || !archive_entry_pathname(member))
            break;
        if (!add_member(contents, tar, member, json_text_at(record, "path"), in_place, err))
            return false;
    }
    return error_invalid(err, "its tar cannot be read");
}
