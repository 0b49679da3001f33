#include "batch/doctor/host.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/process.h"
#include "jobs/policy/policy.h"

static void warn(struct checks *found, const char *check, const char *message)
{
    checks_add_message(found, "host", check, GRADE_WARNING, message);
}

static void examine_programs(struct checks *found)
{
    static const char *const helpers[] = {"sandbatch-gateway", "sandbatch-docker-guard", "sandbatch-serve"};
    static const struct {
        const char *name;
        const char *message;
    } others[] = {
        {"git", "git is not installed, so `code: [{repo: ...}]` is refused; install the package git"},
        {"skopeo", "skopeo is not installed, so no image can be pulled; install the package skopeo"},
    };
    for (size_t i = 0; i < COUNT_OF(helpers); i++) {
        struct error problem;
        OWNED_MEMORY char *path = program_helper(helpers[i], &problem);
        if (!path)
            warn(found, "programs", problem.message);
    }
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        OWNED_MEMORY char *path = program_find(others[i].name);
        if (!path)
            warn(found, "programs", others[i].message);
    }
}

static void examine_path(const char *owner, const char *path, const char *check, struct checks *found)
{
    if (access(path, R_OK) == 0)
        return;
    OWNED_MEMORY char *message = xasprintf("%s names %s: %s; make it readable for the worker, or correct the path",
                                           owner, path, strerror(errno));
    warn(found, check, message);
}

/* `source` is {env: NAME}, {file: PATH}, or anything else for none. */
static void examine_credential(const char *owner, const json_t *source, struct checks *found)
{
    const char *variable = json_text_at(source, "env"), *path = json_text_at(source, "file");
    if (path)
        examine_path(owner, path, "credentials", found);
    if (variable && !getenv(variable)) {
        OWNED_MEMORY char *message = xasprintf(
            "%s names %s, which is not set here; set it for the worker, or use {file: PATH}", owner, variable);
        warn(found, "credentials", message);
    }
}

static void examine_folders(const char *owner, const json_t *folders, struct checks *found)
{
    for (size_t i = 0; i < json_array_size(folders); i++)
        examine_path(owner, json_string_value(json_array_get(folders, i)), "folders", found);
}

static void examine_policy(const char *home, const char *name, struct checks *found)
{
    struct error problem;
    OWNED(policy) struct policy *policy = policy_load(home, name, &problem);
    if (!policy) {
        warn(found, "policies", problem.message);
        return;
    }
    OWNED_MEMORY char *owner = xasprintf("the policy %s", name);
    const char *service_name, *header_name, *url;
    json_t *service, *header, *login;
    json_object_foreach (json_object_get(policy->json, "services"), service_name, service)
        json_object_foreach (json_object_get(service, "headers"), header_name, header)
            examine_credential(owner, header, found);
    json_object_foreach (json_object_get(json_object_get(policy->json, "fetch"), "logins"), url, login)
        examine_credential(owner, login, found);
    examine_folders(owner, json_object_get(policy->json, "mounts"), found);
    examine_folders(owner, json_object_get(json_object_get(policy->json, "host_image"), "folders"), found);
}

void host_examine(const struct config *config, struct checks *found)
{
    examine_programs(found);
    examine_credential("config.yaml", json_object_get(json_object_get(config->json, "upstream_proxy"), "credential"),
                       found);
    struct error problem;
    OWNED(strings) struct strings names = {0};
    if (!policy_names(config->home, &names, &problem))
        warn(found, "policies", problem.message);
    for (size_t i = 0; i < names.count; i++)
        examine_policy(config->home, names.items[i], found);
}
