#include "runtimes/gateway/upstream.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/text.h"
#include "runtimes/gateway/services/scrub.h"
#include "runtimes/gateway/services/service.h"

static bool read_login(const json_t *source, struct upstream *out, struct error *err)
{
    OWNED(buffer) struct buffer login = {0};
    if (!credential_read(source, &login, err))
        return false;
    const char *colon = strchr(login.data, ':');
    if (!colon)
        return error_invalid(err, "it must be USER:PASSWORD");
    out->user = xstrndup(login.data, (size_t)(colon - login.data));
    out->password = xstrdup(colon + 1);

    /* A proxy's error page may quote the request's headers. */
    OWNED(buffer) struct buffer encoded = {0};
    base64_append(&encoded, login.data, login.size);
    scrub_learn(&out->secrets, encoded.data);
    return true;
}

bool upstream_load(const json_t *settings, struct upstream *out, struct error *err)
{
    struct url url;
    const json_t *credential = json_object_get(settings, "credential");
    if (!settings)
        return true;
    if (!url_parse(json_text_at(settings, "url"), &url, err))
        return false;
    out->url = xasprintf("http://%s", endpoint_text(&url.endpoint, 0).text);
    json_to_strings(json_object_get(settings, "no_proxy"), &out->no_proxy);
    return !credential || read_login(credential, out, err) ||
           error_wrap(err, "config.yaml's upstream_proxy.credential");
}

bool upstream_serves(const struct upstream *upstream, const struct endpoint *endpoint)
{
    return upstream->url && !host_patterns_match(&upstream->no_proxy, endpoint);
}

void upstream_cleanup(struct upstream *upstream)
{
    free(upstream->url);
    free(upstream->user);
    free(upstream->password);
    strings_cleanup(&upstream->no_proxy);
    strings_cleanup(&upstream->secrets);
}
