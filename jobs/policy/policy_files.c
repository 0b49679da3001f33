#include "jobs/policy/policy_files.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "jobs/base/text.h"
#include "jobs/guardrails/guardrails.h"
#include "jobs/sanitise/decode.h"

enum { FILE_BYTES_MAX = 1 << 20 };

static char *absolute(const char *folder, const char *name)
{
    return name[0] == '/' ? xstrdup(name) : path_join(folder, name);
}

static bool read_text(const char *path, const struct node *node, struct buffer *out, struct error *err)
{
    OWNED(buffer) struct buffer raw = {0};
    if (!file_read(path, FILE_BYTES_MAX, &raw, err))
        return node_error(node, err, "%s", err->message);
    if (!decode_text(buffer_text(&raw), raw.size, NULL, out, err) || !text_is_valid(out->data, out->size))
        return node_error(node, err, "%s is not text; save it as UTF-8", path);
    return true;
}

static bool resolve_seccomp(json_t *settings, const struct node *node, const char *folder, struct error *err)
{
    const char *name = json_text_at(settings, "seccomp");
    if (!name)
        return true;
    OWNED_MEMORY char *path = absolute(folder, name);
    OWNED(buffer) struct buffer text = {0};
    if (!read_text(path, node, &text, err))
        return false;
    json_error_t problem;
    OWNED(json) json_t *profile = json_loads(buffer_text(&text), JSON_REJECT_DUPLICATES, &problem);
    if (!profile) {
        if (json_error_code(&problem) == json_error_numeric_overflow)
            error_invalid(err, "the number is above 2^63 - 1; write the negative number with the same bits");
        else
            error_invalid(err, "not valid JSON: %s", problem.text);
        error_locate(err, path, (unsigned)problem.line, (unsigned)problem.column);
        return false;
    }
    if (!json_text_at(profile, "defaultAction"))
        return node_error(node, err, "%s is not a seccomp profile in Docker's format: it has no defaultAction", path);
    json_object_set(settings, "seccomp", profile);
    return true;
}

static bool resolve_rules(json_t *rules, const struct node *node, const char *folder, struct error *err)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const char *name = json_string_value(json_array_get(rules, i));
        OWNED_MEMORY char *path = absolute(folder, name);
        OWNED(buffer) struct buffer text = {0};
        if (!read_text(path, node_at_index(node, i), &text, err))
            return false;
        if (!guardrails_check_rules(path, buffer_text(&text), err))
            return false;
        json_array_set_new(rules, i, json_pack("{s:s, s:s}", "name", name, "text", buffer_text(&text)));
    }
    return true;
}

static void make_absolute(json_t *object, const char *key, const char *folder)
{
    OWNED_MEMORY char *path = json_text_at(object, key) ? absolute(folder, json_text_at(object, key)) : NULL;
    if (path)
        json_object_set_new(object, key, json_lossy_text(path));
}

static bool resolve_headers(json_t *headers, const struct node *node, const char *folder, struct error *err)
{
    const char *name;
    json_t *header;
    json_object_foreach (headers, name, header) {
        if (json_is_object(header) && !json_text_at(header, "env") == !json_text_at(header, "file"))
            return node_error(node_at_key(node, name), err, "%s needs one of \"env\" and \"file\"", name);
        if (json_is_string(header) && (strcasestr(name, "authorization") || strcasestr(name, "api-key")))
            return node_error(node_at_key(node, name), err,
                              "%s is a credential, and policies are shown and backed up; write {env: NAME} or "
                              "{file: PATH} instead",
                              name);
        make_absolute(header, "file", folder);
    }
    return true;
}

bool policy_files_resolve(json_t *settings, const struct node *node, const char *folder, struct error *err)
{
    const char *name;
    json_t *service;
    json_object_foreach (json_object_get(settings, "services"), name, service) {
        const struct node *place = node_at_key(node_at_key(node_at_key(node, "services"), name), "headers");
        if (!resolve_headers(json_object_get(service, "headers"), place, folder, err))
            return false;
    }
    json_t *logins = json_object_get(json_object_get(settings, "fetch"), "logins");
    if (logins && !resolve_headers(logins, node_at_key(node_at_key(node, "fetch"), "logins"), folder, err))
        return false;
    make_absolute(settings, "ca_file", folder);
    const char *ca_file = json_text_at(settings, "ca_file");
    if (ca_file && access(ca_file, R_OK) != 0) {
        error_format(err, ERROR_INVALID, errno, "cannot read %s", ca_file);
        return node_blame(node_at_key(node, "ca_file"), err);
    }
    json_t *rules = json_object_get(json_object_get(settings, "guardrails"), "rules");
    return resolve_seccomp(settings, node_at_key(node, "seccomp"), folder, err) &&
           resolve_rules(rules, node_at_key(node_at_key(node, "guardrails"), "rules"), folder, err);
}
