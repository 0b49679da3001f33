#include "jobs/manifest/npmrc.h"

#include <string.h>

#include "jobs/base/text.h"
#include "jobs/base/units.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/npmrc_logins.h"

static bool read_content(const struct content *content, struct buffer *out, struct error *err)
{
    if (!content->blob)
        return npmrc_read_text(content->fd, content->path, out, err);
    return blob_stream_range(content->blob, 0, MIB + 1, sink_to_buffer, out, err) &&
           npmrc_check_text(content->path, out, err);
}

bool npmrc_read(const struct path_access *paths, const char *folder, struct buffer *out, struct error *err)
{
    OWNED(found_path) struct found_path parent = {.fd = -1};
    OWNED(found_path) struct found_path found = {.fd = -1};
    if (path_access_find(paths, folder, &parent, err) != ACCESS_OK)
        return true; /* only package.json itself is permitted */
    const enum access_result result = path_access_find_below(paths, &parent, ".npmrc", &found, err);
    if (result == ACCESS_MISSING || result == ACCESS_PRIVATE)
        return true;
    OWNED_MEMORY char *path = join_parts(folder, ".npmrc");
    if (result == ACCESS_REFUSED)
        return error_wrap(err, "%s", path);
    if (!S_ISREG(found.status.st_mode))
        return error_invalid(err, "%s is a link or a folder; put the settings in a file of that name", path);
    OWNED_FD int fd = found_path_open(&found, path, err);
    OWNED(buffer) struct buffer text = {0};
    if (fd < 0 || !npmrc_read_text(fd, path, &text, err))
        return false;
    char *rest = text.data + utf8_bom_size(text.data);
    for (const char *line; (line = strsep(&rest, "\r\n"));)
        if (npmrc_is_setting(line))
            buffer_printf(out, "%s\n", line);
    return true;
}

bool npmrc_pack_or_add(struct packer *packer, const struct content *content, bool in_history, struct error *err)
{
    if (!same_text(basename(content->path), ".npmrc"))
        return packer_add(packer, content, err);
    OWNED(buffer) struct buffer text = {0};
    OWNED(buffer) struct buffer kept = {0};
    if (!read_content(content, &text, err))
        return false;
    const bool had_login = npmrc_without_logins(buffer_text(&text), &kept);
    if (had_login && in_history)
        return error_invalid(err, "it holds a login, and git tracks it, so `history` would store that login; write "
                                  "${NPM_TOKEN} in its place, or remove `history`");
    if (had_login)
        findings_add(&packer->findings, content->path, "credential", "redacted",
                     "its lines with a login were left out; a service in the policy gives a set-up a registry's login");
    struct content cleaned = *content;
    cleaned.data = buffer_text(&kept);
    cleaned.size = kept.size;
    cleaned.home = NULL;
    return packer_add(packer, &cleaned, err);
}
