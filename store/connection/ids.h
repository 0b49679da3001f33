/* Lists of job ids. */
#pragma once

#include "jobs/base/error.h"

/* Starts as {0}. */
struct ids {
    int64_t *items;
    size_t count;
};

void ids_add(struct ids *ids, int64_t id);
/* Also drops repeats. */
void ids_sort(struct ids *ids);
bool ids_contain(const struct ids *sorted, int64_t id);
void ids_cleanup(struct ids *ids);
/* "[1,2,3]", for json_each(). The caller frees it. */
char *ids_json(const int64_t *items, size_t count);
/* For qsort. */
int compare_int64(const void *a, const void *b);
