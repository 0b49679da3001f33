#include "runtimes/backends/kubernetes/pods.h"

#include <poll.h>
#include <string.h>

#include "jobs/base/clock.h"
#include "runtimes/backends/kubernetes/status.h"

#define SPEC_FILE "pod.json"
#define FIRST_PAUSE_MS 250
#define LONGEST_PAUSE_MS (4 * SECOND_MS)

/* The growing pause between the repeats of a request. */
struct backoff {
    struct wait_limits limits;
    int64_t pause_ms;
    int64_t away_since_ms; /* 0 while the API answers */
};

/* Pauses before the next try. False if there is to be none: *answer then says why. */
static bool backoff_wait(struct backoff *backoff, enum answer *answer, struct error *err)
{
    const int64_t now_ms = clock_steady_ms();
    backoff->away_since_ms = !answer_is_outage(*answer) ? 0 : backoff->away_since_ms ? backoff->away_since_ms : now_ms;
    if (now_ms >= backoff->limits.deadline_ms ||
        (backoff->away_since_ms && now_ms - backoff->away_since_ms >= backoff->limits.outage_ms))
        return false;
    backoff->pause_ms = min64(max64(2 * backoff->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    int pause_ms = clock_poll_timeout(min64(now_ms + backoff->pause_ms, backoff->limits.deadline_ms));
    if (poll(&(struct pollfd){backoff->limits.stop_fd, POLLIN, 0}, 1, pause_ms) <= 0)
        return true;
    *answer = kubectl_give_up(ANSWER_CANCELLED, err);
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

/* `suffix` follows the path of the namespace's pods. A reply that is not the pod counts as an outage. */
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

enum answer pod_create(struct pod *pod, const json_t *spec, struct wait_limits limits, const struct progress *progress,
                       struct error *err)
{
    OWNED_MEMORY char *path = path_join(pod->folder, SPEC_FILE);
    if (!json_write_file(path, spec, err))
        return ANSWER_REFUSED;

    struct backoff backoff = {.limits = limits};
    enum answer answer;
    bool may_exist = cluster_is_recorded(pod->folder), told = false;
    do {
        if (!cluster_record(pod->cluster, pod->folder, err))
            return ANSWER_REFUSED;
        answer = request(pod, "create", "", path, limits.stop_fd, err);
        may_exist |= answer != ANSWER_OVER_QUOTA && answer != ANSWER_REFUSED && answer != ANSWER_API_DOWN;
        if (!may_exist)
            cluster_remove_record(pod->folder);
        if (answer == ANSWER_POD_EXISTS)
            answer = pod_refresh(pod, limits.stop_fd, err);
        if (answer != ANSWER_OVER_QUOTA && !answer_is_outage(answer))
            break;
        if (!told)
            progress_say(progress, "pod %s waits: %s", pod->name, err->message);
        told = true;
    } while (backoff_wait(&backoff, &answer, err));
    return answer;
}

struct pod_watch {
    struct pod *pod;
    pod_test *test;            /* or NULL */
    enum answer answer_so_far; /* ANSWER_LATE until there is one */
};

static bool take_event(void *context, const char *line)
{
    struct pod_watch *watch = context;
    OWNED(json) json_t *event = json_loads(line, 0, NULL);
    remember(watch->pod, json_object_get(event, "object"));
    if (same_text(json_text_at(event, "type"), "DELETED"))
        watch->answer_so_far = ANSWER_NO_POD;
    else if (watch->test && watch->test(watch->pod->seen))
        watch->answer_so_far = ANSWER_OK;
    return watch->answer_so_far != ANSWER_LATE;
}

/* One watch. ANSWER_LATE also when the API ends it, as it may at any time. */
static enum answer watch_once(struct pod_watch *watch, struct wait_limits limits, struct error *err)
{
    struct pod *pod = watch->pod;
    if (watch->test && watch->test(pod->seen))
        return ANSWER_OK;
    const char *version = json_text_at(json_object_get(pod->seen, "metadata"), "resourceVersion");
    OWNED_MEMORY char *path =
        xasprintf("--raw=/api/v1/namespaces/%s/pods?watch=1&fieldSelector=metadata.name%%3D%s&resourceVersion=%s",
                  pod->cluster->namespace, pod->name, version ? version : "");
    enum answer answer =
        kubectl_run(pod->cluster, (const char *const[]){"get", path, NULL}, limits, take_event, watch, err);
    if (answer != ANSWER_OK)
        return answer;
    return watch->answer_so_far == ANSWER_LATE ? kubectl_give_up(ANSWER_LATE, err) : watch->answer_so_far;
}

enum answer pod_await(struct pod *pod, pod_test *test, struct wait_limits limits, struct error *err)
{
    struct pod_watch watch = {pod, test, ANSWER_LATE};
    struct backoff backoff = {.limits = limits};
    enum answer answer = watch_once(&watch, limits, err);
    while ((answer == ANSWER_LATE || answer_is_outage(answer)) && backoff_wait(&backoff, &answer, err)) {
        answer = pod_refresh(pod, limits.stop_fd, err);
        if (answer != ANSWER_OK)
            continue;
        backoff.away_since_ms = 0;
        answer = watch_once(&watch, limits, err);
    }
    return answer;
}

bool pod_remove(struct pod *pod, bool ended, struct wait_limits limits, struct error *err)
{
    OWNED_MEMORY char *suffix = xasprintf("/%s%s", pod->name, ended ? "?gracePeriodSeconds=0" : "");
    struct backoff backoff = {.limits = limits};
    enum answer answer;
    do
        answer = request(pod, "delete", suffix, NULL, -1, err);
    while (answer_is_outage(answer) && backoff_wait(&backoff, &answer, err));

    if (answer == ANSWER_OK && !status_is_removed(pod->seen))
        answer = pod_await(pod, NULL, limits, err);
    if (answer == ANSWER_LATE)
        return error_transient(err,
                               "the node has not stopped the pod %s yet; if that node is gone for good, run `kubectl "
                               "delete pod --force --namespace %s %s`",
                               pod->name, pod->cluster->namespace, pod->name);
    return answer == ANSWER_OK || answer == ANSWER_NO_POD || error_wrap(err, "cannot delete the pod %s", pod->name);
}
