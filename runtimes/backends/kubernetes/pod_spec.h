/* Builds the JSON of a sandbox's pod. Nothing here calls the cluster. */
#pragma once

#include "jobs/base/blob.h"
#include "runtimes/sandbox/backend.h"

#define LABEL_STORE "sandbatch/store"
#define LABEL_HOME "sandbatch/home"
#define LABEL_OWNER "sandbatch/owner"
#define GVISOR_CLASS "gvisor"

/* The RuntimeClass that pods get; NULL for none. */
const char *pod_runtime_class(const struct worker_context *worker);
int64_t pod_start_timeout_ms(const struct worker_context *worker);
/* A digest of the home's path. It tells a store from a restored copy, which has the same id. */
struct digest pod_home_label(const struct worker_context *worker);

/* NULL if the job's image is not one that a pod may have. */
json_t *pod_spec(const struct sandbox *box, struct error *err);
/* False if the cluster's admission has changed the pod so that it is less of a sandbox. */
MUST_CHECK bool pod_spec_check_admitted(const json_t *sent, const json_t *admitted, struct error *err);

#define OVERLAY_NEEDS_GVISOR                                                                                  \
    "in a pod, `user: root` and `workdir` need gVisor; name its RuntimeClass as kubernetes.runtime_class in " \
    "config.yaml"
