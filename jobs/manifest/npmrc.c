#include "jobs/manifest/npmrc.h"

#include <string.h>

#include "jobs/base/units.h"
#include "jobs/manifest/listing.h"

enum line_kind { LINE_SETTING, LINE_LOGIN, LINE_LOGIN_FROM_VARIABLE };

/* A login that is commented out is still a secret. */
static enum line_kind classify(const char *line)
{
    static const char *const keys[] = {"_auth", "_authToken", "_password", "key", "key[]", "otp", "token"};
    const char *equals = strchrnul(line, '='), *end = equals;
    while (end > line && strchr(" \t\"'", end[-1]))
        end--;
    const char *start = end;
    while (start > line && !strchr(":/#; \t\"'\xbf", start[-1])) /* the last ends a byte order mark */
        start--;
    OWNED_MEMORY char *key = xstrndup(start, (size_t)(end - start));
    const char *secret = NULL;
    for (size_t i = 0; *equals && i < COUNT_OF(keys); i++)
        if (strcasecmp(key, keys[i]) == 0)
            secret = equals + 1 + strspn(equals + 1, " \t\"'");
    const char *host = strstr(line, "://"); /* as in https://user:password@host */
    if (!secret && host && host[3 + strcspn(host + 3, "/@")] == '@')
        secret = host + 3;
    if (!secret)
        return LINE_SETTING;
    return starts_with(secret, "${") ? LINE_LOGIN_FROM_VARIABLE : LINE_LOGIN;
}

static bool check_text(const char *path, const struct buffer *text, struct error *err)
{
    return (text->size <= MIB && strlen(buffer_text(text)) == text->size) ||
           error_invalid(err, "%s must be at most 1M of text; save it as UTF-8", path);
}

static bool read_text(int fd, const char *path, struct buffer *out, struct error *err)
{
    const ssize_t size = read_full(fd, buffer_reserve(out, MIB + 1), MIB + 1);
    if (size < 0)
        return error_errno(err, "cannot read %s", path);
    buffer_resize(out, (size_t)size);
    return check_text(path, out, err);
}

static bool read_content(const struct content *content, struct buffer *out, struct error *err)
{
    if (!content->blob)
        return read_text(content->fd, content->path, out, err);
    return blob_stream_range(content->blob, 0, MIB + 1, sink_to_buffer, out, err) &&
           check_text(content->path, out, err);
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
    if (fd < 0 || !read_text(fd, path, &text, err))
        return false;
    char *rest = text.data + (starts_with(text.data, "\xef\xbb\xbf") ? 3 : 0);
    for (const char *line; (line = strsep(&rest, "\r\n"));)
        if (!strchr("#;", line[strspn(line, " \t")]) && classify(line) == LINE_SETTING)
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
    for (const char *at = buffer_text(&text); *at;) {
        size_t size = strcspn(at, "\r\n");
        size += strspn(at + size, "\r\n");
        OWNED_MEMORY char *line = xstrndup(at, size);
        if (classify(line) != LINE_LOGIN)
            buffer_add(&kept, line);
        at += size;
    }
    if (kept.size != text.size && in_history)
        return error_invalid(err, "it holds a login, and git tracks it, so `history` would store that login; write "
                                  "${NPM_TOKEN} in its place, or remove `history`");
    if (kept.size != text.size)
        findings_add(&packer->findings, content->path, "credential", "redacted",
                     "its lines with a login were left out; a service in the policy gives a set-up a registry's login");
    struct content cleaned = *content;
    cleaned.data = buffer_text(&kept);
    cleaned.size = kept.size;
    cleaned.home = NULL;
    return packer_add(packer, &cleaned, err);
}
