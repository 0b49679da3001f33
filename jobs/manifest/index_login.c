#include "jobs/manifest/index_login.h"

#include <string.h>

#include "jobs/manifest/install.h"

static bool names_url(const char *text, const char *url)
{
    for (const char *at = text; (at = strstr(at, url)); at++)
        if (strchr("/\"' \t\r\n", at[strlen(url)]))
            return true;
    return false;
}

static const char *path_of(const char *url)
{
    return strchrnul(strstr(url, "://") + strlen("://"), '/');
}

/* The calls that `allow` permits and that only read, as paths from the top of the host. */
static json_t *reading_calls(const json_t *allow, const char *base)
{
    OWNED(strings) struct strings patterns = {0};
    json_to_strings(allow, &patterns);
    if (!allow)
        strings_add(&patterns, "* /*");
    json_t *calls = json_array();
    for (size_t i = 0; i < patterns.count; i++) {
        const char *pattern = patterns.items[i], *path = strrchr(pattern, ' ') + 1;
        for (const char *const *method = (const char *const[]){"GET ", "HEAD ", NULL}; *method; method++)
            if (*pattern == '*' || starts_with(pattern, *method))
                json_array_append_new(calls, json_sprintf("%s%s/%s", *method, base, path + (*path == '/')));
    }
    return calls;
}

json_t *index_services(const struct policy *policy, const char *text)
{
    json_t *services = json_object(), *given;
    const char *name;
    json_object_foreach (json_object_get(policy->json, "services"), name, given) {
        const char *written = json_text_at(given, "url");
        OWNED_MEMORY char *url = xstrndup(written, strlen(written) - ends_with(written, "/"));
        if (!names_url(text, url))
            continue;
        /* Its URL becomes the whole host, so that a link which starts with / leads to the same file in the sandbox. */
        json_t *service = json_copy(given);
        json_object_set_new(service, "url", json_stringn(url, (size_t)(path_of(url) - url)));
        json_object_set_new(service, "allow", reading_calls(json_object_get(given, "allow"), path_of(url)));
        json_object_set_new(service, "index_url", json_sprintf("%s/", url));
        json_object_del(service, "record");
        json_object_set_new(services, name, service);
    }
    return services;
}

void index_services_use(json_t *services, struct buffer *script)
{
    const char *name;
    json_t *service;
    json_object_foreach (services, name, service) {
        const char *index = json_text_at(service, "index_url");
        OWNED_MEMORY char *url = xstrndup(index, strlen(index) - 1);
        buffer_add(script, "use_service");
        install_script_quote(script, url);
        OWNED_MEMORY char *variable = variable_name("SANDBATCH_SERVICE_", name);
        buffer_printf(script, " \"$%s\" \"$@\"\n", variable);
    }
}
