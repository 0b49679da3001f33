#include "batch/output/job_record.h"

#include "batch/output/review.h"
#include "store/results/trace_outline.h"

enum { TRACE_ENTRIES_MAX = 1000 };

const struct job_section job_sections[] = {
    {"needs", "Needs", ROWS_NEEDS, 1, NULL},
    {"attempt_list", "Attempts", ROWS_ATTEMPTS, 2,
     (const char *const[]){"attempt", "status", "started_at", "run_ms", "reason", NULL}},
    {"cases", "Cases", ROWS_CASES, 1, (const char *const[]){"name", "verdict", "run_ms", "reason", NULL}},
    {"artifacts", "Artifacts", ROWS_ARTIFACTS, 1, (const char *const[]){"path", "size", NULL}},
    {"repos", "Repositories", ROWS_REPOS, 1, NULL},
    {"changed_files", "Changed files", ROWS_CHANGED_FILES, 1, NULL},
    {"findings", "Findings", ROWS_FINDINGS, 1, NULL},
    {"events", "Events", ROWS_EVENTS, 1, NULL},
    {0},
};

bool record_add_to_array(void *array, const struct row *row, struct error *err)
{
    (void)err;
    json_array_append_new(array, record_from_row(row));
    return true;
}

static bool add_details(struct store *store, int64_t id, json_t *job, struct error *err)
{
    OWNED(spec) struct spec *spec = NULL;
    OWNED(policy) struct policy *policy = NULL;
    if (!store_job_spec(store, id, &spec, &policy, err))
        return false;
    json_object_set_new(job, "spec", spec ? spec_to_json(spec) : json_null());
    for (const struct job_section *section = job_sections; section->key; section++) {
        json_t *rows = json_array();
        json_object_set_new(job, section->key, rows);
        if (!store_job_rows(store, id, section->rows, record_add_to_array, rows, err))
            return false;
    }
    return true;
}

json_t *job_record(struct store *store, int64_t id, unsigned parts, struct error *err)
{
    OWNED(json) json_t *rows = json_array();
    if (!store_job_rows(store, id, ROW_RESULT, record_add_to_array, rows, err))
        return NULL;
    json_t *job = json_array_get(rows, 0);
    if (!job && store_check_id(store, id, err))
        error_set(err, "the job was submitted only just now; ask again");
    if (!job || ((parts & JOB_DETAILS) && !add_details(store, id, job, err)))
        return NULL;
    const size_t max_entries = parts & JOB_WHOLE_TRACE ? 0 : TRACE_ENTRIES_MAX;
    if ((parts & JOB_DETAILS) &&
        json_object_set_new(job, "trace", store_trace_outline(store, id, max_entries, err)) != 0)
        return NULL;
    const bool held = same_text(json_text_at(job, "status"), status_name(STATUS_HELD));
    if ((parts & JOB_FILES) || (held && (parts & JOB_DETAILS))) {
        if (json_object_set_new(job, "files", review_files(store, id, parts & JOB_WHOLE_FILES, err)) != 0)
            return NULL;
        if ((parts & JOB_ACCESS) && json_object_set_new(job, "access", review_access(store, id, err)) != 0)
            return NULL;
    }
    return json_incref(job);
}
