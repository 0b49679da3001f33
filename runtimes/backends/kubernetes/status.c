#include "runtimes/backends/kubernetes/status.h"

#include <stdio.h>
#include <string.h>

#include "jobs/base/text.h"
#include "jobs/base/units.h"
#include "runtimes/images/reference.h"

/* Why a container waits, where waiting longer is no use. */
static const struct {
    const char *reason;
    enum reason fault;
    bool transient;
} fatal_waits[] = {
    {"ErrImagePull", REASON_IMAGE_UNAVAILABLE, true},
    {"ImagePullBackOff", REASON_IMAGE_UNAVAILABLE, true},
    {"RegistryUnavailable", REASON_IMAGE_UNAVAILABLE, true},
    {"ImageInspectError", REASON_IMAGE_UNAVAILABLE, true},
    {"InvalidImageName", REASON_IMAGE_UNAVAILABLE, false},
    {"ErrImageNeverPull", REASON_IMAGE_UNAVAILABLE, false},
    {"SignatureValidationFailed", REASON_IMAGE_UNAVAILABLE, false},
    {"CreateContainerConfigError", REASON_START_FAILED, false},
    {"CreateContainerError", REASON_START_FAILED, true},
};

void evidence_fault(struct evidence *evidence, enum reason fault, bool transient, const char *format, ...)
{
    OWNED_MEMORY char *text = FORMAT_ARGUMENTS(format);
    OWNED(buffer) struct buffer shown = {0};
    text_append_inert(&shown, text, strlen(text), false);
    size_t size = (size_t)min64((int64_t)shown.size, sizeof(evidence->detail) - 1);
    while (size && !text_is_valid(shown.data, size)) /* cut within a character */
        size--;
    snprintf(evidence->detail, sizeof(evidence->detail), "%.*s", (int)size, buffer_text(&shown));
    evidence->fault = fault;
    evidence->fault_is_transient = transient;
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_text_at(object, key);
    return text ? text : "";
}

static const json_t *find(const json_t *pod, const char *list, const char *key, const char *value)
{
    const json_t *items = json_object_get(json_object_get(pod, "status"), list);
    for (size_t i = 0; i < json_array_size(items); i++)
        if (same_text(json_text_at(json_array_get(items, i), key), value))
            return json_array_get(items, i);
    return NULL;
}

static const json_t *condition(const json_t *pod, const char *type, const char *status)
{
    const json_t *found = find(pod, "conditions", "type", type);
    return same_text(json_text_at(found, "status"), status) ? found : NULL;
}

static const json_t *job_container(const json_t *pod)
{
    return find(pod, "containerStatuses", "name", JOB_CONTAINER);
}

static const json_t *install_container(const json_t *pod)
{
    return find(pod, "initContainerStatuses", "name", INSTALL_CONTAINER);
}

static const json_t *in_state(const json_t *container, const char *state)
{
    return json_object_get(json_object_get(container, "state"), state);
}

bool status_is_running(const json_t *pod)
{
    return in_state(job_container(pod), "running");
}

bool status_is_installing(const json_t *pod)
{
    return in_state(install_container(pod), "running");
}

bool status_is_removed(const json_t *pod)
{
    const json_t *metadata = json_object_get(pod, "metadata");
    return json_integer_at(metadata, "deletionGracePeriodSeconds", -1) == 0 &&
           !json_array_size(json_object_get(metadata, "finalizers"));
}

const char *status_unschedulable(const json_t *pod)
{
    const json_t *unscheduled = condition(pod, "PodScheduled", "False");
    return unscheduled ? text_at(unscheduled, "message") : NULL;
}

const char *status_image_digest(const json_t *pod)
{
    const char *digest = strstr(text_at(job_container(pod), "imageID"), "sha256:");
    return reference_is_digest(digest) ? digest : NULL;
}

/* What was done to the pod as a whole. */
static bool judge_pod(const json_t *pod, bool gone, struct evidence *evidence)
{
    const json_t *status = json_object_get(pod, "status"), *disruption = condition(pod, "DisruptionTarget", "True");
    const char *reason = text_at(status, "reason"), *message = text_at(status, "message");
    bool failed = same_text(text_at(status, "phase"), "Failed");
    bool deleted = gone || json_text_at(json_object_get(pod, "metadata"), "deletionTimestamp");
    if (same_text(reason, "Evicted")) /* for the pod's own use of a volume, it would happen again */
        evidence_fault(evidence, REASON_EVICTED, !strstr(message, "exceeds the"), "the node evicted the pod: %s",
                       message);
    else if (disruption && (deleted || failed))
        evidence_fault(evidence, REASON_EVICTED, true, "the cluster evicted the pod: %s",
                       text_at(disruption, "message"));
    else if (deleted)
        evidence_fault(evidence, REASON_SANDBOX_REMOVED, true, "something other than sandbatch deleted the pod");
    else if (failed && starts_with(reason, "OutOf"))
        evidence_fault(evidence, REASON_UNSCHEDULABLE, true, "the node had no room for the pod: %s", message);
    else if (failed && *reason)
        evidence_fault(evidence, REASON_SANDBOX_REMOVED, true, "the cluster ended the pod (%s): %s", reason, message);
    else
        return false;
    return true;
}

static bool judge_waiting(const json_t *container, const char *remedy, struct evidence *evidence)
{
    const json_t *waiting = in_state(container, "waiting");
    for (size_t i = 0; i < COUNT_OF(fatal_waits); i++) {
        if (!same_text(json_text_at(waiting, "reason"), fatal_waits[i].reason))
            continue;
        if (fatal_waits[i].fault == REASON_IMAGE_UNAVAILABLE)
            evidence_fault(evidence, fatal_waits[i].fault, fatal_waits[i].transient,
                           "the node cannot pull the image \"%s\"; %s (%s)", text_at(container, "image"), remedy,
                           text_at(waiting, "message"));
        else
            evidence_fault(evidence, fatal_waits[i].fault, fatal_waits[i].transient,
                           "the node cannot make the container: %s", text_at(waiting, "message"));
        return true;
    }
    return false;
}

static bool judge_ended(const json_t *pod, struct evidence *evidence)
{
    const json_t *install = in_state(install_container(pod), "terminated");
    const json_t *job = in_state(job_container(pod), "terminated");
    if (json_integer_at(install, "exitCode", 0) != 0)
        evidence_fault(evidence, REASON_START_FAILED, false,
                       "the guest could not be put in the pod; check kubernetes.guest_image in config.yaml (%s)",
                       text_at(install, "message"));
    else if (same_text(text_at(job, "reason"), "StartError"))
        evidence_fault(evidence, REASON_START_FAILED, false, "the node cannot start the container: %s",
                       text_at(job, "message"));
    else if (same_text(text_at(job, "reason"), "Unknown") ||
             same_text(text_at(job, "reason"), "ContainerStatusUnknown"))
        evidence_fault(evidence, REASON_SANDBOX_REMOVED, true, "the node lost the container, as when it restarts");
    else if (job && json_integer_at(job, "exitCode", -1) == 0) /* which the guest does only when its stdin ends */
        evidence_fault(evidence, REASON_RUNTIME_UNREACHABLE, true,
                       "the connection to the pod broke, as when the cluster's API or the kubelet restarts");
    else
        return job;
    return true;
}

static bool was_oom_killed(const json_t *container)
{
    const json_t *end = in_state(container, "terminated");
    /* runc says so itself when the limit is too low for it to finish its work. */
    return same_text(text_at(end, "reason"), "OOMKilled") ||
           (same_text(text_at(end, "reason"), "StartError") && strstr(text_at(end, "message"), "OOM-killed"));
}

bool status_saw_oom_kill(const json_t *pod)
{
    return was_oom_killed(job_container(pod));
}

bool status_judge(const json_t *pod, bool gone, struct evidence *evidence)
{
    /* A container keeps the reason OOMKilled from any process that it lost, whatever ended it later. */
    if (judge_pod(pod, gone, evidence))
        return true;
    bool guest_left = json_integer_at(in_state(job_container(pod), "terminated"), "exitCode", -1) == 0;
    if (was_oom_killed(install_container(pod)) || (was_oom_killed(job_container(pod)) && !guest_left)) {
        evidence->oom_kills = 1;
        return true;
    }
    return judge_ended(pod, evidence) ||
           judge_waiting(install_container(pod),
                         "push the guest's image to a registry, and name it as kubernetes.guest_image in config.yaml",
                         evidence) ||
           judge_waiting(job_container(pod), "check its name, and the cluster's access to its registry", evidence);
}

void status_judge_late(const json_t *pod, int64_t waited_ms, struct evidence *evidence)
{
    const char *why = status_unschedulable(pod);
    const char *node = json_text_at(json_object_get(pod, "spec"), "nodeName");
    if (why || !node)
        evidence_fault(evidence, REASON_UNSCHEDULABLE, true,
                       "no node took the pod in %s; lower its limits, or check node_selector, tolerations and "
                       "start_timeout in the kubernetes section of config.yaml (%s)",
                       duration_text(waited_ms).text, why ? why : "the scheduler said nothing");
    else
        evidence_fault(evidence, REASON_START_FAILED, true,
                       "the node \"%s\" had not started the pod after %s; `kubectl get events` says why, and "
                       "kubernetes.start_timeout allows for a slow pull",
                       node, duration_text(waited_ms).text);
}
