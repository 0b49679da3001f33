#include "jobs/manifest/needs.h"

#include <stdlib.h>
#include <string.h>

enum { PAIRS_MAX = 2000000 }; /* each is a row in the store, and a matrix that needs a matrix multiplies */

enum mark { UNSEEN, ON_PATH, DONE };

/* The jobs of one manifest that have the same name and needs. */
struct owner {
    struct strings needs;
    uint32_t document;
    uint32_t job_count;
};

/* Names are the vertices: a name waits for whatever any job that has it needs. */
struct vertex {
    char *name;
    struct owner *owners;
    size_t owner_count;
    size_t job_count;
    enum mark mark;
    size_t next_owner; /* how far the search has come */
    size_t next_need;
    struct vertex *previous; /* on the path; the search keeps no stack, as a chain may be 100,000 long */
};

struct graph {
    const struct manifest_list *list;
    json_t *index; /* name -> place in `vertices` */
    struct vertex *vertices;
    size_t count;
    size_t listed; /* needs, over all owners */
};

static void graph_cleanup(struct graph *graph)
{
    for (size_t i = 0; i < graph->count; i++) {
        for (size_t k = 0; k < graph->vertices[i].owner_count; k++)
            strings_cleanup(&graph->vertices[i].owners[k].needs);
        free(graph->vertices[i].owners);
        free(graph->vertices[i].name);
    }
    free(graph->vertices);
    json_decref(graph->index);
}

static struct vertex *find(const struct graph *graph, const char *name)
{
    int64_t place = json_integer_at(graph->index, name, -1);
    return place < 0 ? NULL : &graph->vertices[place];
}

static void add_owner(struct graph *graph, const char *name, struct owner owner)
{
    struct vertex *vertex = find(graph, name);
    if (!vertex) {
        json_object_set_new_nocheck(graph->index, name, json_integer((json_int_t)graph->count));
        vertex = APPEND(graph->vertices, graph->count);
        vertex->name = xstrdup(name);
    }
    *APPEND(vertex->owners, vertex->owner_count) = owner;
    vertex->job_count += owner.job_count;
}

static bool unknown_need(const struct graph *graph, const struct vertex *asker, const char *name, struct error *err)
{
    OWNED(strings) struct strings known = {0};
    for (size_t i = 0; i < graph->count; i++)
        if (&graph->vertices[i] != asker)
            strings_add(&known, graph->vertices[i].name);
    OWNED_MEMORY char *hint = schema_hint(name, &known);
    return error_invalid(err, "no job in this submission is named \"%.255s\"%s", name,
                         *hint ? hint : "; name an earlier job by its id");
}

static bool cycle(const struct vertex *from, const struct vertex *to, struct error *err)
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
    return error_invalid(err, "these jobs need each other in a cycle: %s; remove one of the needs", text);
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
        const struct owner *owner = &vertex->owners[vertex->next_owner];
        if (vertex->next_need == owner->needs.count) {
            vertex->next_owner++;
            vertex->next_need = 0;
            continue;
        }
        const char *name = owner->needs.items[vertex->next_need++];
        struct vertex *needed = find(graph, name);
        const bool is_unknown = !needed && name[strspn(name, "0123456789")];
        const bool closes_cycle = needed && needed->mark == ON_PATH;
        if (is_unknown)
            unknown_need(graph, vertex, name, err);
        if (closes_cycle)
            cycle(vertex, needed, err);
        if (is_unknown || closes_cycle)
            return manifest_list_blame_need(graph->list, owner->document, name, err);
        if (needed && needed->mark == UNSEEN) {
            needed->mark = ON_PATH;
            needed->previous = vertex;
            vertex = needed;
        }
    }
    return true;
}

static bool too_many_pairs(const struct graph *graph, size_t document, const char *name, struct error *err)
{
    error_invalid(err, "a submission's needs may link at most 2,000,000 pairs of jobs; put one job between the two "
                       "groups, which needs the first and is needed by the second");
    return manifest_list_blame_need(graph->list, document, name, err);
}

static bool check_pairs(const struct graph *graph, json_t *needed_names, struct error *err)
{
    uint64_t pairs = 0;
    for (const struct vertex *vertex = graph->vertices; vertex && vertex < graph->vertices + graph->count; vertex++) {
        for (const struct owner *owner = vertex->owners; owner && owner < vertex->owners + vertex->owner_count;
             owner++) {
            for (size_t i = 0; i < owner->needs.count; i++) {
                const struct vertex *needed = find(graph, owner->needs.items[i]);
                json_object_set_new_nocheck(needed_names, owner->needs.items[i], json_true());
                if ((pairs += (uint64_t)owner->job_count * (needed ? needed->job_count : 1)) > PAIRS_MAX)
                    return too_many_pairs(graph, owner->document, owner->needs.items[i], err);
            }
        }
    }
    return true;
}

bool needs_vary(const struct manifest *manifest)
{
    for (size_t i = 0; manifest->matrix.axis_count && i < manifest->spec->needs.count; i++)
        if (strstr(manifest->spec->needs.items[i], "${{"))
            return true;
    return false;
}

static bool add_owners(struct graph *graph, size_t document, struct error *err)
{
    const struct manifest *manifest = graph->list->items[document].manifest;
    if (!manifest) {
        OWNED(job) struct job job = manifest_list_job(graph->list, document, 0);
        add_owner(graph, job.spec->name, (struct owner){job.spec->needs, (uint32_t)document, 1});
        job.spec->needs = (struct strings){0};
        return true;
    }
    bool vary = needs_vary(manifest);
    size_t count = vary ? manifest->matrix.count : manifest->names.count;
    if ((graph->listed += count * manifest->spec->needs.count) > PAIRS_MAX)
        return too_many_pairs(graph, document, manifest->spec->needs.items[0], err);
    for (size_t i = 0; i < count; i++) {
        struct owner owner = {.document = (uint32_t)document, .job_count = (uint32_t)(manifest->matrix.count / count)};
        OWNED_MEMORY char *name =
            vary ? matrix_fill_text(&manifest->matrix, i, manifest->spec->name) : xstrdup(manifest->names.items[i]);
        manifest_needs(manifest, i, &owner.needs);
        add_owner(graph, name, owner);
        if (!owner.needs.count && same_text(json_text_at(manifest->settings, "when"), "failed"))
            return node_error(node_at_key(manifest->node, "when"), err, "\"%s\" needs no job that could fail", name);
    }
    return true;
}

bool needs_check(const struct manifest_list *list, json_t *needed, struct error *err)
{
    bool any = false;
    for (size_t i = 0; i < list->count; i++)
        any = any || (list->items[i].manifest ? list->items[i].manifest->spec->needs.count : list->items[i].has_needs);
    OWNED(graph) struct graph graph = {.list = list, .index = json_object()};
    for (size_t i = 0; any && i < list->count; i++)
        if (!add_owners(&graph, i, err))
            return false;
    if (!check_pairs(&graph, needed, err))
        return false;
    for (size_t i = 0; i < graph.count; i++)
        if (graph.vertices[i].mark == UNSEEN && !search_from(&graph, &graph.vertices[i], err))
            return false;
    return true;
}
