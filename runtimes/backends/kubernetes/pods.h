/* Creates, watches and deletes one pod through the cluster's API. The calls use `kubectl --raw`, which needs no
 * discovery and prints the API's own JSON. */
#pragma once

#include "runtimes/backends/kubernetes/kubectl.h"

struct pod {
    const struct cluster *cluster;
    const char *name;
    const char *folder;
    json_t *seen; /* the newest state that we know of, or NULL; owned */
};

/* Waits out a full quota and an outage. The folder records the cluster unless the pod is known not to exist. */
enum answer pod_create(struct pod *pod, const json_t *spec, struct wait_limits limits, const struct progress *progress,
                       struct error *err);
enum answer pod_refresh(struct pod *pod, int stop_fd, struct error *err);

typedef bool pod_test(const json_t *seen);

/* Watches the pod from `seen` on, until the test passes (ANSWER_OK) or the pod is gone (ANSWER_NO_POD). With a NULL
 * test it waits only for the pod to go. */
enum answer pod_await(struct pod *pod, pod_test *test, struct wait_limits limits, struct error *err);
/* True once the pod is gone. With `ended`, the caller has seen its processes end, and the kubelet is not awaited. */
MUST_CHECK bool pod_remove(struct pod *pod, bool ended, struct wait_limits limits, struct error *err);
