#include "runtimes/backends/kubernetes/kubectl.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/text.h"
#include "jobs/base/units.h"

/* Admission webhooks may take 10 s each. */
#define REQUEST_LIMIT_MS (30 * SECOND_MS)
#define RESTART_MS (30 * SECOND_MS)
#define LINE_MAX_BYTES (4 * MIB)
#define SAID_MAX_BYTES (16 * KIB)

#define OUTAGE "the cluster's API does not answer"
#define APPLY "`kubectl apply -k packaging/kubernetes`"

/* The first whose signs are both in kubectl's message counts. */
static const struct {
    const char *signs[2];
    enum answer answer;
    const char *meaning;
} failures[] = {
    {{"(NotFound)", "pods \""}, ANSWER_NO_POD, "the pod is gone"},
    {{"(NotFound)", "namespaces \""},
     ANSWER_REFUSED,
     "the namespace does not exist; make it with " APPLY ", or set kubernetes.namespace in config.yaml"},
    {{"(AlreadyExists)", ""}, ANSWER_POD_EXISTS, "the pod exists"},
    {{"(Forbidden)", "exceeded quota"}, ANSWER_OVER_QUOTA, "the namespace's quota has no room for the pod"},
    {{"(Forbidden)", "status unknown for quota"}, ANSWER_OVER_QUOTA, "the namespace's quota has not been counted yet"},
    {{"(Conflict)", "resourcequotas"}, ANSWER_OVER_QUOTA, "too many pods asked the namespace's quota at once"},
    {{"RuntimeClass \"", "not found"},
     ANSWER_REFUSED,
     "the cluster lacks the pods' RuntimeClass; install it, or set kubernetes.runtime_class in config.yaml to another "
     "class, or to none for the node's own kernel"},
    {{"violates PodSecurity", "SYS_ADMIN"},
     ANSWER_REFUSED,
     "`user: root` and `workdir` need a namespace with the label pod-security.kubernetes.io/enforce=privileged; the "
     "capabilities that the pod asks for exist only inside gVisor"},
    {{"(Forbidden)", " cannot "},
     ANSWER_REFUSED,
     "this account lacks a right; bind it to the Role in packaging/kubernetes/rbac.yaml, and check "
     "kubernetes.namespace in config.yaml"},
    {{"You must be logged in", ""}, ANSWER_REFUSED, "the cluster does not accept kubectl's credentials; renew them"},
    {{"context", "does not exist"}, ANSWER_REFUSED, "correct KUBECONFIG, or kubernetes.context in config.yaml"},
    {{"context was not found", ""}, ANSWER_REFUSED, "correct KUBECONFIG, or kubernetes.context in config.yaml"},
    {{"x509:", ""}, ANSWER_REFUSED, "kubectl does not trust the cluster's certificate; correct the kubeconfig"},
    {{"(InternalError)", ""}, ANSWER_API_SILENT, OUTAGE},
    {{"(ServiceUnavailable)", ""}, ANSWER_API_SILENT, OUTAGE},
    {{"(TooManyRequests)", ""}, ANSWER_API_DOWN, OUTAGE},
    {{"Error from server (", "Timeout)"}, ANSWER_API_SILENT, OUTAGE},
    {{"Error from server (", ""}, ANSWER_REFUSED, "the cluster refused"},
    {{" is invalid", ""}, ANSWER_REFUSED, "the cluster refused; check the kubernetes section of config.yaml"},
    {{"error loading config file", ""}, ANSWER_REFUSED, "kubectl cannot read its kubeconfig"},
    {{"connection to the server", "was refused"}, ANSWER_API_DOWN, OUTAGE},
    {{"dial tcp", ""}, ANSWER_API_DOWN, OUTAGE},
    {{"getting credentials", ""}, ANSWER_API_DOWN, "kubectl could not get its credentials"},
    {{"", ""}, ANSWER_API_SILENT, OUTAGE},
};

enum answer kubectl_explain(const char *said, struct error *err)
{
    size_t i = 0;
    while (!strstr(said, failures[i].signs[0]) || !strstr(said, failures[i].signs[1]))
        i++;
    OWNED_MEMORY char *flat = xstrndup(said, strnlen(said, 700));
    for (char *end = flat; (end = strchr(end, '\n'));)
        *end = end[1] ? ' ' : '\0';
    OWNED(buffer) struct buffer shown = {0};
    text_append_inert(&shown, flat, strlen(flat), false);
    error_format(err, failures[i].answer == ANSWER_REFUSED ? ERROR_SYSTEM : ERROR_TRANSIENT, 0, "%s (%s)",
                 failures[i].meaning, shown.size ? shown.data : "kubectl ended without a word");
    return failures[i].answer;
}

enum answer kubectl_allow_for_restart(enum answer answer, struct error *err)
{
    static _Atomic int64_t restarting_until_ms; /* for all pods, as a new one has not seen the outage itself */
    if (answer_is_outage(answer))
        restarting_until_ms = clock_steady_ms() + RESTART_MS;
    if (answer != ANSWER_REFUSED || clock_steady_ms() >= restarting_until_ms)
        return answer;
    err->kind = ERROR_TRANSIENT;
    return ANSWER_API_DOWN;
}

enum answer kubectl_give_up(enum answer why, struct error *err)
{
    error_format(err, ERROR_TRANSIENT, 0, why == ANSWER_LATE ? "the cluster took too long" : "it was no longer wanted");
    return why;
}

struct call {
    struct process process;
    int out_fd;
    int err_fd;
    struct buffer out;
    struct buffer said;
};

static void call_cleanup(struct call *call)
{
    process_cleanup(&call->process);
    fd_cleanup(&call->out_fd);
    fd_cleanup(&call->err_fd);
    buffer_cleanup(&call->out);
    buffer_cleanup(&call->said);
}

static bool call_start(struct call *call, const struct cluster *cluster, const char *const *arguments,
                       struct error *err)
{
    int out_pipe[2] = {-1, -1}, err_pipe[2] = {-1, -1};
    bool piped = pipe2(out_pipe, O_CLOEXEC) == 0 && pipe2(err_pipe, O_CLOEXEC) == 0;
    call->out_fd = out_pipe[0];
    call->err_fd = err_pipe[0];
    OWNED_FD int out_end = out_pipe[1];
    OWNED_FD int err_end = err_pipe[1];
    if (!piped)
        return error_errno(err, "cannot make a pipe");
    OWNED(strings) struct strings argv = {0};
    cluster_command(cluster, &argv);
    strings_extend(&argv, arguments);
    struct process_plan plan = {&argv, &cluster->env, (int[]){-1, out_end, err_end}, 3, .dies_with_thread = true};
    return process_start(&plan, &call->process, err);
}

static void read_some(int *fd, struct buffer *into, int64_t keep_bytes)
{
    char chunk[4096];
    ssize_t got = TEMP_FAILURE_RETRY(read(*fd, chunk, sizeof(chunk)));
    if (got > 0)
        buffer_append(into, chunk, (size_t)min64(got, keep_bytes - (int64_t)into->size));
    else
        fd_cleanup(fd);
}

static bool offer_lines(struct buffer *out, line_fn *take, void *context)
{
    for (char *end; out->size && (end = memchr(out->data, '\n', out->size));) {
        *end = '\0';
        if (take && take(context, out->data))
            return true;
        buffer_consume(out, (size_t)(end - out->data) + 1);
    }
    return false;
}

enum answer kubectl_run(const struct cluster *cluster, const char *const *arguments, struct wait_limits limits,
                        line_fn *take, void *context, struct error *err)
{
    OWNED(call) struct call call = {.out_fd = -1, .err_fd = -1};
    if (!call_start(&call, cluster, arguments, err)) {
        err->kind = ERROR_TRANSIENT; /* out of processes or descriptors, for now */
        return ANSWER_API_DOWN;
    }
    /* A credential plugin may keep the pipes open, so the end is the process's, once nothing more waits in them. */
    for (bool reading = true; reading;) {
        enum { OUT, ERR, ENDED, STOP };
        struct pollfd watched[] = {{call.out_fd, POLLIN, 0},
                                   {call.err_fd, POLLIN, 0},
                                   {call.process.fd, POLLIN, 0},
                                   {limits.stop_fd, POLLIN, 0}};
        int left_ms = clock_poll_timeout(limits.deadline_ms);
        if (left_ms == 0 || TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), left_ms)) <= 0)
            return kubectl_give_up(ANSWER_LATE, err);
        if (watched[STOP].revents)
            return kubectl_give_up(ANSWER_CANCELLED, err);
        reading = !watched[ENDED].revents || poll(watched, ENDED, 0) > 0;
        if (watched[ERR].revents)
            read_some(&call.err_fd, &call.said, SAID_MAX_BYTES);
        if (watched[OUT].revents)
            read_some(&call.out_fd, &call.out, LINE_MAX_BYTES);
        if (offer_lines(&call.out, take, context))
            return ANSWER_OK;
    }
    process_wait(&call.process, NEVER_MS);
    if (call.process.wait_status != 0)
        return kubectl_allow_for_restart(kubectl_explain(buffer_text(&call.said), err), err);
    if (take && call.out.size)
        take(context, call.out.data);
    return ANSWER_OK;
}

enum answer kubectl_ask(const struct cluster *cluster, const char *const *arguments, int stop_fd, line_fn *take,
                        void *context, struct error *err)
{
    struct wait_limits limits = {.deadline_ms = clock_steady_ms() + REQUEST_LIMIT_MS, .stop_fd = stop_fd};
    enum answer answer = kubectl_run(cluster, arguments, limits, take, context, err);
    if (answer != ANSWER_LATE)
        return answer;
    error_format(err, ERROR_TRANSIENT, 0, OUTAGE " (nothing in %s)", duration_text(REQUEST_LIMIT_MS).text);
    return kubectl_allow_for_restart(ANSWER_API_SILENT, err);
}
