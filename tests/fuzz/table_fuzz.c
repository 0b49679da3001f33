/* The first byte picks the file's name. A table that opens gives as many rows as it counted. The rest
 * is also read as a picture's header. */
#include <stdlib.h>
#include <string.h>

#include "jobs/base/text.h"
#include "jobs/result/picture.h"
#include "jobs/table/table.h"

static bool count_row(void *context, const char *const *cells, size_t line, struct error *err)
{
    (void)err;
    ++*(size_t *)context;
    return line > 0 && text_is_valid(cells[0], strlen(cells[0]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"a.csv", "a.json", "a.jsonl", "a"};
    if (!size)
        return 0;
    const char *name = names[data[0] % 4], *text = (const char *)data + 1;
    picture_is_oversized(text, --size);
    struct error err;
    OWNED(table) struct table table = {0};
    if (!text_is_valid(text, size) || !table_open(&table, name, text, size, &err))
        return 0;

    size_t rows = 0;
    if (!table_each_row(&table, count_row, &rows, &err) || rows != table.row_count)
        abort();
    return 0;
}
