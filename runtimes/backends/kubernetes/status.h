/* What a pod's state, as the API gives it, means for an attempt. Pure, and safe with any JSON or NULL. */
#pragma once

#include "runtimes/sandbox/backend.h"

#define JOB_CONTAINER "job"
#define INSTALL_CONTAINER "guest"

/* The job's container has started, and not ended. */
bool status_is_running(const json_t *pod);
/* The same for the init container. */
bool status_is_installing(const json_t *pod);
/* The answer to a deletion is the pod's last state: nothing is left to wait for. */
bool status_is_removed(const json_t *pod);
/* The job's container has ended, and had lost a process to the memory limit. */
bool status_saw_oom_kill(const json_t *pod);
/* What the scheduler says while it has no node for the pod; else NULL. */
const char *status_unschedulable(const json_t *pod);
/* "sha256:..." of the job's image, borrowed; NULL if the node does not say. */
const char *status_image_digest(const json_t *pod);

/* True if the pod has ended, is being ended, or can never start. Then the evidence has the memory kill or the
 * cluster's fault, if it was either. `gone`: the pod no longer exists, and this is the last that was seen of it. */
bool status_judge(const json_t *pod, bool gone, struct evidence *evidence);
/* The fault of a pod that was still not running after `waited_ms`. */
void status_judge_late(const json_t *pod, int64_t waited_ms, struct evidence *evidence);

/* Records that the cluster, and not the job, caused the failure. */
void evidence_fault(struct evidence *evidence, enum reason fault, bool transient, const char *format, ...)
    PRINTF_LIKE(4, 5);
