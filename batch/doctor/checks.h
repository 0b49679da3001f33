/* What doctor has found, a row for each check of each runtime. */
#pragma once

#include "batch/output/records.h"

enum grade {
    GRADE_OK,
    GRADE_WARNING, /* jobs are confined, but less than they could be */
    GRADE_MISSING, /* the runtime is not there */
    GRADE_FAILED,
    GRADE_COUNT,
};

struct diagnosis {
    enum grade grade;
    const char *detail;
    const char *mechanism; /* or NULL */
    const char *remedy;    /* NULL only for GRADE_OK */
};

struct checks {
    json_t *rows;
    size_t by_grade[GRADE_COUNT];
};

void checks_add(struct checks *found, const char *runtime, const char *check, struct diagnosis diagnosis);
/* The same for a message of the form "CAUSE; REMEDY". */
void checks_add_message(struct checks *found, const char *runtime, const char *check, enum grade grade,
                        const char *message);
MUST_CHECK bool checks_print(const struct checks *found, enum record_format format, struct error *err);
void checks_cleanup(struct checks *found);
