#include "store/results/trace_outline.h"

#include <stdio.h>

#include "store/connection/db.h"
#include "store/results/inert_rows.h"

enum { SHORT_TEXT = 500, WHOLE_TEXT = 1000000 };

/* Node 0 is the job itself, so 0 also means "none". */
struct node {
    json_t *entry;
    size_t parent, first_child, last_child, next;
    int64_t depth;
};

/* A pid may be used again, so an entry's parent is the latest program before it that has the pid. */
static struct node *build_tree(const json_t *entries)
{
    struct node *nodes = xcalloc(json_array_size(entries) + 1, sizeof(*nodes));
    OWNED(json) json_t *programs = json_object(); /* pid -> node */
    nodes[0].depth = -1;
    for (size_t i = 1; i <= json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i - 1);
        char pid[24];
        snprintf(pid, sizeof(pid), "%lld", (long long)json_integer_at(entry, "parent_pid", 0));
        const size_t parent = (size_t)json_integer_at(programs, pid, 0);
        nodes[i] = (struct node){entry, parent, .depth = nodes[parent].depth + 1};
        if (nodes[parent].last_child)
            nodes[nodes[parent].last_child].next = i;
        else
            nodes[parent].first_child = i;
        nodes[parent].last_child = i;

        snprintf(pid, sizeof(pid), "%lld", (long long)json_integer_at(entry, "pid", 0));
        if (same_text(json_text_at(entry, "kind"), "process"))
            json_object_set_new(programs, pid, json_integer((json_int_t)i));
    }
    return nodes;
}

/* Each entry, and then all that is below it. */
static json_t *in_tree_order(const json_t *entries)
{
    OWNED_MEMORY struct node *nodes = build_tree(entries);
    json_t *ordered = json_array();
    for (size_t at = nodes[0].first_child; at;) {
        json_object_set_new(nodes[at].entry, "depth", json_integer(nodes[at].depth));
        json_array_append(ordered, nodes[at].entry);
        if (nodes[at].first_child) {
            at = nodes[at].first_child;
            continue;
        }
        while (at && !nodes[at].next)
            at = nodes[at].parent;
        at = nodes[at].next;
    }
    return ordered;
}

static int64_t time_of(const json_t *list, size_t index)
{
    return json_integer_at(json_array_get(list, index), "at_ms", 0);
}

/* Puts each call after the last entry that is no later than it, at the depth of what follows. */
static void insert_calls(json_t *ordered, const json_t *calls)
{
    size_t place = json_array_size(ordered);
    for (size_t i = json_array_size(calls); i--;) {
        while (place && time_of(ordered, place - 1) > time_of(calls, i))
            place--;
        json_t *call = json_array_get(calls, i);
        json_object_set_new(call, "depth", json_integer(json_integer_at(json_array_get(ordered, place), "depth", 1)));
        json_array_insert(ordered, place, call);
    }
}

json_t *store_trace_outline(struct store *store, int64_t id, size_t max_entries, struct error *err)
{
    OWNED(json) json_t *latest = json_array();
    if (!inert_rows_add(store, SQL_trace_attempt, ARGS(INT(id, id)), latest, err))
        return NULL;
    const int64_t attempt = json_integer_at(json_array_get(latest, 0), "attempt", 0);
    if (!attempt)
        return json_null();

    OWNED(json) json_t *entries = json_array();
    OWNED(json) json_t *calls = json_array();
    const struct arg *args =
        ARGS(INT(id, id), INT(attempt, attempt), INT(text_max, max_entries ? SHORT_TEXT : WHOLE_TEXT));
    if (!inert_rows_add(store, SQL_trace_entries, args, entries, err) ||
        !inert_rows_add(store, SQL_trace_calls, args, calls, err))
        return NULL;
    json_t *ordered = in_tree_order(entries);
    insert_calls(ordered, calls);
    const size_t total = json_array_size(ordered);
    for (size_t left = total; max_entries && left > max_entries; left--)
        json_array_remove(ordered, left - 1);
    return json_pack("{sI sI so}", "attempt", (json_int_t)attempt, "total", (json_int_t)total, "entries", ordered);
}
