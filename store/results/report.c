#include "store/results/report.h"

#include <string.h>

#include "jobs/base/clock.h"
#include "jobs/base/text.h"
#include "jobs/result/picture.h"
#include "store/results/inert_rows.h"
#include "store/results/trace_outline.h"

enum {
    PERIODS = 60,
    TRACE_ENTRIES_MAX = 300,
    SAMPLE_ROWS_MAX = 20, /* of each of a job's lists */
    ONE_JOB_ROWS_MAX = 10000,
    IMAGES_MAX = 50,
    FAILURES_MAX = 200,
    OTHERS_MAX = 100,
    IMAGE_BYTES_MAX = 1 << 20,
    ALL_IMAGES_BYTES_MAX = 8 << 20,
};

struct survey {
    struct store *store;
    const char *ids;
    bool only_lines;
    int64_t rows_max;
    int64_t image_room_bytes;
    json_t *report;
};

static bool add_image(struct survey *survey, json_t *artifact, struct error *err)
{
    int64_t blob_id = json_integer_at(artifact, "blob_id", 0);
    json_object_del(artifact, "blob_id");
    OWNED(cursor) struct cursor row = db_query(survey->store, SQL_report_content, ARGS(INT(id, blob_id)), err);
    if (!cursor_next(&row))
        return !row.failed;
    OWNED(buffer) struct buffer content = {0};
    cursor_append(&row, "content", &content);
    const char *type = picture_type(buffer_text(&content), content.size);
    if (!type)
        return true;
    if ((int64_t)content.size > min64(IMAGE_BYTES_MAX, survey->image_room_bytes)) {
        json_object_set_new(artifact, "image_left_out", json_true());
        return true;
    }
    survey->image_room_bytes -= (int64_t)content.size;
    OWNED(buffer) struct buffer encoded = {0};
    base64_append(&encoded, content.data, content.size);
    json_object_set_new(artifact, "image_type", json_string(type));
    json_object_set_new(artifact, "image_base64", json_string(encoded.data));
    return true;
}

static bool add_job(struct survey *survey, int64_t id, json_t *jobs, struct error *err)
{
    struct store *store = survey->store;
    const struct arg *args = ARGS(INT(id, id), INT(limit, survey->rows_max));
    if (!inert_rows_add(store, SQL_report_job, ARGS(INT(id, id)), jobs, err))
        return false;
    json_t *job = json_array_get(jobs, json_array_size(jobs) - 1);
    json_t *artifacts = array_member(job, "artifacts");
    bool ok = inert_rows_add(store, SQL_report_labels, args, array_member(job, "labels"), err) &&
              inert_rows_add(store, SQL_report_attempts, args, array_member(job, "attempts"), err) &&
              inert_rows_add(store, SQL_report_cases, args, array_member(job, "cases"), err) &&
              inert_rows_add(store, SQL_report_findings, args, array_member(job, "findings"), err) &&
              inert_rows_add(store, SQL_report_changed_files, args, array_member(job, "changed_files"), err) &&
              inert_rows_add(store, SQL_report_gateway, args, array_member(job, "gateway"), err) &&
              inert_rows_add(store, SQL_report_artifacts, args, artifacts, err);
    for (size_t i = 0; ok && i < json_array_size(artifacts) && i < IMAGES_MAX; i++)
        ok = add_image(survey, json_array_get(artifacts, i), err);
    return ok && json_object_set_new(job, "trace", store_trace_outline(store, id, TRACE_ENTRIES_MAX, err)) == 0;
}

static bool add_sample(struct survey *survey, bool failed, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    json_t *jobs = array_member(survey->report, failed ? "failures" : "others");
    bool ok = db_ids(survey->store, SQL_report_sample,
                     ARGS(TEXT(ids, survey->ids), INT(failed, failed), INT(limit, failed ? FAILURES_MAX : OTHERS_MAX)),
                     &ids, err);
    for (size_t i = 0; ok && i < ids.count; i++)
        ok = survey->only_lines ? inert_rows_add(survey->store, SQL_report_line, ARGS(INT(id, ids.items[i])), jobs, err)
                                : add_job(survey, ids.items[i], jobs, err);
    return ok;
}

/* The shortest round length that cuts the span into at most PERIODS. */
static int64_t period_for(int64_t span_ms)
{
    static const int64_t lengths_ms[] = {
        100,           SECOND_MS,      5 * SECOND_MS, 15 * SECOND_MS, 30 * SECOND_MS, MINUTE_MS,    2 * MINUTE_MS,
        5 * MINUTE_MS, 15 * MINUTE_MS, HOUR_MS,       3 * HOUR_MS,    6 * HOUR_MS,    12 * HOUR_MS,
    };
    for (size_t i = 0; i < COUNT_OF(lengths_ms); i++) {
        if (span_ms / lengths_ms[i] < PERIODS)
            return lengths_ms[i];
    }
    return (span_ms / PERIODS / DAY_MS + 1) * DAY_MS;
}

static bool add_sums(struct survey *survey, struct error *err)
{
    struct store *store = survey->store;
    json_t *report = survey->report;
    OWNED(json) json_t *span = json_array();
    if (!inert_rows_add(store, SQL_report_span, ARGS(TEXT(ids, survey->ids), INT(now_ms, store->now_ms)), span, err))
        return false;
    json_object_update(report, json_array_get(span, 0));

    int64_t first_ms = json_integer_at(report, "from_ms", 0);
    int64_t period_ms = period_for(json_integer_at(report, "to_ms", 0) - first_ms);
    int64_t start_ms = first_ms - first_ms % period_ms;
    json_object_set_new(report, "period_ms", json_integer(period_ms));
    json_object_set_new(report, "periods_from_ms", json_integer(start_ms));

    const struct arg *whole = ARGS(TEXT(ids, survey->ids));
    const struct arg *by_period = ARGS(TEXT(ids, survey->ids), INT(from_ms, start_ms), INT(period_ms, period_ms));
    return inert_rows_add(store, SQL_report_statuses, whole, array_member(report, "statuses"), err) &&
           inert_rows_add(store, SQL_report_reasons, whole, array_member(report, "reasons"), err) &&
           inert_rows_add(store, SQL_report_timeline, whole, array_member(report, "timeline"), err) &&
           inert_rows_add(store, SQL_report_load, by_period, array_member(report, "load"), err) &&
           inert_rows_add(store, SQL_report_trends, by_period, array_member(report, "trends"), err);
}

/* Keeps a row of store_stats if its name has a trend. */
static bool add_stats_row(void *report, const struct row *row, struct error *err)
{
    OWNED(json) json_t *name = inert_datum(&row->cells[0]);
    const json_t *trends = json_object_get(report, "trends");
    return !json_object_get(trends, json_string_value(name)) ||
           inert_row_add(json_object_get(report, "stats"), row, err);
}

/* Turns `trends` into an object that has each name's rows. */
static void group_trends(json_t *report)
{
    const json_t *rows = json_object_get(report, "trends");
    json_t *by_name = json_object();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        json_append_at(by_name, json_text_at(row, "name"), json_incref(row));
        json_object_del(row, "name");
    }
    json_object_set_new(report, "trends", by_name);
}

json_t *store_report(struct store *store, const struct job_filter *filter, bool only_lines, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(ids) struct ids ids = {0};
    if (!txn_read(store, &txn, err) || !store_find_jobs(store, filter, 0, &ids, err))
        return NULL;
    OWNED_MEMORY char *list = ids_json(ids.items, ids.count);
    OWNED(json) json_t *report = json_pack("{sI s[]}", "made_ms", (json_int_t)store->now_ms, "stats");
    struct survey survey = {store, list, only_lines, SAMPLE_ROWS_MAX, ALL_IMAGES_BYTES_MAX, report};
    if (!add_sums(&survey, err) || !add_sample(&survey, true, err) || !add_sample(&survey, false, err))
        return NULL;
    group_trends(report);
    return store_stats(store, filter, add_stats_row, report, err) ? TAKE(report) : NULL;
}

json_t *store_report_job(struct store *store, int64_t id, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(json) json_t *jobs = json_array();
    struct survey survey = {.store = store, .rows_max = ONE_JOB_ROWS_MAX, .image_room_bytes = ALL_IMAGES_BYTES_MAX};
    if (!txn_read(store, &txn, err) || !store_check_id(store, id, err) || !add_job(&survey, id, jobs, err))
        return NULL;
    return json_incref(json_array_get(jobs, 0));
}
