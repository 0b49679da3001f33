/* A node cannot mount our folders, so each pod is sent its set-up. */
#pragma once

#include "runtimes/backends/kubernetes/kubectl.h"

/* For a pod whose init container runs. That container fails, and the pod with it, unless it has got all. */
enum answer setup_upload(const struct sandbox *box, const struct cluster *cluster, int64_t deadline_ms,
                         struct error *err);
