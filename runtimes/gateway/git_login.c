#include "runtimes/gateway/git_login.h"

#include <string.h>

#include "runtimes/gateway/services/service.h"

bool git_login_covers(const char *prefix, const char *url)
{
    struct url own, asked;
    if (!prefix || !url_parse(prefix, &own, IGNORED_ERROR) || !url_parse(url, &asked, IGNORED_ERROR))
        return false;
    const size_t size = strlen(own.rest) - ends_with(own.rest, "/");
    return own.tls == asked.tls && own.endpoint.port == asked.endpoint.port &&
           same_text(own.endpoint.host, asked.endpoint.host) && strncmp(own.rest, asked.rest, size) == 0 &&
           asked.rest[size] == '/' && !request_path_climbs(asked.rest);
}

bool git_login_load(json_t *logins, const char *url, struct git_login *out, struct error *err)
{
    const char *prefix;
    json_t *source;
    json_object_foreach (logins, prefix, source)
        if (git_login_covers(prefix, url) && (!out->prefix || strlen(prefix) > strlen(out->prefix)))
            out->prefix = prefix;
    if (!out->prefix)
        return true;
    if (!credential_read(json_object_get(logins, out->prefix), &out->text, err))
        return error_wrap(err, "the login for %s", out->prefix);
    return strchr(out->text.data, ':') ||
           error_invalid(err, "the login for %s must be USER:TOKEN; most forges take any user name with a token",
                         out->prefix);
}
