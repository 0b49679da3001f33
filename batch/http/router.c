#include "batch/http/router.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/text.h"
#include "jobs/base/units.h"

enum { ID_DIGITS_MAX = 18 };

/* A name may hold slashes, so it is all that comes before the route's end. */
static bool name_matches(const char *path, const char *end, struct http_call *call)
{
    const size_t size = ends_with(path, end) ? strlen(path) - strlen(end) : 0;
    if (!size || size >= sizeof(call->name))
        return false;
    memcpy(call->name, path, size);
    call->name[size] = '\0';
    return true;
}

/* Sets the call's `id`, `name` and `rest`, which mean something only after true. */
static bool path_matches(const char *pattern, struct http_call *call)
{
    const char *path = call->path;
    call->id = 0;
    while (*pattern) {
        if (same_text(pattern, "{path}"))
            return *(call->rest = path) != '\0';
        if (starts_with(pattern, "{name}"))
            return name_matches(path, strchr(pattern, '}') + 1, call);
        if (starts_with(pattern, "{id}")) {
            const size_t digits = strspn(path, "0123456789");
            if (!digits || digits > ID_DIGITS_MAX || !(call->id = strtoll(path, NULL, 10)))
                return false;
            pattern += strlen("{id}");
            path += digits;
        } else if (starts_with(pattern, "{run}")) {
            OWNED_MEMORY char *word = xstrndup(path, strcspn(path, "/"));
            if (!run_id_parse(word, &call->run_id, IGNORED_ERROR))
                return false;
            pattern += strlen("{run}");
            path += strlen(word);
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return !*path;
}

/* With none, `methods` gets those that the path has. */
static const struct route *find_route(struct http_call *call, struct strings *methods)
{
    for (const struct route *route = call->server->routes; route->method; route++) {
        if (!path_matches(route->path, call))
            continue;
        if (same_text(route->method, call->method))
            return route;
        strings_add(methods, route->method);
    }
    return NULL;
}

static char *basic_password(const char *encoded)
{
    OWNED(buffer) struct buffer pair = {0};
    base64_decode(&pair, encoded, strlen(encoded));
    const char *colon = strchr(buffer_text(&pair), ':');
    return colon ? xstrdup(colon + 1) : NULL;
}

/* NULL if the header holds none. */
static char *secret_in(const char *authorization)
{
    const char *space = authorization ? strchr(authorization, ' ') : NULL;
    if (!space)
        return NULL;
    const char *value = space + strspn(space, " ");
    if (strncasecmp(authorization, "Bearer ", strlen("Bearer ")) == 0)
        return xstrndup(value, strcspn(value, " \t"));
    return strncasecmp(authorization, "Basic ", strlen("Basic ")) == 0 ? basic_password(value) : NULL;
}

static bool identify(struct http_call *call, const struct route *route, struct error *err)
{
    struct http_server *server = call->server;
    call->secret = secret_in(http_call_header(call, "authorization"));
    if (!(call->bearer = http_identify(call, err)))
        return false;
    call->caller = call->bearer->caller;
    const bool reads = same_text(call->method, "GET") || (route && route->access == FOR_READING);
    call->caller.client = reads ? &server->reader : &server->client;
    return true;
}

/* A browser adds the Basic credentials that it has seen to any site's requests, but it says whose they are. Another
 * port of this host is another site too. A program sends neither header. */
static bool check_origin(const struct http_call *call, struct error *err)
{
    const char *site = http_call_header(call, "sec-fetch-site"), *origin = http_call_header(call, "origin");
    const char *host = http_call_header(call, "host"), *scheme_end = origin ? strstr(origin, "://") : NULL;
    const bool own = site ? same_text(site, "same-origin") || same_text(site, "none")
                          : !origin || (scheme_end && host && strcasecmp(scheme_end + strlen("://"), host) == 0);
    return own || error_as(err, CODE_NOT_PERMITTED, "a page of another origin may not send this request");
}

static bool check_access(const struct http_call *call, enum route_access access, struct error *err)
{
    static const enum right rights[] = {
        [FOR_CANCEL] = RIGHT_RUN, [FOR_RUN] = RIGHT_RUN, [FOR_SEE_ALL] = RIGHT_SEE_ALL, [FOR_REVIEW] = RIGHT_REVIEW};
    if (access >= FOR_CANCEL && !caller_check_right(&call->caller, rights[access], err))
        return false;
    return same_text(call->method, "GET") ||
           (check_origin(call, err) && (!call->server->draining || access == FOR_READING || access == FOR_CANCEL ||
                                        error_transient(err, "the server is shutting down; try again soon")));
}

static bool take_argument(struct invocation *query, const struct flag *flag, const char *value, struct error *err)
{
    if (flag->value && !*value)
        return error_invalid(err, "?%s needs a value", flag->name);
    if (!flag->value && (same_text(value, "0") || strcasecmp(value, "false") == 0))
        return true;
    if (!flag->value && *value && !same_text(value, "1") && strcasecmp(value, "true") != 0)
        return error_invalid(err, "?%s takes true, false or no value", flag->name);
    *APPEND(query->values, query->value_count) = (struct flag_value){flag, flag->value ? value : NULL};
    return true;
}

static bool read_query(struct http_call *call, const struct route *route, const struct strings *arguments,
                       struct error *err)
{
    call->query.from_url = true;
    for (size_t i = 0; i < arguments->count; i += 2) {
        struct suggestion guess = {.word = arguments->items[i]};
        const struct flag *flag = route->arguments;
        for (; flag && flag->name && !same_text(flag->name, guess.word); flag++)
            suggestion_offer(&guess, flag->name);
        if ((!flag || !flag->name) && guess.best)
            return error_invalid(err, "unknown argument \"%.100s\"; did you mean \"%s\"?", guess.word, guess.best);
        if (!flag || !flag->name)
            return error_invalid(err, "unknown argument \"%.100s\"; /openapi.json lists this route's", guess.word);
        if (!take_argument(&call->query, flag, arguments->items[i + 1], err))
            return false;
    }
    return true;
}

static void refuse_unknown(struct http_call *call, const struct strings *methods)
{
    struct error err;
    OWNED_MEMORY char *allowed = strings_join(methods, ", ");
    if (methods->count)
        error_as(&err, CODE_USAGE, "%.200s takes %s, not %.20s", call->path, allowed, call->method);
    else
        error_as(&err, CODE_NOT_FOUND, "there is no route %.200s; /openapi.json lists them", call->path);
    http_reply_error(call, methods->count ? 405 : 404, &err);
    if (methods->count)
        http_reply_header(call, "Allow", allowed);
}

const struct route *router_admit(struct http_call *call, const struct strings *arguments)
{
    struct error err;
    OWNED(strings) struct strings methods = {0};
    const struct route *route = find_route(call, &methods);
    const bool known = (route && route->access == FOR_ANYONE) || identify(call, route, &err);
    if (known && !route)
        refuse_unknown(call, &methods);
    else if (known && check_access(call, route->access, &err) && read_query(call, route, arguments, &err) &&
             (!call->id || client_check_ids(&call->caller, &(struct ids){&call->id, 1}, &err)))
        return route;
    else
        http_reply_error(call, 0, &err);
    return NULL;
}

bool router_check_size(const struct route *route, uint64_t body_bytes, struct error *err)
{
    if (body_bytes <= (uint64_t)route->body_bytes_max)
        return true;
    if (!route->body_bytes_max)
        return error_as(err, CODE_TOO_LARGE, "%s %s takes no body", route->method, route->path);
    return error_as(err, CODE_TOO_LARGE, "the body is larger than %s, which is the limit of %s %s",
                    size_text(route->body_bytes_max).text, route->method, route->path);
}

void router_answer(struct http_call *call, const struct route *route)
{
    struct error err;
    if (!route->handler(call, &err))
        http_reply_error(call, 0, &err);
}
