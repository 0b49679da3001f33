#include "runtimes/backends/kubernetes/pods.h"

#include <poll.h>
#include <string.h>

#include "jobs/base/clock.h"
#include "runtimes/backends/kubernetes/status.h"

#define SPEC_FILE "pod.json"
#define FIRST_PAUSE_MS 250
#define LONGEST_PAUSE_MS (4 * SECOND_MS)

/* Paces the repeats of a request. */
struct pacer {
    struct patience patience;
    int64_t pause_ms;
    int64_t away_since_ms; /* 0 while the API answers */
};

/* Pauses and says true, or else leaves in *answer why there is no point in asking again. */
static bool pacer_goes_on(struct pacer *pacer, enum answer *answer, struct error *err)
{
    const int64_t now_ms = clock_steady_ms();
    pacer->away_since_ms = !answer_is_outage(*answer) ? 0 : pacer->away_since_ms ? pacer->away_since_ms : now_ms;
    if (now_ms >= pacer->patience.deadline_ms ||
        (pacer->away_since_ms && now_ms - pacer->away_since_ms >= pacer->patience.outage_ms))
        return false;
    pacer->pause_ms = min64(max64(2 * pacer->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    int pause_ms = clock_poll_timeout(min64(now_ms + pacer->pause_ms, pacer->patience.deadline_ms));
    if (poll(&(struct pollfd){pacer->patience.stop_fd, POLLIN, 0}, 1, pause_ms) <= 0)
        return true;
    *answer = kubectl_give_up(ANSWER_CALLED_OFF, err);
    return false;
}

static void remember(struct pod *pod, json_t *state)
{
    if (!same_text(json_text_at(json_object_get(state, "metadata"), "name"), pod->name))
        return;
    json_decref(pod->seen);
    pod->seen = json_incref(state);
}

static bool take_state(void *context, const char *line)
{
    OWNED(json) json_t *state = json_loads(line, 0, NULL);
    remember(context, state);
    return false;
}

/* `suffix` follows the path of the namespace's pods. Whatever answers with something else than the pod is no API. */
static enum answer request(struct pod *pod, const char *verb, const char *suffix, const char *body_path, int stop_fd,
                           struct error *err)
{
    OWNED_MEMORY char *path = xasprintf("--raw=/api/v1/namespaces/%s/pods%s", pod->cluster->namespace, suffix);
    struct pod answered = {.name = pod->name};
    const char *const arguments[] = {verb, path, body_path ? "--filename" : NULL, body_path, NULL};
    enum answer answer = kubectl_ask(pod->cluster, arguments, stop_fd, take_state, &answered, err);
    OWNED(json) json_t *state = answered.seen;
    remember(pod, state);
    return answer == ANSWER_OK && !state ? kubectl_explain("the answer was not the pod", err) : answer;
}

enum answer pod_refresh(struct pod *pod, int stop_fd, struct error *err)
{
    OWNED_MEMORY char *suffix = xasprintf("/%s", pod->name);
    return request(pod, "get", suffix, NULL, stop_fd, err);
}

enum answer pod_create(struct pod *pod, const json_t *spec, struct patience patience, const struct progress *progress,
                       struct error *err)
{
    OWNED_MEMORY char *path = path_join(pod->folder, SPEC_FILE);
    if (!json_write_file(path, spec, err))
        return ANSWER_REFUSED;

    struct pacer pacer = {.patience = patience};
    enum answer answer;
    bool may_exist = cluster_is_recorded(pod->folder), told = false;
    do {
        if (!cluster_record(pod->cluster, pod->folder, err))
            return ANSWER_REFUSED;
        answer = request(pod, "create", "", path, patience.stop_fd, err);
        may_exist |= answer != ANSWER_OVER_QUOTA && answer != ANSWER_REFUSED && answer != ANSWER_API_DOWN;
        if (!may_exist)
            cluster_forget(pod->folder);
        if (answer == ANSWER_POD_EXISTS)
            answer = pod_refresh(pod, patience.stop_fd, err);
        if (answer != ANSWER_OVER_QUOTA && !answer_is_outage(answer))
            break;
        if (!told)
            progress_say(progress, "pod %s waits: %s", pod->name, err->message);
        told = true;
    } while (pacer_goes_on(&pacer, &answer, err));
    return answer;
}

struct vigil {
    struct pod *pod;
    pod_test *test;
    void *context;
    enum answer answer_so_far; /* ANSWER_LATE until there is one */
};

static bool take_event(void *context, const char *line)
{
    struct vigil *vigil = context;
    OWNED(json) json_t *event = json_loads(line, 0, NULL);
    remember(vigil->pod, json_object_get(event, "object"));
    if (same_text(json_text_at(event, "type"), "DELETED"))
        vigil->answer_so_far = ANSWER_NO_POD;
    else if (vigil->test(vigil->pod->seen, vigil->context))
        vigil->answer_so_far = ANSWER_OK;
    return vigil->answer_so_far != ANSWER_LATE;
}

/* One watch. ANSWER_LATE also when the API ends it, as it may at any time. */
static enum answer watch(struct vigil *vigil, struct patience patience, struct error *err)
{
    struct pod *pod = vigil->pod;
    if (vigil->test(pod->seen, vigil->context))
        return ANSWER_OK;
    const char *version = json_text_at(json_object_get(pod->seen, "metadata"), "resourceVersion");
    OWNED_MEMORY char *path =
        xasprintf("--raw=/api/v1/namespaces/%s/pods?watch=1&fieldSelector=metadata.name%%3D%s&resourceVersion=%s",
                  pod->cluster->namespace, pod->name, version ? version : "");
    enum answer answer =
        kubectl_run(pod->cluster, (const char *const[]){"get", path, NULL}, patience, take_event, vigil, err);
    if (answer != ANSWER_OK)
        return answer;
    return vigil->answer_so_far == ANSWER_LATE ? kubectl_give_up(ANSWER_LATE, err) : vigil->answer_so_far;
}

enum answer pod_await(struct pod *pod, pod_test *test, void *context, struct patience patience, struct error *err)
{
    struct vigil vigil = {pod, test, context, ANSWER_LATE};
    struct pacer pacer = {.patience = patience};
    enum answer answer = watch(&vigil, patience, err);
    while ((answer == ANSWER_LATE || answer_is_outage(answer)) && pacer_goes_on(&pacer, &answer, err)) {
        if ((answer = pod_refresh(pod, patience.stop_fd, err)) != ANSWER_OK)
            continue;
        pacer.away_since_ms = 0;
        answer = watch(&vigil, patience, err);
    }
    return answer;
}

static bool never(const json_t *seen, void *context)
{
    (void)seen;
    (void)context;
    return false;
}

bool pod_remove(struct pod *pod, bool ended, struct patience patience, struct error *err)
{
    OWNED_MEMORY char *suffix = xasprintf("/%s%s", pod->name, ended ? "?gracePeriodSeconds=0" : "");
    struct pacer pacer = {.patience = patience};
    enum answer answer;
    do
        answer = request(pod, "delete", suffix, NULL, -1, err);
    while (answer_is_outage(answer) && pacer_goes_on(&pacer, &answer, err));

    if (answer == ANSWER_OK && !status_is_removed(pod->seen))
        answer = pod_await(pod, never, NULL, patience, err);
    if (answer == ANSWER_LATE)
        return error_transient(err,
                               "the node has not stopped the pod %s yet; if that node is gone for good, run `kubectl "
                               "delete pod --force --namespace %s %s`",
                               pod->name, pod->cluster->namespace, pod->name);
    return answer == ANSWER_OK || answer == ANSWER_NO_POD || error_wrap(err, "cannot delete the pod %s", pod->name);
}
