#include "batch/command/job_filter.h"
#include "batch/command/run_filter.h"
#include "batch/http/limits.h"
#include "batch/http/query.h"
#include "batch/http/run_code.h"
#include "batch/input/lines.h"
#include "batch/input/upload.h"
#include "batch/output/manifest_schema.h"
#include "batch/report/metrics.h"
#include "batch/serve/serve.h"
#include "batch/worker/schedule_manifest.h"
#include "jobs/base/embedded.h"
#include "jobs/manifest/sent_files.h"

EMBEDDED(openapi_json)

static bool get_health(struct http_call *call, struct error *err)
{
    if (call->server->draining)
        return error_transient(err, "the server is shutting down");
    return http_reply_json(call, 200, json_pack("{ss}", "status", "ok"));
}

/* Keys that start with x- only hold YAML anchors. A generated type that allowed them would allow every typo. */
static void drop_extension_keys(json_t *schema)
{
    const char *key;
    size_t index;
    json_t *part;
    json_object_del(schema, "patternProperties");
    json_object_foreach (schema, key, part)
        drop_extension_keys(part);
    json_array_foreach (schema, index, part)
        drop_extension_keys(part);
}

static bool get_openapi(struct http_call *call, struct error *err)
{
    (void)err;
    json_t *api = json_loads(embedded_openapi_json, 0, NULL), *manifest = manifest_schema();
    json_object_del(manifest, "$schema");
    drop_extension_keys(manifest);
    json_object_set_new(json_object_get(json_object_get(api, "components"), "schemas"), "Manifest", manifest);
    return http_reply_json(call, 200, api);
}

static bool get_metrics(struct http_call *call, struct error *err)
{
    OWNED(buffer) struct buffer text = {0};
    return metrics_write(call->caller.client, &text, err) &&
           http_reply_text(call, 200, "text/plain; version=0.0.4; charset=utf-8", buffer_text(&text));
}

/* clang-format off */
#define QUERY(...) (const struct flag[]){__VA_ARGS__, {0}}
#define VALUE(name) {name, 0, "VALUE", NULL}
#define SWITCH(name) {name, 0, NULL, NULL}
/* clang-format on */

const struct route routes[] = {
    {"GET", "/healthz", FOR_ANYONE, get_health, 0, NULL},
    {"GET", "/openapi.json", FOR_ANYONE, get_openapi, 0, NULL},

    {"POST", "/v1/jobs", FOR_RUN, http_submit, UPLOAD_BYTES_MAX,
     QUERY(VALUE("wait"), VALUE("label"), SWITCH("no-cache"))},
    {"GET", "/v1/jobs", FOR_ANY_TOKEN, http_list, 0, QUERY(JOB_FILTER_FLAGS, VALUE("limit"), VALUE("before"))},
    {"GET", "/v1/jobs/{id}", FOR_ANY_TOKEN, http_show, 0, QUERY(VALUE("wait"), SWITCH("review"), SWITCH("trace"))},
    {"GET", "/v1/jobs/{id}/logs", FOR_ANY_TOKEN, http_logs, 0,
     QUERY(SWITCH("follow"), VALUE("stream"), VALUE("attempt"))},
    {"GET", "/v1/jobs/{id}/artifacts/{path}", FOR_ANY_TOKEN, http_artifact, 0, QUERY(VALUE("attempt"))},
    {"POST", "/v1/jobs/{id}/cancel", FOR_CANCEL, http_cancel, 4 * KIB, QUERY(VALUE("wait"), VALUE("reason"))},
    {"POST", "/v1/jobs/{id}/retry", FOR_RUN, http_retry, 4 * KIB, QUERY(VALUE("wait"), SWITCH("replay"))},
    {"POST", "/v1/jobs/{id}/approve", FOR_REVIEW, http_approve, 4 * KIB, QUERY(VALUE("wait"), VALUE("reason"))},
    {"POST", "/v1/jobs/{id}/reject", FOR_REVIEW, http_reject, 4 * KIB, QUERY(VALUE("reason"))},
    {"GET", "/v1/runs", FOR_ANY_TOKEN, http_runs, 0, QUERY(RUN_FILTER_FLAGS, VALUE("limit"), VALUE("before"))},
    {"GET", "/v1/runs/{run}", FOR_ANY_TOKEN, http_run, 0, QUERY(VALUE("wait"))},
    {"POST", "/v1/runs/{run}/resume", FOR_RUN, http_run_resume, 4 * KIB, QUERY(VALUE("wait"))},
    {"POST", "/v1/runs/{run}/cancel", FOR_CANCEL, http_run_cancel, 4 * KIB, QUERY(VALUE("wait"), VALUE("reason"))},
    {"GET", "/v1/schedules", FOR_ANY_TOKEN, http_schedules, 0, NULL},
    {"POST", "/v1/schedules", FOR_RUN, http_schedule_add, SCHEDULE_UPLOAD_BYTES_MAX, QUERY(VALUE("name"))},
    {"GET", "/v1/schedules/{name}", FOR_ANY_TOKEN, http_schedule, 0, NULL},
    {"DELETE", "/v1/schedules/{name}", FOR_RUN, http_schedule_remove, 0, NULL},
    {"POST", "/v1/schedules/{name}/pause", FOR_RUN, http_schedule_pause, 4 * KIB, NULL},
    {"POST", "/v1/schedules/{name}/resume", FOR_RUN, http_schedule_resume, 4 * KIB, NULL},
    {"POST", "/v1/schedules/{name}/run", FOR_RUN, http_schedule_run, 4 * KIB, QUERY(VALUE("wait"))},
    {"POST", "/v1/query", FOR_ANY_TOKEN, http_query, QUERY_SQL_BYTES_MAX, QUERY(VALUE("timeout"), VALUE("scope"))},
    {"GET", "/metrics", FOR_SEE_ALL, get_metrics, 0, NULL},

    {"POST", "/v1/cli/read/{path}", FOR_READING, http_cli_read, 4 * MIB, NULL},
    {"POST", "/v1/cli/change/cancel", FOR_CANCEL, http_cli_change, SENT_HEAD_BYTES_MAX, NULL},
    {"POST", "/v1/cli/change/withdraw", FOR_CANCEL, http_cli_change, SENT_HEAD_BYTES_MAX, NULL},
    {"POST", "/v1/cli/change/{path}", FOR_RUN, http_cli_change, SENT_BYTES_MAX + SENT_HEAD_BYTES_MAX, NULL},

    {"GET", "/", FOR_ANY_TOKEN, page_document, 0, NULL},
    {"GET", "/page/overview", FOR_ANY_TOKEN, page_overview, 0, QUERY(VALUE("since"), VALUE("until"))},
    {"GET", "/page/search", FOR_ANY_TOKEN, page_search, 0,
     QUERY(VALUE("text"), VALUE("before"), VALUE("ids"), VALUE("run"), VALUE("status"), VALUE("since"),
           VALUE("until"))},
    {"GET", "/page/jobs/{id}", FOR_ANY_TOKEN, page_job, 0, NULL},
    {"GET", "/page/jobs/{id}/output", FOR_ANY_TOKEN, page_output, 0,
     QUERY(VALUE("stream"), VALUE("attempt"), VALUE("from"))},
    {"GET", "/page/jobs/{id}/review", FOR_ANY_TOKEN, page_review, 0, NULL},

    {"POST", "/mcp", FOR_ANY_TOKEN, mcp_post, MESSAGE_BYTES_MAX, NULL},
    {"DELETE", "/mcp", FOR_ANY_TOKEN, mcp_delete, 0, NULL},
    {"POST", "/run_code", FOR_RUN, run_code_answer, MESSAGE_BYTES_MAX, NULL},

    {0},
};
