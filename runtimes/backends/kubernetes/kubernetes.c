/* Kubernetes, through kubectl: a sandbox is a pod, and its channel is `kubectl attach`. */

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "jobs/base/clock.h"
#include "jobs/base/units.h"
#include "runtimes/backends/kubernetes/controls.h"
#include "runtimes/backends/kubernetes/orphans.h"
#include "runtimes/backends/kubernetes/pod_spec.h"
#include "runtimes/backends/kubernetes/pods.h"
#include "runtimes/backends/kubernetes/setup_upload.h"
#include "runtimes/backends/kubernetes/status.h"
#include "runtimes/channel/frame.h"

/* An outage of the API that is waited out once there is a pod, as for a restart. A longer one ends the attempt. */
#define OUTAGE_MS (30 * SECOND_MS)
/* How long the kubelet may take to say why a container ended. */
#define REPORT_MS (30 * SECOND_MS)
/* How long it may take to stop a deleted pod. */
#define REMOVAL_MS MINUTE_MS
/* How long `kubectl attach` may take to end by itself once the channel is closed. */
#define LEAVING_MS (5 * SECOND_MS)
/* The user is told of a pod that has found no node for this long. */
#define QUIET_WAIT_MS (5 * SECOND_MS)

struct pod_sandbox {
    struct cluster cluster;
    struct pod pod;
    bool gvisor;
    bool attached; /* the guest has answered, and the channel has not failed since */
};

static bool has_ended(const json_t *seen)
{
    return status_judge(seen, false, &(struct evidence){0});
}

static bool has_started_or_ended(const json_t *seen)
{
    return status_is_running(seen) || has_ended(seen);
}

static bool is_installing_or_ended(const json_t *seen)
{
    return status_is_installing(seen) || has_ended(seen);
}

/* Turns evidence into the failure of `start`. */
static bool fail_start(struct sandbox *box, const struct evidence *evidence, struct error *err)
{
    if (evidence->oom_kills > 0) {
        box->failure = REASON_MEMORY_LIMIT;
        return error_set(err, "the pod could not start within the memory limit of %s; raise limits.memory",
                         size_text(box->profile->memory_bytes).text);
    }
    if (evidence->fault == REASON_NONE)
        return error_set(err, "the guest ended as soon as it started; build kubernetes.guest_image from this version "
                              "of sandbatch, and for the nodes' architecture");
    box->failure = evidence->fault;
    error_format(err, evidence->fault_is_transient ? ERROR_TRANSIENT : ERROR_SYSTEM, 0, "%s", evidence->detail);
    return false;
}

/* `err` is set already. */
static bool fail_request(struct sandbox *box, enum answer answer)
{
    if (answer == ANSWER_OVER_QUOTA)
        box->failure = REASON_QUOTA_EXCEEDED;
    else if (answer_is_outage(answer))
        box->failure = REASON_RUNTIME_UNREACHABLE;
    return false;
}

static bool await_running(struct sandbox *box, pod_test *test, struct wait_limits limits, struct error *err)
{
    struct pod *pod = &((struct pod_sandbox *)box->state)->pod;
    struct wait_limits quiet = limits;
    quiet.deadline_ms = min64(limits.deadline_ms, clock_steady_ms() + QUIET_WAIT_MS);
    enum answer answer = pod_await(pod, test, quiet, err);
    if (answer == ANSWER_LATE && status_unschedulable(pod->seen))
        progress_say(&box->worker->progress, "pod %s waits for a node: %s", pod->name, status_unschedulable(pod->seen));
    if (answer == ANSWER_LATE || answer_is_outage(answer))
        answer = pod_await(pod, test, limits, err);

    struct evidence evidence = {0};
    if (answer == ANSWER_LATE)
        status_judge_late(pod->seen, pod_start_timeout_ms(box->worker), &evidence);
    else if (answer != ANSWER_OK && answer != ANSWER_NO_POD)
        return fail_request(box, answer);
    else if (!status_judge(pod->seen, answer == ANSWER_NO_POD, &evidence))
        return true;
    return fail_start(box, &evidence, err);
}

/* The channel has closed. Asks the cluster why. */
static void explain_end(struct sandbox *box, struct evidence *evidence)
{
    struct pod_sandbox *state = box->state;
    struct pod *pod = &state->pod;
    state->attached = false;
    struct error err;
    struct wait_limits limits = {clock_steady_ms() + REPORT_MS, 0, box->stop_fd};
    /* From the state that it started in, a watch replays what came since, even if the pod is gone by now. */
    enum answer answer = pod_await(pod, has_ended, limits, &err);
    OWNED_MEMORY char *log = sandbox_log(box);
    if (answer == ANSWER_OK || answer == ANSWER_NO_POD)
        status_judge(pod->seen, answer == ANSWER_NO_POD, evidence);
    else if (answer == ANSWER_LATE)
        evidence_fault(evidence, REASON_RUNTIME_UNREACHABLE, true,
                       "the connection to the pod broke, and its node has not said why (%s)",
                       *log ? log : "nor has kubectl");
    else
        evidence_fault(evidence, REASON_RUNTIME_UNREACHABLE, true, "the connection to the pod broke, and %s",
                       err.message);
}

static bool explain_failed_attach(struct sandbox *box, struct error *err)
{
    if (!process_wait(&box->process, clock_steady_ms() + SECOND_MS))
        return false;
    /* If kubectl never got through, the guest still waits, and the pod has nothing to tell. */
    OWNED_MEMORY char *log = sandbox_log(box);
    enum answer answer =
        box->process.wait_status ? kubectl_allow_for_restart(kubectl_explain(log, err), err) : ANSWER_OK;
    if (answer == ANSWER_REFUSED || answer == ANSWER_API_DOWN)
        return fail_request(box, answer);
    struct evidence evidence = {0};
    explain_end(box, &evidence);
    return fail_start(box, &evidence, err);
}

static bool attach(struct sandbox *box, struct error *err)
{
    struct pod_sandbox *state = box->state;
    OWNED(strings) struct strings argv = {0};
    OWNED(buffer) struct buffer answer = {0};
    cluster_command(&state->cluster, &argv);
    strings_add_all(&argv, "attach", "--stdin", "--quiet", "--container", JOB_CONTAINER, box->name);
    if (!sandbox_spawn(box, (struct process_plan){.argv = &argv, .env = &state->cluster.env}, err))
        return false;
    if (!controls_ask_guest(box, &answer, err)) {
        if (err->kind == ERROR_TRANSIENT && fd_ready(box->channel_fd, POLLRDHUP, 0))
            explain_failed_attach(box, err);
        return false;
    }
    state->attached = true;
    state->gvisor = fields_number(&answer, "gvisor", 0);
    box->image_digest = xstrdup(status_image_digest(state->pod.seen));
    return controls_check(box, &answer, err);
}

/* While there is no pod, waiting for the API loses nothing, and `start_timeout` begins again when it is back. */
static enum answer create(struct sandbox *box, const json_t *spec, struct wait_limits *limits, struct error *err)
{
    struct pod_sandbox *state = box->state;
    const int64_t limit_ms = json_integer_at(cluster_settings(box->worker), "outage_timeout", HOUR_MS);
    const int64_t give_up_ms = clock_steady_ms() + limit_ms;
    enum answer answer;
    do {
        *limits = (struct wait_limits){clock_steady_ms() + pod_start_timeout_ms(box->worker),
                                       min64(OUTAGE_MS, limit_ms), box->stop_fd};
        answer = pod_create(&state->pod, spec, *limits, &box->worker->progress, err);
    } while (answer_is_outage(answer) && clock_steady_ms() < give_up_ms);
    limits->outage_ms = OUTAGE_MS;
    return answer;
}

static bool start(struct sandbox *box, struct error *err)
{
    OWNED(json) json_t *spec = pod_spec(box, err);
    if (!spec) {
        box->failure = REASON_IMAGE_UNAVAILABLE;
        return false;
    }
    struct pod_sandbox *state = box->state = xcalloc(1, sizeof(*state));
    state->pod = (struct pod){.cluster = &state->cluster, .name = box->name, .folder = box->folder};
    if (!cluster_choose(box, &state->cluster, err))
        return false;

    struct wait_limits limits;
    enum answer answer = create(box, spec, &limits, err);
    if (answer != ANSWER_OK)
        return fail_request(box, answer);
    if (!pod_spec_check_admitted(spec, state->pod.seen, err))
        return false;
    orphans_sweep_if_due(box->worker, &state->cluster, box->stop_fd); /* while the node is busy with the pod */
    if (box->profile->setup) {
        if (!await_running(box, is_installing_or_ended, limits, err))
            return false;
        answer = setup_upload(box, &state->cluster, limits.deadline_ms, err);
        if (answer != ANSWER_OK)
            return fail_request(box, answer);
    }
    return await_running(box, has_started_or_ended, limits, err) && attach(box, err);
}

/* `kubectl attach` ends with 0 when the container's stdout closes, which is when its first process has ended. */
static bool guest_has_left(struct sandbox *box)
{
    const struct pod_sandbox *state = box->state;
    return state->attached && process_wait(&box->process, clock_steady_ms() + LEAVING_MS) &&
           box->process.wait_status == 0;
}

/* When the node kills one of gVisor's processes for want of memory, the job's process exits with 1, and the guest can
 * see nothing of why. The cluster tells only once the container has ended. */
static void end_to_learn_of_oom(struct sandbox *box, struct evidence *evidence)
{
    struct pod *pod = &((struct pod_sandbox *)box->state)->pod;
    shutdown(box->channel_fd, SHUT_WR);
    if (guest_has_left(box))
        pod_await(pod, has_ended, (struct wait_limits){clock_steady_ms() + REPORT_MS, 0, -1}, IGNORED_ERROR);
    else
        pod_refresh(pod, -1, IGNORED_ERROR);
    /* That the guest left is our own doing, and no broken connection. */
    if (status_saw_oom_kill(pod->seen))
        evidence->oom_kills = 1;
    else if (status_judge(pod->seen, false, evidence) && evidence->fault == REASON_RUNTIME_UNREACHABLE)
        evidence->fault = REASON_NONE;
}

/* Asking the cluster ends the pod, so a kept sandbox is asked only after a process came near the memory limit. That
 * limit also counts gVisor and the job's files. */
static bool may_have_run_out(const struct sandbox *box)
{
    const int64_t limit_bytes = box->profile->memory_bytes;
    return box->process_peak_bytes >= max64(limit_bytes / 2, limit_bytes - limit_bytes / 8 - 64 * MIB);
}

static void observe(struct sandbox *box, bool suspect, struct evidence *evidence)
{
    struct pod_sandbox *state = box->state;
    struct pod *pod = &state->pod;
    if (!suspect)
        return;
    if (fd_ready(box->channel_fd, POLLRDHUP, 0)) {
        explain_end(box, evidence);
        return;
    }
    if (state->gvisor && (!box->profile->kept || may_have_run_out(box))) {
        end_to_learn_of_oom(box, evidence);
        return;
    }
    /* Most likely the command failed by itself, and an API that does not answer must not turn that into another
     * attempt. But a node that is lost, or that is ending the pod, leaves the channel open too. */
    enum answer answer = pod_refresh(pod, -1, IGNORED_ERROR);
    if (answer == ANSWER_OK || answer == ANSWER_NO_POD)
        status_judge(pod->seen, answer == ANSWER_NO_POD, evidence);
}

static bool destroy(struct sandbox *box, struct error *err)
{
    struct pod_sandbox *state = box->state;
    if (!state)
        return true;
    bool ended = guest_has_left(box);
    process_cleanup(&box->process);
    const struct wait_limits limits = {clock_steady_ms() + REMOVAL_MS, OUTAGE_MS, -1};
    bool gone = !cluster_is_recorded(box->folder) || pod_remove(&state->pod, ended, limits, err);
    if (!gone)
        orphans_mark_abandoned(box->folder);
    json_decref(state->pod.seen);
    cluster_cleanup(&state->cluster);
    free(TAKE(box->cipher));
    free(TAKE(box->state));
    return gone;
}

static bool sweep(const struct worker_context *worker, const char *name, const char *folder, struct error *err)
{
    if (!cluster_is_recorded(folder))
        return true;
    OWNED(cluster) struct cluster cluster = {0};
    int64_t waited_ms;
    if (!cluster_read_record(folder, &cluster, err) ||
        !orphans_delete_if_owner_dead(worker, &cluster, folder, &waited_ms, err))
        return false;
    struct pod pod = {.cluster = &cluster, .name = name, .folder = folder};
    bool gone = pod_remove(&pod, false, (struct wait_limits){clock_steady_ms() + REPORT_MS - waited_ms, 0, -1}, err);
    json_decref(pod.seen);
    return gone;
}

/* Doctor makes pods only when asked to, since kubectl may point at any cluster. */
static bool survey(const struct survey *question, struct error *err)
{
    const json_t *settings = json_object_get(question->config->json, "kubernetes");
    if (!question->image || !(question->named || settings))
        return error_set(err, "a cluster is examined only when asked; run `sandbatch doctor --runtime kubernetes "
                              "--image IMAGE`");
    /* A job would wait for an API that is away. */
    OWNED(cluster) struct cluster cluster = {0};
    const char *const version[] = {"get", "--raw=/version", NULL};
    if (!cluster_configured(settings, &cluster, err) ||
        answer_is_outage(kubectl_ask(&cluster, version, -1, NULL, NULL, err)))
        return false;
    question->found(question, NULL, NULL);
    return true;
}

const struct backend backend_kubernetes = {
    .name = "kubernetes",
    .start = start,
    .observe = observe,
    .destroy = destroy,
    .sweep = sweep,
    .survey = survey,
};
