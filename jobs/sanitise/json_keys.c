#include "jobs/sanitise/json_keys.h"

#include <inttypes.h>
#include <stdlib.h>

#include "jobs/sanitise/clean.h"

struct key_hash {
    uint64_t hash;             /* FNV-1a of the cleaned key */
    int64_t changed_line : 48; /* 0 unless cleaning changed it */
    int64_t depth : 16;
};

void json_keys_add(struct json_keys *keys, int depth, int64_t line)
{
    OWNED(cleaner) struct cleaner cleaner = {0};
    cleaner_put_text(&cleaner, buffer_text(&keys->key), keys->key.size);
    cleaner_break(&cleaner);
    struct key_hash entry = {UINT64_C(0xcbf29ce484222325), cleaner.out.size == keys->key.size ? 0 : line, depth};
    for (size_t i = 0; i < cleaner.out.size; i++)
        entry.hash = (entry.hash ^ (uint8_t)cleaner.out.data[i]) * UINT64_C(0x100000001b3);
    buffer_append(&keys->hashes, &entry, sizeof(entry));
    buffer_resize(&keys->key, 0);
}

static int by_hash(const void *first, const void *second)
{
    const struct key_hash *a = first, *b = second;
    return (a->hash > b->hash) - (a->hash < b->hash);
}

bool json_keys_close(struct json_keys *keys, int depth, struct error *err)
{
    struct key_hash *all = (void *)keys->hashes.data;
    size_t count = keys->hashes.size / sizeof(*all), first = count;
    bool any_changed = false;
    for (; first && all[first - 1].depth == depth; first--)
        any_changed |= all[first - 1].changed_line != 0;
    if (any_changed)
        qsort(all + first, count - first, sizeof(*all), by_hash);
    for (size_t i = first + 1; any_changed && i < count; i++) {
        int64_t line = max64(all[i].changed_line, all[i - 1].changed_line);
        keys->collided = line && all[i].hash == all[i - 1].hash;
        if (keys->collided)
            return error_invalid(err,
                                 "a key on line %" PRId64 " has invisible characters, and without them it collides "
                                 "with another key of its object; rename it, or say `type: binary` to keep both",
                                 line);
    }
    buffer_resize(&keys->hashes, first * sizeof(*all));
    return true;
}

void json_keys_cleanup(struct json_keys *keys)
{
    buffer_cleanup(&keys->key);
    buffer_cleanup(&keys->hashes);
}
