#include "jobs/manifest/manifest_list.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/manifest/setup.h"

enum { NEEDS_ASIDE_MAX = 64 }; /* finding each one's place takes a walk over them all */

/* A job in the file. Its pointers hold for as long as the submission does. */
struct record {
    struct pack pack;
    const struct policy *policy;
    char texts[]; /* the spec, and then the rest as JSON; a NUL follows each */
};

struct manifest *manifest_list_add(struct manifest_list *list, size_t first_job)
{
    struct manifest *manifest = xcalloc(1, sizeof(*manifest));
    const struct listed_manifest item = {manifest, .first_job = (uint32_t)first_job, .document = (uint32_t)list->count};
    *APPEND(list->items, list->count) = item;
    return manifest;
}

static void manifest_free(struct manifest *manifest)
{
    if (!manifest)
        return;
    setup_free(manifest->setup);
    manifest_cleanup(manifest);
    free(manifest);
}

static const struct node *place_of_need(const struct manifest *manifest, const char *name)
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
    json_array_foreach (json_object_get(manifest->settings, "code"), index, item) {
        if (same_text(json_text_at(item, "from"), name))
            return node_at_key(node_at_index(node_at_key(manifest->node, "code"), index), "from");
    }
    return node_at_key(manifest->node, json_object_get(manifest->settings, "needs") ? "needs" : "inputs");
}

static char *describe_rest(const struct manifest *manifest, const struct job *job)
{
    if (!job->findings.count && !job->spec->needs.count && !job->rejection)
        return xstrdup("");
    json_t *findings = findings_to_json(&job->findings), *places = json_object();
    for (size_t i = 0; i < job->spec->needs.count; i++) {
        const struct node *place = place_of_need(manifest, job->spec->needs.items[i]);
        json_object_set_new(places, job->spec->needs.items[i],
                            json_pack("{si si}", "line", (int)place->line, "column", (int)place->column));
    }
    OWNED(json)
    json_t *rest = json_pack("{so so so so}", "findings", findings, "places", places, "rejection",
                             json_lossy_text(job->rejection), "label", json_lossy_text(manifest->node->file->label));
    return json_compact(rest);
}

/* Takes the manifest's set-up, unless that is the one before over again. */
static const struct setup *keep_setup(struct manifest_list *list, struct manifest *manifest)
{
    const struct setup *own = manifest->setup, *last = list->setup_count ? list->setups[list->setup_count - 1] : NULL;
    if (!own)
        return NULL;
    if (last && json_equal(own->build.spec->setup, last->build.spec->setup) &&
        (!own->build.spec->layers || json_equal(own->build.spec->layers, last->build.spec->layers)) &&
        !own->build.spec->layers == !last->build.spec->layers &&
        same_text(own->build.spec->runtime, last->build.spec->runtime) &&
        same_text(own->policy->text, last->policy->text))
        return last;
    list->setups = array_grow(list->setups, list->setup_count, sizeof(void *));
    return list->setups[list->setup_count++] = TAKE(manifest->setup);
}

bool manifest_list_set_aside(struct manifest_list *list, size_t document, const char *tmp_folder, struct error *err)
{
    struct listed_manifest *item = &list->items[document];
    struct manifest *manifest = item->manifest;
    if (manifest->matrix.axis_count || manifest->spec->when || manifest->spec->needs.count > NEEDS_ASIDE_MAX)
        return true;
    OWNED(job) struct job job = manifest_job(manifest, 0);
    OWNED(json) json_t *spec = spec_to_json(job.spec);
    OWNED_MEMORY char *spec_text = json_compact(spec);
    OWNED_MEMORY char *rest = describe_rest(manifest, &job);
    if (strstr(spec_text, "\\u0000")) /* which might not be read back */
        return true;

    OWNED(buffer) struct buffer record = {0};
    buffer_append(&record, &(struct record){job.pack, job.policy}, offsetof(struct record, texts));
    buffer_append(&record, spec_text, strlen(spec_text) + 1);
    buffer_append(&record, rest, strlen(rest) + 1);
    if (list->fd < 0 && (list->fd = file_anonymous(tmp_folder, err)) < 0)
        return false;
    if (!write_all(list->fd, record.data, record.size))
        return write_failed(tmp_folder, err);
    *item = (struct listed_manifest){.setup = keep_setup(list, manifest),
                                     .offset = list->file_bytes,
                                     .size = (uint32_t)record.size,
                                     .first_job = item->first_job,
                                     .document = item->document,
                                     .has_needs = job.spec->needs.count > 0,
                                     .has_findings = job.findings.count > 0};
    list->file_bytes += item->size;
    manifest_free(manifest);
    return true;
}

static struct record *read_record(const struct manifest_list *list, size_t document, json_t **rest)
{
    const struct listed_manifest *item = &list->items[document];
    struct record *record = xcalloc(1, item->size);
    if (pread(list->fd, record, item->size, item->offset) != (ssize_t)item->size)
        abort();
    const char *text = strchr(record->texts, '\0') + 1;
    *rest = *text ? json_loads(text, 0, NULL) : NULL;
    return record;
}

struct job manifest_list_job(const struct manifest_list *list, size_t document, size_t combination)
{
    if (list->items[document].manifest)
        return manifest_job(list->items[document].manifest, combination);
    OWNED(json) json_t *rest = NULL;
    OWNED_MEMORY struct record *record = read_record(list, document, &rest);
    struct job job = {.spec = spec_restore(record->texts, IGNORED_ERROR),
                      .policy = record->policy,
                      .pack = record->pack,
                      .rejection = xstrdup(json_text_at(rest, "rejection"))};
    if (!job.spec)
        abort();
    findings_add_json(&job.findings, json_object_get(rest, "findings"));
    return job;
}

const struct setup *manifest_list_setup(const struct manifest_list *list, size_t document)
{
    const struct listed_manifest *item = &list->items[document];
    return item->manifest ? item->manifest->setup : item->setup;
}

bool manifest_list_blame_need(const struct manifest_list *list, size_t document, const char *name, struct error *err)
{
    if (list->items[document].manifest)
        return node_blame(place_of_need(list->items[document].manifest, name), err);
    OWNED(json) json_t *rest = NULL;
    free(read_record(list, document, &rest));
    const json_t *place = json_object_get(json_object_get(rest, "places"), name);
    if (place && json_text_at(rest, "label"))
        error_locate(err, json_text_at(rest, "label"), (unsigned)json_integer_at(place, "line", 0),
                     (unsigned)json_integer_at(place, "column", 0));
    return false;
}

void manifest_list_cleanup(struct manifest_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        manifest_free(list->items[i].manifest);
    for (size_t i = 0; i < list->setup_count; i++)
        setup_free(list->setups[i]);
    free(list->items);
    free(list->setups);
    fd_cleanup(&list->fd);
}
