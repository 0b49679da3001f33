#include "store/connection/row_list.h"

#include <string.h>

#include "jobs/base/blob.h"
#include "jobs/base/units.h"

#define IN_MEMORY_MAX (4 * MIB)

/* A row is kept as its size, then for each cell a struct datum, its data and a NUL. */
static void append_cell(struct buffer *out, sqlite3_stmt *statement, int column)
{
    static const enum datum_type types[] = {[SQLITE_NULL] = DATUM_NULL,
                                            [SQLITE_INTEGER] = DATUM_INTEGER,
                                            [SQLITE_FLOAT] = DATUM_REAL,
                                            [SQLITE_TEXT] = DATUM_TEXT,
                                            [SQLITE_BLOB] = DATUM_BLOB};
    struct datum cell;
    memset(&cell, 0, sizeof(cell));
    cell.type = types[sqlite3_column_type(statement, column)];
    const void *data = NULL;
    if (cell.type == DATUM_INTEGER)
        cell.integer = sqlite3_column_int64(statement, column);
    else if (cell.type == DATUM_REAL)
        cell.real = sqlite3_column_double(statement, column);
    else
        data = sqlite3_column_blob(statement, column); /* which also gives the bytes of text */
    cell.size = data ? (size_t)sqlite3_column_bytes(statement, column) : 0;
    buffer_append(out, &cell, sizeof(cell));
    buffer_append(out, data ? data : "", cell.size);
    buffer_append(out, "", 1);
}

static void append_row(struct row_list *list, sqlite3_stmt *statement)
{
    size_t start = list->recent.size, size = 0;
    buffer_append(&list->recent, &size, sizeof(size));
    for (size_t column = 0; column < list->names.count; column++)
        append_cell(&list->recent, statement, (int)column);
    size = list->recent.size - start;
    memcpy(list->recent.data + start, &size, sizeof(size));
    list->size_bytes += (int64_t)size;
    list->count++;
}

static bool spill(struct row_list *list, struct error *err)
{
    if (!list->spool)
        list->spool = spool_new_or_in_memory(list->folder, SPOOL_MEMORY_MAX);
    if (!spool_write(list->spool, list->recent.data, list->recent.size, err))
        return false;
    buffer_resize(&list->recent, 0);
    return true;
}

bool row_list_fill(struct row_list *list, struct cursor *cursor, size_t max_rows, int64_t max_bytes, struct error *err)
{
    for (int column = 0; !cursor->failed && column < sqlite3_column_count(cursor->statement); column++)
        strings_add(&list->names, sqlite3_column_name(cursor->statement, column));
    while (list->count < max_rows && list->size_bytes <= max_bytes && cursor_next(cursor)) {
        if (list->recent.size > IN_MEMORY_MAX && !spill(list, err))
            return false;
        append_row(list, cursor->statement);
    }
    return !cursor->failed;
}

struct replay {
    const struct strings *names;
    struct datum *cells;
    row_fn *take;
    void *context;
    struct buffer unread;
};

static bool replay_row(const struct replay *replay, const char *at, struct error *err)
{
    for (size_t column = 0; column < replay->names->count; column++) {
        struct datum *cell = memcpy(&replay->cells[column], at, sizeof(*cell));
        cell->name = replay->names->items[column];
        cell->data = cell->type == DATUM_TEXT || cell->type == DATUM_BLOB ? at + sizeof(*cell) : NULL;
        at += sizeof(*cell) + cell->size + 1;
    }
    return replay->take(replay->context, &(struct row){replay->cells, replay->names->count}, err);
}

/* Replays the whole rows at the start of `bytes`, and removes them. */
static bool replay_rows(const struct replay *replay, struct buffer *bytes, struct error *err)
{
    size_t done = 0;
    for (size_t size; bytes->size - done >= sizeof(size); done += size) {
        memcpy(&size, bytes->data + done, sizeof(size));
        if (size > bytes->size - done)
            break;
        if (!replay_row(replay, bytes->data + done + sizeof(size), err))
            return false;
    }
    if (done)
        buffer_consume(bytes, done);
    return true;
}

static bool replay_chunk(void *context, const void *data, size_t size, struct error *err)
{
    struct replay *replay = context;
    buffer_append(&replay->unread, data, size);
    return replay_rows(replay, &replay->unread, err);
}

bool row_list_replay(struct row_list *list, row_fn *take, void *context, struct error *err)
{
    OWNED_MEMORY struct datum *cells = xcalloc(list->names.count + 1, sizeof(*cells));
    struct replay replay = {&list->names, cells, take, context, {0}};
    struct blob spilled = list->spool ? spool_cut(list->spool) : (struct blob){0};
    bool ok = blob_stream(&spilled, replay_chunk, &replay, err) && replay_rows(&replay, &list->recent, err);
    buffer_cleanup(&replay.unread);
    return ok;
}

void row_list_cleanup(struct row_list *list)
{
    strings_cleanup(&list->names);
    buffer_cleanup(&list->recent);
    spool_free(list->spool);
}

bool row_list_read(struct row_list *list, struct store *store, enum statement statement, const struct arg *args,
                   struct error *err)
{
    OWNED(cursor) struct cursor cursor = db_read(store, statement, args, err);
    return row_list_fill(list, &cursor, SIZE_MAX, INT64_MAX, err);
}

bool db_read_rows(struct store *store, enum statement statement, const struct arg *args, row_fn *take, void *context,
                  struct error *err)
{
    OWNED(row_list) struct row_list rows = {.folder = store->tmp_folder};
    return row_list_read(&rows, store, statement, args, err) && row_list_replay(&rows, take, context, err);
}
