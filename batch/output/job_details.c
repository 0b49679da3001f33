#include "batch/output/job_details.h"

#include "batch/output/review.h"

const struct job_section job_sections[] = {
    {"needs", "Needs", ROWS_NEEDS, 1, NULL},
    {"attempt_list", "Attempts", ROWS_ATTEMPTS, 2,
     (const char *const[]){"attempt", "status", "started_at", "run_ms", "reason", NULL}},
    {"artifacts", "Artifacts", ROWS_ARTIFACTS, 1, (const char *const[]){"path", "size", NULL}},
    {"findings", "Findings", ROWS_FINDINGS, 1, NULL},
    {"events", "Events", ROWS_EVENTS, 1, NULL},
    {0},
};

bool job_add_details(struct store *store, int64_t id, json_t *job, bool review, bool whole, struct error *err)
{
    OWNED(spec) struct spec *spec = NULL;
    OWNED(policy) struct policy *policy = NULL;
    if (!store_job_spec(store, id, &spec, &policy, err))
        return false;
    json_object_set_new(job, "spec", spec ? spec_to_json(spec) : json_null());
    for (const struct job_section *section = job_sections; section->key; section++) {
        if (json_object_set_new(job, section->key, job_records(store, id, section->rows, err)) != 0)
            return false;
    }
    review |= same_text(json_text_at(job, "status"), status_name(STATUS_HELD));
    return !review || json_object_set_new(job, "files", review_files(store, id, whole, err)) == 0;
}
