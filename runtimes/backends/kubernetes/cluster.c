#include "runtimes/backends/kubernetes/cluster.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/environment.h"
#include "jobs/base/units.h"
#include "runtimes/channel/frame.h"

#define RECORD_FILE "cluster"
/* In the owner's folder. */
#define CONTEXT_FILE "kubernetes-context"
#define DEFAULT_NAMESPACE "sandbatch"

const json_t *cluster_settings(const struct worker_context *worker)
{
    return json_object_get(worker->config->json, "kubernetes");
}

/* Those of a list of paths that exist, made absolute; NULL if none does. */
static char *existing_paths(const char *list)
{
    OWNED_MEMORY char *copy = xstrdup(list ? list : "");
    OWNED(strings) struct strings found = {0};
    OWNED_MEMORY char *here = getcwd(NULL, 0);
    char *rest = NULL;
    /* Links stay as they are: a mounted Secret's point somewhere else after each update. */
    for (const char *path = strtok_r(copy, ":", &rest); path; path = strtok_r(NULL, ":", &rest))
        if (file_exists(path))
            strings_addf(&found, "%s%s%s", *path == '/' || !here ? "" : here, *path == '/' ? "" : "/", path);
    return found.count ? strings_join(&found, ":") : NULL;
}

static bool prepare_kubectl(struct cluster *cluster, const char *kubeconfig, struct error *err)
{
    if (!(cluster->kubectl = program_find("kubectl")))
        return error_set(err, "the kubectl command is not installed; put it on PATH, or use the runsc runtime");
    strings_extend(&cluster->env, (const char *const *)environ);
    environment_set(&cluster->env, "KUBERC=off"); /* a user's preferences can make `delete` wait for a yes */
    if ((cluster->kubeconfig = existing_paths(kubeconfig))) {
        OWNED_MEMORY char *variable = xasprintf("KUBECONFIG=%s", cluster->kubeconfig);
        environment_set(&cluster->env, variable);
    }
    return true;
}

/* Leaves `name` empty if there is none. */
static bool ask_current_context(const struct cluster *cluster, struct buffer *name, struct error *err)
{
    OWNED(strings) struct strings argv = {0};
    strings_add_all(&argv, cluster->kubectl, "config", "current-context");
    OWNED(process_result) struct process_result result = {0};
    if (!process_run(&argv, &cluster->env, NULL, MINUTE_MS, &result, err))
        return false;
    if (result.exit_code != 0 && !getenv("KUBERNETES_SERVICE_HOST"))
        return error_set(err, "kubectl knows no cluster (%.300s); set KUBECONFIG, or kubernetes.context in config.yaml",
                         buffer_text(&result.err));
    buffer_append(name, buffer_text(&result.out), strcspn(buffer_text(&result.out), "\n"));
    return true;
}

/* Otherwise `kubectl config use-context` would make a running pod look deleted. */
static bool pin_context(const struct sandbox *box, struct cluster *cluster, struct error *err)
{
    OWNED_MEMORY char *path = path_join(box->worker->folder, CONTEXT_FILE);
    OWNED(buffer) struct buffer name = {0};
    if (file_exists(path)) {
        if (!file_read(path, MIB, &name, err))
            return false;
    } else {
        OWNED_MEMORY char *draft = path_join(box->folder, CONTEXT_FILE);
        if (!ask_current_context(cluster, &name, err) || !file_write(draft, buffer_text(&name), name.size, 0600, err))
            return false;
        if (rename(draft, path) < 0)
            return error_errno(err, "cannot write %s", path);
    }
    cluster->context = name.size ? buffer_take(&name) : NULL;
    return true;
}

bool cluster_configured(const json_t *settings, struct cluster *out, struct error *err)
{
    const char *namespace = json_text_at(settings, "namespace");
    out->namespace = xstrdup(namespace ? namespace : DEFAULT_NAMESPACE);
    if (out->namespace[strspn(out->namespace, "abcdefghijklmnopqrstuvwxyz0123456789-")])
        return error_invalid(err, "kubernetes.namespace in config.yaml, \"%.100s\", may hold only a-z, 0-9 and \"-\"",
                             out->namespace);
    out->context = xstrdup(json_text_at(settings, "context"));
    return prepare_kubectl(out, getenv("KUBECONFIG"), err);
}

bool cluster_choose(const struct sandbox *box, struct cluster *out, struct error *err)
{
    return cluster_configured(cluster_settings(box->worker), out, err) && (out->context || pin_context(box, out, err));
}

void cluster_cleanup(struct cluster *cluster)
{
    free(cluster->kubectl);
    free(cluster->context);
    free(cluster->namespace);
    free(cluster->kubeconfig);
    strings_cleanup(&cluster->env);
}

void cluster_command(const struct cluster *cluster, struct strings *argv)
{
    strings_add(argv, cluster->kubectl);
    if (cluster->context)
        strings_addf(argv, "--context=%s", cluster->context);
    strings_addf(argv, "--namespace=%s", cluster->namespace);
}

bool cluster_record(const struct cluster *cluster, const char *folder, struct error *err)
{
    OWNED(buffer) struct buffer fields = {0};
    if (cluster->context)
        fields_add(&fields, "context", "%s", cluster->context);
    if (cluster->kubeconfig)
        fields_add(&fields, "kubeconfig", "%s", cluster->kubeconfig);
    fields_add(&fields, "namespace", "%s", cluster->namespace);
    OWNED_MEMORY char *draft = path_join(folder, RECORD_FILE ".new");
    OWNED_MEMORY char *path = path_join(folder, RECORD_FILE);
    return file_write(draft, fields.data, fields.size, 0600, err) &&
           (rename(draft, path) == 0 || error_errno(err, "cannot write %s", path));
}

bool cluster_is_recorded(const char *folder)
{
    OWNED_MEMORY char *path = path_join(folder, RECORD_FILE);
    return file_exists(path);
}

bool cluster_read_record(const char *folder, struct cluster *out, struct error *err)
{
    OWNED_MEMORY char *path = path_join(folder, RECORD_FILE);
    OWNED(buffer) struct buffer fields = {0};
    if (!file_read(path, MIB, &fields, err))
        return false;
    out->context = xstrdup(fields_text(&fields, "context"));
    if (!(out->namespace = xstrdup(fields_text(&fields, "namespace"))))
        return error_set(err, "%s is damaged; delete the pod that its folder is named after, and then that file", path);
    return prepare_kubectl(out, fields_text(&fields, "kubeconfig"), err);
}

void cluster_remove_record(const char *folder)
{
    OWNED_MEMORY char *path = path_join(folder, RECORD_FILE);
    unlink(path);
}
