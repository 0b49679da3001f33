/* The client layer's plain data as members of a message (jobs/base/message.h). The remote implementation and the
 * server's routes both use these, so each form is defined once. A reader trusts nothing: a member that is missing or
 * has another type reads as zero or NULL. */
#pragma once

#include "batch/client/results.h"
#include "jobs/base/message.h"
#include "jobs/manifest/sent_files.h"
#include "store/queue/schedules.h"

/* How many ids one request for rows or for a wait carries. */
enum { WIRE_IDS_AT_ONCE = 250 };

/* One member of a struct. A table of these ends with {0}. */
struct wire_field {
    const char *name;
    size_t offset;
    enum { WIRE_TEXT, WIRE_INT64, WIRE_INT /* or an enum */, WIRE_BOOL } type;
    int limit; /* an enum's count, or 0 */
};

extern const struct wire_field wire_job_state[], wire_artifact[], wire_state_name[], wire_query[], wire_pins[],
    wire_run_filter[], wire_position[];

json_t *wire_from_struct(const struct wire_field *fields, const void *value);
/* With `copies` the struct owns its strings, and else borrows them from the object. */
void wire_to_struct(const struct wire_field *fields, const json_t *object, bool copies, void *out);

json_t *wire_from_ids(const struct ids *ids);
void wire_to_ids(const json_t *array, struct ids *out);

/* A filter with all that it points to. Starts as {0}, and must not move. */
struct wire_filter {
    struct job_filter filter;
    struct strings labels;
    struct ids ids;
};

json_t *wire_from_filter(const struct job_filter *filter);
void wire_to_filter(const json_t *object, struct wire_filter *out);
void wire_filter_cleanup(struct wire_filter *filter);

/* Rows with SQLite's types, as the members `columns` and `rows` of an object. */
struct wire_table {
    json_t *object;
    int64_t size_bytes; /* roughly, of the rows so far */
};

/* Its context is a wire_table. */
row_fn wire_add_row;
MUST_CHECK bool wire_each_row(const json_t *object, row_fn *take, void *context, struct error *err);

json_t *wire_from_schedules(const struct schedules *schedules);
void wire_to_schedules(const json_t *array, struct schedules *out);
