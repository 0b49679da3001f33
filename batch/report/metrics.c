#include "batch/report/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "batch/worker/scheduler.h"
#include "store/results/metrics.h"

#define PREFIX "sandbatch_"

static const struct family {
    const char *name;
    const char *type;
    const char *help;
} families[] = {
    {"jobs", "gauge", "Jobs in the store, by status."},
    {"jobs_finished_total", "counter", "Jobs that have ended, by status, with those that gc has removed."},
    {"queue_depth", "gauge", "Queued jobs, by token; the operator's have none."},
    {"queue_oldest_age_seconds", "gauge", "Time since the oldest queued job was submitted."},
    {"queue_seconds", "histogram", "Time that attempts waited for a worker."},
    {"run_seconds", "histogram", "Time that attempts' commands ran."},
    {"schedule_overdue_seconds", "gauge", "For each overdue schedule, the time since it was to fire."},
    {"schedules_overdue", "gauge", "Schedules that should have fired and have not."},
    {"service_calls_total", "counter", "Calls that went out to a service."},
    {"service_cost_usd_total", "counter", "US dollars charged for the calls to a service that have ended."},
    {"service_tokens_total", "counter", "Tokens charged for the calls to a service that have ended."},
    {"starts_total", "counter", "Attempts that have ended, by how their sandbox started."},
    {"startup_seconds", "histogram", "Time from an attempt's claim to its command, by how its sandbox started."},
    {"workers", "gauge", "Workers whose heartbeat is recent."},
};

struct exposition {
    struct buffer *out;
    const struct family *family; /* of the last sample */
};

static void add_labels(struct buffer *out, const char *text)
{
    OWNED(json) json_t *labels = json_loads(text, 0, NULL);
    const char *name, *before = "{";
    json_t *value;
    json_object_foreach (labels, name, value) {
        buffer_printf(out, "%s%s=\"", before, name);
        before = ",";
        for (const char *at = json_string_value(value); at && *at; at++) {
            buffer_add(out, *at == '\\' || *at == '"' || *at == '\n' ? "\\" : "");
            buffer_append(out, *at == '\n' ? "n" : at, 1);
        }
        buffer_add(out, "\"");
    }
    buffer_add(out, json_object_size(labels) ? "}" : "");
}

static bool add_sample(void *context, const struct row *row, struct error *err)
{
    struct exposition *exposition = context;
    struct buffer *out = exposition->out;
    const char *name = row->cells[0].data;
    const struct family *family = families;
    while (!same_text(family->name, name))
        if (++family == families + COUNT_OF(families))
            return error_set(err, "the metric %s has no description", name);
    if (family != exposition->family)
        buffer_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, family->help, name, family->type);
    exposition->family = family;

    buffer_printf(out, PREFIX "%s%s", name, row->cells[1].data);
    add_labels(out, row->cells[2].data);
    const struct datum *value = &row->cells[3];
    if (value->type == DATUM_REAL)
        buffer_printf(out, " %.*f\n", strstr(name, "_usd") ? 9 : 3, value->real);
    else
        buffer_printf(out, " %" PRId64 "\n", value->integer);
    return true;
}

bool metrics_write(const struct client *client, struct buffer *out, struct error *err)
{
    return store_metrics(client->store, OVERDUE_MS, add_sample, &(struct exposition){.out = out}, err);
}
