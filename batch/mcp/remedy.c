#include "batch/mcp/remedy.h"

#include <inttypes.h>
#include <string.h>

struct trouble {
    const struct call *call;
    const struct job_state *job;
    bool kept;      /* a step in a kept sandbox */
    bool submitted; /* from a manifest, and so changed there and not by arguments */
};

static const char *refused_host(const json_t *events, int64_t attempt)
{
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (same_text(json_text_at(event, "kind"), "gateway_refused") &&
            json_integer_at(event, "attempt", 0) == attempt)
            return json_text_at(event, "detail");
    }
    return NULL;
}

static char *network_remedy(const struct trouble *trouble)
{
    const struct policy *policy = trouble->call->settings->policy;
    if (!policy->network_allow.count && !policy->network_full)
        return xasprintf("Policy \"%s\" allows no network. Work without it, or ask the user for the data.",
                         policy->name);
    OWNED_MEMORY char *hosts = strings_join(&policy->network_allow, ", ");
    return xasprintf("A job reaches only the hosts in its %s. Policy \"%s\" lets that name %.500s; a private address "
                     "also needs the operator's leave.",
                     trouble->submitted ? "manifest's network.allow" : "allow_hosts", policy->name, hosts);
}

/* The reason has named the wall, in a manifest's words. This says it in the tools' own. */
static char *failure_remedy(const struct trouble *trouble)
{
    const char *cause = trouble->job->cause;
    if (same_text(cause, "network") || same_text(cause, "socket"))
        return network_remedy(trouble);
    if (same_text(cause, "module"))
        return xstrdup(json_object_get(trouble->call->settings->installers, "pip")
                           ? "Call install_package, then run the code in that kept sandbox. Or give execute_python the "
                             "argument packages."
                           : "The image lacks that module and nothing can be installed here: use another.");
    return xstrdup("Correct what the reason and the output point to, and try again.");
}

static char *remedy_for(const struct trouble *trouble)
{
    const struct limits *max = &trouble->call->settings->policy->max;
    switch (trouble->job->status) {
    case STATUS_HELD:
        return xasprintf("You cannot approve it. Ask the user to run `sandbatch approve %" PRId64
                         "`, then call get_job "
                         "with wait_seconds. Do not send it again.",
                         trouble->job->id);
    case STATUS_TIMEOUT:
        return xasprintf("Do less, or raise %s; the policy allows up to %s.",
                         trouble->submitted ? "limits.timeout" : "timeout_seconds",
                         duration_text(max->timeout_ms).text);
    case STATUS_OOM:
        return xasprintf("Use less memory, or %s; the policy allows up to %s.",
                         trouble->kept        ? "run it outside the kept sandbox, with execute_python's memory_mb"
                         : trouble->submitted ? "raise limits.memory"
                                              : "raise memory_mb",
                         size_text(max->memory_bytes).text);
    case STATUS_REJECTED:
        return xstrdup(same_text(trouble->job->reason_code, reason_name(REASON_GUARDRAIL))
                           ? "Leave what the guardrail names out of the code, the inputs and the output."
                           : "Do not send it again unchanged: ask the user.");
    case STATUS_SKIPPED:
        return xstrdup("Call get_job on the job that it needed, correct that, and submit both again.");
    case STATUS_CANCELLED:
        return xstrdup(same_text(trouble->job->reason_code, reason_name(REASON_SANDBOX_CLOSED))
                           ? "The sandbox is gone with its files and packages. Make them again before you repeat this."
                           : "Send it again if it is still wanted.");
    case STATUS_FAILED:
        return failure_remedy(trouble);
    default:
        return xstrdup("The job is not at fault. Try once more, then tell the user the reason.");
    }
}

static bool has_call_label(json_t *labels)
{
    OWNED(buffer) struct buffer text = {0};
    record_append_text(&text, labels, false);
    return strstr(buffer_text(&text), "\"" CALL_LABEL "\":") != NULL;
}

bool remedy_add(struct call *call, const struct job_state *job, const json_t *record, struct error *err)
{
    OWNED(json) json_t *events = client_records(&call->engine->caller, job->id, ROWS_EVENTS, err);
    if (!events)
        return false;
    const char *refused = refused_host(events, job->attempt);
    const struct trouble trouble = {
        .call = call,
        .job = job,
        .kept = json_integer_at(record, "sandbox", 0) != 0,
        .submitted = !has_call_label(json_object_get(record, "labels")),
    };
    if (refused && (job->status == STATUS_FAILED || job->status == STATUS_SUCCEEDED)) {
        OWNED_MEMORY char *message = xasprintf("the gateway refused %.600s", refused);
        OWNED_MEMORY char *remedy = network_remedy(&trouble);
        if (job->status == STATUS_FAILED)
            answer_fail(&call->answer, "host_refused", message, "%s", remedy);
        else
            answer_note(&call->answer, "%s. %s", message, remedy);
    } else if (job->status == STATUS_HELD || (status_is_final(job->status) && job->status != STATUS_SUCCEEDED)) {
        OWNED_MEMORY char *remedy = remedy_for(&trouble);
        const char *status = status_name(job->status);
        answer_fail(&call->answer, job->reason_code ? job->reason_code : status, job->reason ? job->reason : status,
                    "%s", remedy);
    }
    return true;
}
