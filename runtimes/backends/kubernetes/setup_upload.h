/* A node cannot mount our folders, so each pod is sent its set-up. */
#pragma once

#include "runtimes/backends/kubernetes/kubectl.h"

/* Sends it to the running init container. If the upload is cut short, that container fails and so does the pod. */
enum answer setup_upload(const struct sandbox *box, const struct cluster *cluster, int64_t deadline_ms,
                         struct error *err);
