#include "jobs/manifest/npmrc_logins.h"

#include <string.h>

#include "jobs/base/files.h"
#include "jobs/base/units.h"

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

bool npmrc_check_text(const char *path, const struct buffer *text, struct error *err)
{
    return (text->size <= MIB && strlen(buffer_text(text)) == text->size) ||
           error_invalid(err, "%s must be at most 1M of text; save it as UTF-8", path);
}

bool npmrc_read_text(int fd, const char *path, struct buffer *out, struct error *err)
{
    const ssize_t size = read_full(fd, buffer_reserve(out, MIB + 1), MIB + 1);
    if (size < 0)
        return error_errno(err, "cannot read %s", path);
    buffer_resize(out, (size_t)size);
    return npmrc_check_text(path, out, err);
}

bool npmrc_is_setting(const char *line)
{
    return !strchr("#;", line[strspn(line, " \t")]) && classify(line) == LINE_SETTING;
}

bool npmrc_without_logins(const char *text, struct buffer *out)
{
    bool found = false;
    for (const char *at = text; *at;) {
        size_t size = strcspn(at, "\r\n");
        size += strspn(at + size, "\r\n");
        OWNED_MEMORY char *line = xstrndup(at, size);
        if (classify(line) == LINE_LOGIN)
            found = true;
        else
            buffer_add(out, line);
        at += size;
    }
    return found;
}
