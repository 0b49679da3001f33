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
#include "runtimes/backends/kubernetes/status.h"
#include "runtimes/frame.h"

/* An outage of the API that is waited out, as for a restart. A longer one ends the attempt. */
#define OUTAGE_MS (30 * SECOND_MS)
/* How long the kubelet may take to say why a container ended. */
#define REPORT_MS (30 * SECOND_MS)
/* And to stop a deleted pod. */
#define REMOVAL_MS MINUTE_MS
/* How long `kubectl attach` may take to end by itself once the channel is closed. */
#define LEAVING_MS (5 * SECOND_MS)
/* A pod that finds no node for this long is worth a word. */
#define QUIET_WAIT_MS (5 * SECOND_MS)

struct tenancy {
    struct cluster cluster;
    struct pod pod;
    bool gvisor;
    bool attached; /* and nothing has been seen to go wrong with the channel */
};

static bool is_readable(int fd, short event)
{
    return poll(&(struct pollfd){fd, event, 0}, 1, 0) > 0;
}

static bool has_ended(const json_t *seen, void *context)
{
    (void)context;
    return status_judge(seen, false, &(struct evidence){0});
}

static bool has_started_or_ended(const json_t *seen, void *context)
{
    return status_is_running(seen) || has_ended(seen, context);
}

/* Turns evidence into the failure of `start`. */
static bool fail_start(struct cell *cell, const struct evidence *evidence, struct error *err)
{
    if (evidence->oom_kills > 0) {
        cell->failure = REASON_MEMORY_LIMIT;
        return error_set(err, "the pod could not start within the memory limit of %s; raise limits.memory",
                         size_text(cell->profile->memory_bytes).text);
    }
    if (evidence->fault == REASON_NONE)
        return error_set(err, "the guest ended as soon as it started; build kubernetes.guest_image from this version "
                              "of sandbatch, and for the nodes' architecture");
    cell->failure = evidence->fault;
    error_format(err, evidence->fault_may_pass ? ERROR_PASSING : ERROR_SYSTEM, 0, "%s", evidence->detail);
    return false;
}

/* `err` is set already. */
static bool fail_request(struct cell *cell, enum answer answer)
{
    if (answer == ANSWER_OVER_QUOTA)
        cell->failure = REASON_QUOTA_EXCEEDED;
    else if (answer_is_outage(answer))
        cell->failure = REASON_RUNTIME_UNREACHABLE;
    return false;
}

static bool await_running(struct cell *cell, struct patience patience, struct error *err)
{
    struct pod *pod = &((struct tenancy *)cell->state)->pod;
    struct patience quiet = patience;
    quiet.deadline_ms = min64(patience.deadline_ms, clock_steady_ms() + QUIET_WAIT_MS);
    enum answer answer = pod_await(pod, has_started_or_ended, NULL, quiet, err);
    if (answer == ANSWER_LATE && status_unschedulable(pod->seen))
        progress_say(&cell->site->progress, "pod %s waits for a node: %s", pod->name, status_unschedulable(pod->seen));
    if (answer == ANSWER_LATE || answer_is_outage(answer))
        answer = pod_await(pod, has_started_or_ended, NULL, patience, err);

    struct evidence evidence = {0};
    if (answer == ANSWER_LATE)
        status_judge_late(pod->seen, pod_start_timeout_ms(cell->site), &evidence);
    else if (answer != ANSWER_OK && answer != ANSWER_NO_POD)
        return fail_request(cell, answer);
    else if (!status_judge(pod->seen, answer == ANSWER_NO_POD, &evidence))
        return true;
    return fail_start(cell, &evidence, err);
}

/* The channel has closed. Asks the cluster why. */
static void explain_end(struct cell *cell, struct evidence *evidence)
{
    struct tenancy *tenancy = cell->state;
    struct pod *pod = &tenancy->pod;
    tenancy->attached = false;
    struct error err;
    struct patience patience = {clock_steady_ms() + REPORT_MS, 0, cell->stop_fd};
    /* From the state that it started in, a watch replays what came since, even if the pod is gone by now. */
    enum answer answer = pod_await(pod, has_ended, NULL, patience, &err);
    OWNED_MEMORY char *log = cell_log(cell);
    if (answer == ANSWER_OK || answer == ANSWER_NO_POD)
        status_judge(pod->seen, answer == ANSWER_NO_POD, evidence);
    else if (answer == ANSWER_LATE)
        evidence_blame(evidence, REASON_RUNTIME_UNREACHABLE, true,
                       "the connection to the pod broke, and its node has not said why (%s)",
                       *log ? log : "nor has kubectl");
    else
        evidence_blame(evidence, REASON_RUNTIME_UNREACHABLE, true, "the connection to the pod broke, and %s",
                       err.message);
}

static bool explain_failed_attach(struct cell *cell, struct error *err)
{
    if (!process_wait(&cell->process, clock_steady_ms() + SECOND_MS))
        return false;
    /* If kubectl never got through, the guest still waits, and the pod has nothing to tell. */
    OWNED_MEMORY char *log = cell_log(cell);
    enum answer answer = cell->process.wait_status ? kubectl_explain(log, err) : ANSWER_OK;
    if (answer == ANSWER_REFUSED || answer == ANSWER_API_DOWN)
        return fail_request(cell, answer);
    struct evidence evidence = {0};
    explain_end(cell, &evidence);
    return fail_start(cell, &evidence, err);
}

static bool attach(struct cell *cell, struct error *err)
{
    struct tenancy *tenancy = cell->state;
    OWNED(strings) struct strings argv = {0};
    OWNED(buffer) struct buffer answer = {0};
    cluster_command(&tenancy->cluster, &argv);
    strings_add_all(&argv, "attach", "--stdin", "--quiet", "--container", JOB_CONTAINER, cell->name);
    if (!cell_spawn(cell, &argv, &tenancy->cluster.env, err))
        return false;
    if (!controls_ask_guest(cell, &answer, err))
        return err->kind == ERROR_PASSING && is_readable(cell->channel_fd, POLLRDHUP) &&
               explain_failed_attach(cell, err);
    tenancy->attached = true;
    tenancy->gvisor = fields_number(&answer, "gvisor", 0);
    cell->image_digest = xstrdup(status_image_digest(tenancy->pod.seen));
    return controls_settle(cell, &answer, err);
}

static bool start(struct cell *cell, struct error *err)
{
    OWNED(json) json_t *spec = pod_spec(cell, err);
    if (!spec) {
        cell->failure = REASON_IMAGE_UNAVAILABLE;
        return false;
    }
    struct tenancy *tenancy = cell->state = xcalloc(1, sizeof(*tenancy));
    tenancy->pod = (struct pod){&tenancy->cluster, cell->name, cell->folder, NULL};
    if (!cluster_choose(cell, &tenancy->cluster, err))
        return false;

    const struct patience patience = {clock_steady_ms() + pod_start_timeout_ms(cell->site), OUTAGE_MS, cell->stop_fd};
    enum answer answer = pod_create(&tenancy->pod, spec, patience, &cell->site->progress, err);
    if (answer != ANSWER_OK)
        return fail_request(cell, answer);
    if (!pod_spec_survived(spec, tenancy->pod.seen, err))
        return false;
    orphans_sweep_if_due(cell->site, &tenancy->cluster, cell->stop_fd); /* while the node is busy with the pod */
    return await_running(cell, patience, err) && attach(cell, err);
}

/* `kubectl attach` ends with 0 when the container's stdout closes, which is when its first process has ended. */
static bool guest_has_left(struct cell *cell)
{
    const struct tenancy *tenancy = cell->state;
    return tenancy->attached && process_wait(&cell->process, clock_steady_ms() + LEAVING_MS) &&
           cell->process.wait_status == 0;
}

/* When the node kills one of gVisor's processes for want of memory, the job's process exits with 1, and the guest can
 * see nothing of why. The cluster tells only once the container has ended. */
static void end_to_learn_of_oom(struct cell *cell, struct evidence *evidence)
{
    struct pod *pod = &((struct tenancy *)cell->state)->pod;
    shutdown(cell->channel_fd, SHUT_WR);
    struct error unused;
    if (guest_has_left(cell))
        pod_await(pod, has_ended, NULL, (struct patience){clock_steady_ms() + REPORT_MS, 0, -1}, &unused);
    else
        pod_refresh(pod, -1, &unused);
    /* That the guest left is our own doing, and no broken connection. */
    if (status_saw_oom_kill(pod->seen))
        evidence->oom_kills = 1;
    else if (status_judge(pod->seen, false, evidence) && evidence->fault == REASON_RUNTIME_UNREACHABLE)
        evidence->fault = REASON_NONE;
}

static void observe(struct cell *cell, bool suspect, struct evidence *evidence)
{
    struct tenancy *tenancy = cell->state;
    struct pod *pod = &tenancy->pod;
    if (!suspect)
        return;
    if (is_readable(cell->channel_fd, POLLRDHUP)) {
        explain_end(cell, evidence);
        return;
    }
    if (tenancy->gvisor && !cell->profile->kept) {
        end_to_learn_of_oom(cell, evidence);
        return;
    }
    /* Most likely the command failed by itself, and an API that does not answer must not turn that into a rerun. But a
     * node that is lost, or that is ending the pod, leaves the channel open too. */
    struct error unused;
    enum answer answer = pod_refresh(pod, -1, &unused);
    if (answer == ANSWER_OK || answer == ANSWER_NO_POD)
        status_judge(pod->seen, answer == ANSWER_NO_POD, evidence);
}

static bool destroy(struct cell *cell, struct error *err)
{
    struct tenancy *tenancy = cell->state;
    if (!tenancy)
        return true;
    bool ended = guest_has_left(cell);
    process_cleanup(&cell->process);
    const struct patience patience = {clock_steady_ms() + REMOVAL_MS, OUTAGE_MS, -1};
    bool gone = !cluster_is_recorded(cell->folder) || pod_remove(&tenancy->pod, ended, patience, err);
    if (!gone)
        orphans_abandon(cell->folder);
    json_decref(tenancy->pod.seen);
    cluster_cleanup(&tenancy->cluster);
    free(TAKE(cell->cipher));
    free(TAKE(cell->state));
    return gone;
}

static bool sweep(const struct site *site, const char *name, const char *folder, struct error *err)
{
    if (!cluster_is_recorded(folder))
        return true;
    OWNED(cluster) struct cluster cluster = {0};
    int64_t waited_ms;
    if (!cluster_recall(folder, &cluster, err) || !orphans_condemn(site, &cluster, folder, &waited_ms, err))
        return false;
    struct pod pod = {&cluster, name, folder, NULL};
    bool gone = pod_remove(&pod, false, (struct patience){clock_steady_ms() + REPORT_MS - waited_ms, 0, -1}, err);
    json_decref(pod.seen);
    return gone;
}

const struct backend backend_kubernetes = {
    .name = "kubernetes",
    .start = start,
    .observe = observe,
    .destroy = destroy,
    .sweep = sweep,
};
