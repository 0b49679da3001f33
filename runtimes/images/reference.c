#include "runtimes/images/reference.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz" DIGITS
#define ALPHANUMERIC LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define HUB "docker.io"
#define OFFICIAL "library/"

enum { FULL_NAME_MAX = 240 }; /* it becomes a file's name */

struct parts {
    char *registry;
    char *repository;
    char *version; /* ":TAG", "@DIGEST" or "" */
};

static void parts_cleanup(struct parts *parts)
{
    free(parts->registry);
    free(parts->repository);
    free(parts->version);
}

static struct parts split(const char *name)
{
    size_t first = strcspn(name, "/");
    bool has_registry = name[first] && (strcspn(name, ".:") < first || starts_with(name, "localhost/"));
    const char *rest = has_registry ? name + first + 1 : name;
    bool on_hub = !has_registry || starts_with(name, HUB "/") || starts_with(name, "index." HUB "/");
    int size = (int)strcspn(rest, ":@");
    const char *digest = strchr(rest, '@'); /* it overrides a tag */
    return (struct parts){
        .registry = on_hub ? xstrdup(HUB) : xstrndup(name, first),
        .repository = xasprintf("%s%.*s", on_hub && !memchr(rest, '/', (size_t)size) ? OFFICIAL : "", size, rest),
        .version = xstrdup(digest ? digest : rest + size),
    };
}

static bool made_of(const char *text, const char *first, const char *others)
{
    return *text && strchr(first, *text) && !text[strspn(text, others)];
}

bool reference_is_digest(const char *text)
{
    static const char kind[] = "sha256:";
    return text && starts_with(text, kind) && strlen(text) == strlen(kind) + 64 &&
           strspn(text + strlen(kind), DIGITS "abcdef") == 64;
}

static bool is_registry(const char *text)
{
    const char *port = strchr(text, ':');
    return made_of(text, ALPHANUMERIC, ALPHANUMERIC ".-:") && (!port || made_of(port + 1, DIGITS, DIGITS));
}

static bool is_repository(const char *text)
{
    for (const char *slash = text; (slash = strchr(slash, '/')); slash++)
        if (!slash[1] || !strchr(LOWER, slash[1]))
            return false;
    return made_of(text, LOWER, LOWER "._-/");
}

static bool is_version(const char *text)
{
    if (*text == '@')
        return reference_is_digest(text + 1);
    return !*text || made_of(text + 1, ALPHANUMERIC "_", ALPHANUMERIC "_.-");
}

char *reference_full(const char *name, struct error *err)
{
    OWNED(parts) struct parts parts = split(name);
    OWNED_MEMORY char *full =
        xasprintf("%s/%s%s", parts.registry, parts.repository, *parts.version ? parts.version : ":latest");
    if (is_registry(parts.registry) && is_repository(parts.repository) && is_version(parts.version) &&
        strlen(full) <= FULL_NAME_MAX)
        return TAKE(full);
    error_invalid(err,
                  "\"%.300s\" is not an image name: write [REGISTRY/]NAME[:TAG] or NAME@sha256:HEX, with NAME in lower "
                  "case, in at most %d characters",
                  name, FULL_NAME_MAX);
    return NULL;
}

char *reference_short(const char *full)
{
    const char *start = full;
    if (starts_with(full, HUB "/" OFFICIAL) && !strchr(full + strlen(HUB "/" OFFICIAL), '/'))
        start += strlen(HUB "/" OFFICIAL);
    return xstrndup(start, strlen(start) - (ends_with(start, ":latest") ? strlen(":latest") : 0));
}

static bool matches(const char *pattern, const struct parts *name)
{
    if (same_text(pattern, "*"))
        return true;
    if (same_text(pattern, HUB "/*")) /* which `split` would take for the official images alone */
        return same_text(name->registry, HUB);
    OWNED(parts) struct parts wanted = split(pattern);
    return fnmatch(wanted.registry, name->registry, 0) == 0 && fnmatch(wanted.repository, name->repository, 0) == 0 &&
           (!*wanted.version || fnmatch(wanted.version, name->version, 0) == 0);
}

bool reference_may_be_pulled(const char *full, const struct policy *policy, struct error *err)
{
    OWNED(parts) struct parts name = split(full);
    for (size_t i = 0; i < policy->images.count; i++)
        if (matches(policy->images.items[i], &name))
            return true;
    OWNED_MEMORY char *patterns = strings_join(&policy->images, ", ");
    return error_as(err, CODE_NOT_PERMITTED, "policy \"%s\" may not pull %s: its `images` allow %s", policy->name, full,
                    policy->images.count ? patterns : "nothing");
}
