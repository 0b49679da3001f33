#include "runtimes/docker_guard/daemon.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/files.h"
#include "jobs/base/unix_socket.h"
#include "runtimes/gateway/http.h"

enum { ANSWER_MAX_BYTES = 16 * 1024 * 1024 };

int daemon_connect(const struct guard_settings *settings, struct error *err)
{
    struct sockaddr_un address;
    if (!socket_address(settings->daemon_path, &address, err))
        return -1;
    OWNED_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
        return TAKE_FD(fd);
    error_errno(err, "cannot reach the Docker daemon at %s", settings->daemon_path);
    return -1;
}

/* Sends a GET, or a POST when there is a body. *answer is NULL for a 404. */
static bool ask(const struct guard_settings *settings, const char *path, const char *body, json_t **answer,
                struct error *err)
{
    OWNED_FD int fd = daemon_connect(settings, err);
    if (fd < 0)
        return false;
    OWNED_MEMORY char *request = xasprintf("%s %s HTTP/1.1\r\nHost: docker\r\nConnection: close\r\n"
                                           "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                                           body ? "POST" : "GET", path, body ? strlen(body) : 0, body ? body : "");
    OWNED(http_reader) struct http_reader reader = {.fd = fd, .type = HTTP_RESPONSE};
    const struct http_message *response = &reader.message;
    bool read = write_all(fd, request, strlen(request)) && http_read_head(&reader, err);
    while (read && !response->complete)
        read = response->body.size < ANSWER_MAX_BYTES && http_read_more(&reader, err);
    if (!read)
        return error_set(err, "the Docker daemon gave no whole answer to %s", path);
    if (response->status == HTTP_STATUS_NOT_FOUND)
        return true;
    *answer = response->status / 100 == 2 ? json_loads(buffer_text(&response->body), 0, NULL) : NULL;
    return *answer || error_set(err, "the Docker daemon answered %s with %d: %.300s", path, response->status,
                                buffer_text(&response->body));
}

char *daemon_default_runtime(const struct guard_settings *settings, struct error *err)
{
    OWNED(json) json_t *info = NULL;
    if (ask(settings, "/info", NULL, &info, err) && !json_text_at(info, "DefaultRuntime"))
        error_set(err, "%s is not a Docker daemon", settings->daemon_path);
    return xstrdup(json_text_at(info, "DefaultRuntime"));
}

static bool check_label(const struct guard_settings *settings, const json_t *labelled, const char *name,
                        struct error *err)
{
    return same_text(json_text_at(json_object_get(labelled, "Labels"), GUARD_LABEL), settings->name) ||
           error_invalid(err, "%s was not made through this guard", name);
}

static bool check_volume(const struct guard_settings *settings, const char *name, bool *missing, struct error *err)
{
    OWNED_MEMORY char *path = xasprintf("/volumes/%s", name);
    OWNED(json) json_t *volume = NULL;
    if (!ask(settings, path, NULL, &volume, err))
        return false;
    *missing = !volume;
    return *missing || check_label(settings, volume, name, err);
}

static bool check_container(const struct guard_settings *settings, struct allowed_call *allowed, bool *missing,
                            struct error *err)
{
    OWNED_MEMORY char *path = xasprintf("/containers/%s/json", allowed->name);
    OWNED(json) json_t *container = NULL;
    if (!ask(settings, path, NULL, &container, err))
        return false;
    *missing = !container;
    if (*missing)
        return true;
    if (!check_label(settings, json_object_get(container, "Config"), allowed->name, err))
        return false;
    const char *id = json_text_at(container, "Id"),
               *status = json_text_at(json_object_get(container, "State"), "Status");
    if (allowed->subject == SUBJECT_UNSTARTED && !same_text(status, "created"))
        return error_invalid(err, "files can be copied only into a container that has never run");
    if (!id || !guard_is_name(id))
        return error_set(err, "the Docker daemon gave no id for %s", allowed->name);
    free(allowed->name);
    allowed->name = xstrdup(id);
    return true;
}

bool daemon_check_subject(const struct guard_settings *settings, struct allowed_call *allowed, bool *missing,
                          struct error *err)
{
    *missing = false;
    if (allowed->subject == SUBJECT_NONE || allowed->subject == SUBJECT_IMAGE)
        return true;
    return allowed->subject == SUBJECT_VOLUME ? check_volume(settings, allowed->name, missing, err)
                                              : check_container(settings, allowed, missing, err);
}

bool daemon_claim_volume(const struct guard_settings *settings, const char *name, struct error *err)
{
    /* A volume that exists is given back as it is. */
    OWNED(json) json_t *wanted = json_pack("{sss{ss}}", "Name", name, "Labels", GUARD_LABEL, settings->name);
    OWNED_MEMORY char *body = json_compact(wanted);
    OWNED(json) json_t *volume = NULL;
    return ask(settings, "/volumes/create", body, &volume, err) && check_label(settings, volume, name, err);
}
