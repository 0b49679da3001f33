#include "jobs/manifest/needs.h"

#include <stdlib.h>
#include <string.h>

enum { PAIRS_MAX = 2000000 }; /* each is a row in the store, and a matrix that needs a matrix multiplies */

enum mark { UNSEEN, ON_PATH, DONE };

/* Names are the vertices: a name waits for whatever any manifest that has it needs. */
struct vertex {
    const char *name;
    size_t *owners; /* manifests */
    size_t owner_count;
    size_t job_count;
    enum mark mark;
    size_t next_owner; /* how far the search has come */
    size_t next_need;
    struct vertex *previous; /* on the path; the search keeps no stack, as a chain may be 100,000 long */
};

struct graph {
    const struct manifest *manifests;
    json_t *index; /* name -> place in `vertices` */
    struct vertex *vertices;
    size_t count;
};

static void graph_cleanup(struct graph *graph)
{
    for (size_t i = 0; i < graph->count; i++)
        free(graph->vertices[i].owners);
    free(graph->vertices);
    json_decref(graph->index);
}

static struct vertex *find(const struct graph *graph, const char *name)
{
    int64_t place = json_integer_at(graph->index, name, -1);
    return place < 0 ? NULL : &graph->vertices[place];
}

static void add_owner(struct graph *graph, const char *name, size_t owner)
{
    struct vertex *vertex = find(graph, name);
    if (!vertex) {
        json_object_set_new_nocheck(graph->index, name, json_integer((json_int_t)graph->count));
        vertex = APPEND(graph->vertices, graph->count);
        vertex->name = name;
    }
    *APPEND(vertex->owners, vertex->owner_count) = owner;
    vertex->job_count += graph->manifests[owner].matrix.count / graph->manifests[owner].names.count;
}

const struct node *place_of_need(const struct manifest *manifest, const char *name)
{
    size_t index;
    json_t *item;
    json_array_foreach (json_object_get(manifest->settings, "needs"), index, item) {
        if (same_text(json_string_value(item), name))
            return node_at_index(node_at_key(manifest->node, "needs"), index);
    }
    json_array_foreach (json_object_get(manifest->settings, "inputs"), index, item) {
        if (same_text(json_text_at(item, "from"), name))
            return node_at_key(node_at_index(node_at_key(manifest->node, "inputs"), index), "from");
    }
    return manifest->node;
}

static bool unknown_need(const struct graph *graph, const struct vertex *asker, const char *name,
                         const struct node *place, struct error *err)
{
    OWNED(strings) struct strings known = {0};
    for (size_t i = 0; i < graph->count; i++)
        if (&graph->vertices[i] != asker)
            strings_add(&known, graph->vertices[i].name);
    OWNED_MEMORY char *hint = schema_hint(name, &known);
    return node_error(place, err, "no job in this submission is named \"%.255s\"%s", name,
                      *hint ? hint : "; name an earlier job by its id");
}

static bool cycle(const struct vertex *from, const struct vertex *to, const struct node *place, struct error *err)
{
    enum { SHOWN_MAX = 8 };
    OWNED_MEMORY char *text = xstrdup(to->name);
    size_t shown = 0;
    for (const struct vertex *vertex = from; vertex != to->previous; vertex = vertex->previous) {
        if (++shown > SHOWN_MAX && vertex != to)
            continue;
        OWNED_MEMORY char *rest = text;
        text = xasprintf("%s -> %s%s", vertex->name, shown > SHOWN_MAX + 1 ? "... -> " : "", rest);
    }
    return node_error(place, err, "these jobs need each other in a cycle: %s; remove one of the needs", text);
}

static bool search_from(const struct graph *graph, struct vertex *vertex, struct error *err)
{
    vertex->mark = ON_PATH;
    while (vertex) {
        if (vertex->next_owner == vertex->owner_count) {
            vertex->mark = DONE;
            vertex = vertex->previous;
            continue;
        }
        const struct manifest *owner = &graph->manifests[vertex->owners[vertex->next_owner]];
        if (vertex->next_need == owner->spec->needs.count) {
            vertex->next_owner++;
            vertex->next_need = 0;
            continue;
        }
        const char *name = owner->spec->needs.items[vertex->next_need++];
        struct vertex *needed = find(graph, name);
        if (!needed && name[strspn(name, "0123456789")])
            return unknown_need(graph, vertex, name, place_of_need(owner, name), err);
        if (needed && needed->mark == ON_PATH)
            return cycle(vertex, needed, place_of_need(owner, name), err);
        if (needed && needed->mark == UNSEEN) {
            needed->mark = ON_PATH;
            needed->previous = vertex;
            vertex = needed;
        }
    }
    return true;
}

static bool check_pairs(const struct graph *graph, size_t manifest_count, struct error *err)
{
    uint64_t pairs = 0;
    for (size_t i = 0; i < manifest_count; i++) {
        const struct manifest *manifest = &graph->manifests[i];
        for (size_t k = 0; k < manifest->spec->needs.count; k++) {
            const char *name = manifest->spec->needs.items[k];
            const struct vertex *needed = find(graph, name);
            pairs += (uint64_t)manifest->matrix.count * (needed ? needed->job_count : 1);
            if (pairs > PAIRS_MAX)
                return node_error(place_of_need(manifest, name), err,
                                  "a submission's needs may link at most 2,000,000 pairs of jobs; put one job between "
                                  "the two groups, which needs the first and is needed by the second");
        }
    }
    return true;
}

bool needs_check(const struct manifest *manifests, size_t count, struct error *err)
{
    bool any = false;
    for (size_t i = 0; i < count; i++)
        any = any || manifests[i].spec->needs.count;
    OWNED(graph) struct graph graph = {.manifests = manifests, .index = json_object()};
    for (size_t i = 0; any && i < count; i++)
        for (size_t j = 0; j < manifests[i].names.count; j++)
            add_owner(&graph, manifests[i].names.items[j], i);
    if (!check_pairs(&graph, count, err))
        return false;
    for (size_t i = 0; i < graph.count; i++)
        if (graph.vertices[i].mark == UNSEEN && !search_from(&graph, &graph.vertices[i], err))
            return false;
    return true;
}
