#include "runtimes/gateway/services/service.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/files.h"
#include "runtimes/gateway/http.h"
#include "runtimes/gateway/services/scrub.h"

enum { CREDENTIAL_MAX_BYTES = 16 * 1024 };

static void trim(struct buffer *text)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (starts_with(buffer_text(text), byte_order_mark))
        buffer_consume(text, strlen(byte_order_mark));
    buffer_consume(text, strspn(buffer_text(text), " \t\r\n"));
    while (text->size && isspace((unsigned char)text->data[text->size - 1]))
        buffer_resize(text, text->size - 1);
}

bool credential_read(const json_t *source, struct buffer *out, struct error *err)
{
    const char *variable = json_text_at(source, "env"), *path = json_text_at(source, "file");
    if (variable) {
        const char *value = getenv(variable);
        if (!value)
            return error_invalid(err, "%s is not set; set it in the environment of the sandbatch that runs the job",
                                 variable);
        buffer_add(out, value);
    } else if (!path) {
        return error_invalid(err, "give it `env` or `file`");
    } else if (!file_read(path, CREDENTIAL_MAX_BYTES, out, err)) {
        err->kind = ERROR_INVALID;
        return false;
    }
    trim(out);
    if (!out->size || strlen(out->data) != out->size || !http_is_value(out->data))
        return error_invalid(err, "%s must hold the credential, as one line of text", variable ? variable : path);
    return true;
}

/* Masking every header's text would damage replies: it may be "application/json" or a date. */
static bool names_a_secret(const char *header_name)
{
    static const char *const words[] = {"auth", "cookie", "credential", "key",       "pass",
                                        "jwt",  "secret", "session",    "signature", "token"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasestr(header_name, words[i]))
            return true;
    return false;
}

static bool add_header(struct service *service, const char *name, const json_t *source, struct error *err)
{
    const char *prefix = json_is_string(source) ? json_string_value(source) : json_text_at(source, "prefix");
    if (!http_is_token(name) || http_is_hop_header(name) || (prefix && !http_is_value(prefix)))
        return error_invalid(err, "a policy cannot set it; remove it");
    OWNED(buffer) struct buffer credential = {0};
    if (!json_is_string(source) && !credential_read(source, &credential, err))
        return false;
    service->has_credential |= credential.size > 0;
    scrub_learn(&service->secrets, buffer_text(&credential));
    if (json_is_string(source) && names_a_secret(name))
        scrub_learn(&service->secrets, json_string_value(source));
    strings_add(&service->names, name);
    strings_addf(&service->values, "%s%s", prefix ? prefix : "", buffer_text(&credential));
    return true;
}

static bool fill(struct service *service, const json_t *definition, struct error *err)
{
    const char *url = json_text_at(definition, "url");
    if (!url)
        return error_invalid(err, "the policy does not define it");
    const char *rate = json_text_at(definition, "rate");
    if (!url_parse(url, &service->url, err) || (rate && !rate_parse(rate, &service->rate, err)))
        return false;
    service->allow = json_object_get(definition, "allow");
    service->usage = json_object_get(definition, "usage");
    service->models = json_object_get(definition, "models");
    service->prices = json_object_get(definition, "prices");
    service->record = json_is_true(json_object_get(definition, "record"));
    const char *name;
    json_t *source;
    json_object_foreach (json_object_get(definition, "headers"), name, source)
        if (!add_header(service, name, source, err))
            return error_wrap(err, "header %s", name);
    return true;
}

struct service *service_load(const char *name, const json_t *definition, struct error *err)
{
    OWNED(service) struct service *service = xcalloc(1, sizeof(*service));
    service->name = name;
    if (fill(service, definition, err))
        return TAKE(service);
    error_prefix(err, "service %s", name);
    return NULL;
}

void service_free(struct service *service)
{
    if (!service)
        return;
    strings_cleanup(&service->names);
    strings_cleanup(&service->values);
    strings_cleanup(&service->secrets);
    free(service->links_to);
    free(service);
}

/* Decodes %XX in place, also where decoding makes a new one, as servers behind each other would. */
static void decode_fully(char *text)
{
    char *end = text;
    for (const char *c = text; *c; c++) {
        *end++ = *c;
        while (end - text >= 3 && end[-3] == '%' && isxdigit((unsigned char)end[-2]) &&
               isxdigit((unsigned char)end[-1])) {
            long byte = strtol((char[]){end[-2], end[-1], '\0'}, NULL, 16);
            end -= 2;
            end[-1] = (char)(byte ? byte : '/');
        }
    }
    *end = '\0';
}

bool request_path_climbs(const char *target)
{
    OWNED_MEMORY char *path = xstrndup(target, strcspn(target, "?"));
    decode_fully(path);
    /* Some servers also split at a backslash, and drop what follows a semicolon. */
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
        if (strchr("/\\", dots[-1]) && strchr("/\\;?# ", dots[2]))
            return true;
    return false;
}

char *service_path(const struct service *service, const char *target, struct error *err)
{
    if (target[0] != '/' || target[1] == '/' || request_path_climbs(target)) {
        error_invalid(err, "a service takes only a path below its own URL, with no \"..\" or leading \"//\"");
        return NULL;
    }
    const char *base = service->url.rest;
    /* A client asks for / when it is given the service's URL itself. */
    if (*base && (!target[1] || target[1] == '?'))
        return xasprintf("%s%s", base, target + 1);
    return xasprintf("%.*s%s", (int)strlen(base) - ends_with(base, "/"), base, target);
}

bool service_may_be_at(const struct service *service, const struct address *address)
{
    return service->url.tls || !service->has_credential || address_class(address);
}

bool service_withholds(const struct service *service, const char *header_name)
{
    /* These could make the answer unreadable to scrub(), or send the request to another place or method. */
    static const char *const always[] = {"Accept-Encoding", "Forwarded",        "X-Forwarded-Host",
                                         "X-Original-URL",  "X-Rewrite-URL",    "X-HTTP-Method-Override",
                                         "X-HTTP-Method",   "X-Method-Override"};
    for (size_t i = 0; i < COUNT_OF(always); i++)
        if (strcasecmp(header_name, always[i]) == 0)
            return true;
    for (size_t i = 0; i < service->names.count; i++)
        if (strcasecmp(header_name, service->names.items[i]) == 0)
            return true;
    return false;
}
