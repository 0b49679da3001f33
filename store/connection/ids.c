#include "store/connection/ids.h"

#include <inttypes.h>
#include <stdlib.h>

#include "jobs/base/buffer.h"

void ids_add(struct ids *ids, int64_t id)
{
    *APPEND(ids->items, ids->count) = id;
}

int compare_int64(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

void ids_sort(struct ids *ids)
{
    if (!ids->count)
        return;
    qsort(ids->items, ids->count, sizeof(*ids->items), compare_int64);
    size_t kept = 1;
    for (size_t i = 1; i < ids->count; i++) {
        if (ids->items[i] != ids->items[kept - 1])
            ids->items[kept++] = ids->items[i];
    }
    ids->count = kept;
}

bool ids_contain(const struct ids *sorted, int64_t id)
{
    return sorted->count && bsearch(&id, sorted->items, sorted->count, sizeof(id), compare_int64);
}

void ids_cleanup(struct ids *ids)
{
    free(ids->items);
    *ids = (struct ids){0};
}

char *ids_json(const int64_t *items, size_t count)
{
    struct buffer text = {0};
    buffer_add(&text, "[");
    for (size_t i = 0; i < count; i++)
        buffer_printf(&text, "%s%" PRId64, i ? "," : "", items[i]);
    buffer_add(&text, "]");
    return buffer_take(&text);
}
