/* Which cluster and namespace a pod is in, and how kubectl is pointed at them. */
#pragma once

#include "runtimes/sandbox/backend.h"

struct cluster {
    char *kubectl;
    char *context; /* NULL for the cluster that we run in */
    char *namespace;
    char *kubeconfig; /* KUBECONFIG with absolute paths, or NULL */
    struct strings env;
};

/* config.yaml's section, or NULL. */
const json_t *cluster_settings(const struct worker_context *worker);
/* The cluster that those settings name, or else the current one. */
MUST_CHECK bool cluster_configured(const json_t *settings, struct cluster *out, struct error *err);
/* The cluster for a new pod. A worker stays with the context that was current when it made its first pod. */
MUST_CHECK bool cluster_choose(const struct sandbox *box, struct cluster *out, struct error *err);
void cluster_cleanup(struct cluster *cluster);
/* Adds kubectl and the flags that choose the cluster. */
void cluster_command(const struct cluster *cluster, struct strings *argv);

/* A sandbox's folder names its cluster for as long as its pod may exist, so that any worker can sweep it. */
MUST_CHECK bool cluster_record(const struct cluster *cluster, const char *folder, struct error *err);
bool cluster_is_recorded(const char *folder);
MUST_CHECK bool cluster_read_record(const char *folder, struct cluster *out, struct error *err);
void cluster_remove_record(const char *folder);
