#include "batch/cli/adhoc.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/text.h"

static json_t *member(json_t *object, const char *key, json_t *(*make)(void))
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, make());
    return json_object_get(object, key);
}

static bool add_pair(json_t *object, const struct flag_value *given, struct error *err)
{
    const char *equals = strchr(given->text, '=');
    if (!equals)
        return error_invalid(err, "--%s takes NAME=VALUE, and \"%s\" has no \"=\"", given->flag->name, given->text);
    json_put_at(object, given->text, (size_t)(equals - given->text), json_string(equals + 1));
    return true;
}

static bool add_network(json_t *manifest, const char *host, struct error *err)
{
    bool mode = same_text(host, "none") || same_text(host, "full");
    json_t *network = json_object_get(manifest, "network");
    if (network && (mode || json_is_string(network)))
        return error_invalid(err, "--network takes none, full, or hosts, and not a mix of them");
    if (mode)
        json_object_set_new(manifest, "network", json_string(host));
    else
        json_array_append_new(member(member(manifest, "network", json_object), "allow", json_array), json_string(host));
    return true;
}

static bool check_text(const char *text, struct error *err)
{
    return !text || text_is_valid(text, strlen(text)) ||
           error_invalid(err, "\"%s\" is not UTF-8; pass such bytes in a file or on stdin", text);
}

/* Naming a file on the command line permits it. */
static void add_package(struct invocation *call, const char *manager, const char *package, struct adhoc *job)
{
    json_array_append_new(member(member(job->manifest, "setup", json_object), manager, json_array),
                          json_string(package));
    job->folder = ".";
    if (strchr(package, '/') && file_exists(package))
        strings_add(&call->envelope.allow_paths, package);
}

static bool apply(struct invocation *call, const struct flag_value *given, struct adhoc *job, struct error *err)
{
    const char *name = given->flag->name;
    json_t *manifest = job->manifest;
    if (same_text(name, "input") || same_text(name, "code"))
        *APPEND(job->attachments, job->attachment_count) =
            (struct attachment){same_text(name, "code") ? ATTACH_CODE : ATTACH_INPUT, .file = given->text};
    else if (same_text(name, "interactive"))
        *APPEND(job->attachments, job->attachment_count) = (struct attachment){ATTACH_STDIN, .fd = STDIN_FILENO};
    else if (same_text(name, "trace"))
        json_object_set_new(manifest, name, json_true());
    else if (!check_text(given->text, err))
        return false;
    else if (TEXT_IS_ONE_OF(name, "timeout", "memory", "cpus", "pids", "disk"))
        json_object_set_new(member(manifest, "limits", json_object), name, json_string(given->text));
    else if (same_text(name, "env") || same_text(name, "label"))
        return add_pair(member(manifest, same_text(name, "env") ? "env" : "labels", json_object), given, err);
    else if (same_text(name, "service") || same_text(name, "preload"))
        json_array_append_new(member(manifest, same_text(name, "service") ? "services" : name, json_array),
                              json_string(given->text));
    else if (TEXT_IS_ONE_OF(name, "apt", "pip", "npm"))
        add_package(call, name, given->text, job);
    else if (same_text(name, "network"))
        return add_network(manifest, given->text, err);
    else if (text_among(name, (const char *[]){"name", "user", "workdir", NULL}))
        json_object_set_new(manifest, name, json_string(given->text));
    return true;
}

bool adhoc_read(struct invocation *call, char *const *command, struct adhoc *out, struct error *err)
{
    out->manifest = json_object();
    for (; command && *command; command++) {
        if (!check_text(*command, err))
            return false;
        json_array_append_new(member(out->manifest, "command", json_array), json_string(*command));
    }
    for (size_t i = 0; i < call->value_count; i++)
        if (!apply(call, &call->values[i], out, err))
            return false;
    return true;
}

void adhoc_cleanup(struct adhoc *job)
{
    json_decref(job->manifest);
    free(job->attachments);
}
