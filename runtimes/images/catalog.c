#include "runtimes/images/catalog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "runtimes/images/host.h"
#include "runtimes/images/image_store.h"
#include "runtimes/images/reference.h"
#include "runtimes/images/setup_root.h"

static char *name_path(const struct config *config, const char *full)
{
    OWNED_MEMORY char *flat = xstrdup(full);
    for (char *slash = flat; (slash = strchr(slash, '/'));)
        *slash = '+';
    return image_store_path(config, "names", flat);
}

/* Held while names change or roots are judged by them. */
static int lock_names(const struct config *config, struct error *err)
{
    return image_store_lock(config, "names", NULL, err);
}

const char *catalog_root_id(const char *digest)
{
    return digest + strlen("sha256:");
}

json_t *catalog_root_facts(const struct config *config, const char *id, struct error *err)
{
    OWNED_MEMORY char *folder = image_store_path(config, "roots", id);
    OWNED_MEMORY char *path = path_join(folder, IMAGE_FACTS_FILE);
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    OWNED(buffer) struct buffer text = {0};
    json_t *facts =
        fd >= 0 && fd_stream(fd, sink_to_buffer, &text, err) ? json_loads(buffer_text(&text), 0, NULL) : NULL;
    if (!facts)
        error_set(err, "%s is missing or damaged; remove the image and add it again", path);
    return facts;
}

static bool read_record(const char *path, json_t **record, struct error *err)
{
    *record = NULL;
    FILE *file = fopen(path, "re"); /* json_loadfd would make a system call for each byte */
    if (!file)
        return errno == ENOENT || error_errno(err, "cannot read %s", path);
    OWNED(json) json_t *json = json_loadf(file, 0, NULL);
    fclose(file);
    if (!reference_is_digest(json_text_at(json, "digest")) || !json_text_at(json, "name"))
        return error_set(err, "%s is damaged; delete it and add the image again", path);
    *record = TAKE(json);
    return true;
}

bool catalog_find(const struct config *config, const char *full, json_t **record, struct error *err)
{
    OWNED_MEMORY char *path = name_path(config, full);
    return read_record(path, record, err);
}

bool catalog_list(const struct config *config, json_t *records, struct error *err)
{
    OWNED_MEMORY char *folder = image_store_path(config, "names", NULL);
    OWNED(strings) struct strings files = {0};
    if (!folder_list(folder, &files, err))
        return false;
    for (size_t i = 0; i < files.count; i++) {
        OWNED_MEMORY char *path = path_join(folder, files.items[i]);
        json_t *record = NULL;
        if (*files.items[i] != '.' && !read_record(path, &record, err))
            return false;
        if (record)
            json_array_append_new(records, record);
    }
    return true;
}

int64_t catalog_root_size(const struct config *config, const char *id)
{
    OWNED(json) json_t *facts = catalog_root_facts(config, id, IGNORED_ERROR);
    return json_integer_at(facts, "size_bytes", 0);
}

static bool has_name(const json_t *records, const char *id)
{
    for (size_t i = 0; i < json_array_size(records); i++)
        if (same_text(catalog_root_id(json_text_at(json_array_get(records, i), "digest")), id))
            return true;
    return false;
}

/* The caller holds the names' lock. The roots of the host image and of set-ups are pruned by their own rules. */
static bool remove_nameless(const struct config *config, int64_t *freed_bytes, struct error *err)
{
    OWNED(json) json_t *records = json_array();
    OWNED_MEMORY char *roots = image_store_path(config, "roots", NULL);
    OWNED(strings) struct strings ids = {0};
    if (!catalog_list(config, records, err) || !folder_list(roots, &ids, err))
        return false;
    for (size_t i = 0; i < ids.count; i++) {
        if (starts_with(ids.items[i], HOST_ID_PREFIX) || starts_with(ids.items[i], SETUP_ID_PREFIX) ||
            has_name(records, ids.items[i]))
            continue;
        int64_t size = catalog_root_size(config, ids.items[i]);
        bool removed;
        if (!image_store_remove(config, ids.items[i], &removed, err))
            return false;
        *freed_bytes += removed ? size : 0;
    }
    return true;
}

bool catalog_add(const struct config *config, const char *full, const char *digest, const char *source,
                 struct error *err)
{
    OWNED_MEMORY char *name = reference_short(full);
    OWNED(json)
    json_t *record = json_pack("{ss ss sI so sI}", "name", name, "digest", digest, "size_bytes",
                               (json_int_t)catalog_root_size(config, catalog_root_id(digest)), "source",
                               json_lossy_text(source), "added_ms", (json_int_t)clock_now_ms());
    OWNED_MEMORY char *folder = image_store_path(config, "names", NULL);
    OWNED_MEMORY char *unfinished = path_join(folder, ".new");
    OWNED_MEMORY char *path = name_path(config, full);
    OWNED_FD int lock = lock_names(config, err);
    if (lock < 0 || !make_folders(folder, 0700, err) || !json_write_file(unfinished, record, err))
        return false;
    OWNED_FD int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_FD int record_fd = open(unfinished, O_RDONLY | O_CLOEXEC);
    if (folder_fd < 0 || record_fd < 0 || fsync(record_fd) != 0 || rename(unfinished, path) != 0 ||
        fsync(folder_fd) != 0)
        return error_errno(err, "cannot write %s", path);
    return remove_nameless(config, &(int64_t){0}, err);
}

bool catalog_remove(const struct config *config, const char *name, struct error *err)
{
    if (same_text(name, IMAGE_HOST))
        return error_invalid(err, "the image \"" IMAGE_HOST "\" is built in, and cannot be removed");
    OWNED_MEMORY char *full = reference_full(name, err);
    OWNED_FD int lock = full ? lock_names(config, err) : -1;
    if (lock < 0)
        return false;
    OWNED_MEMORY char *path = name_path(config, full);
    if (!file_exists(path))
        return error_as(err, CODE_NOT_FOUND, "there is no image \"%s\"; `sandbatch image ls` lists them", name);
    if (unlink(path) != 0)
        return error_errno(err, "cannot remove %s", path);
    return remove_nameless(config, &(int64_t){0}, err);
}

bool image_gc(const struct config *config, int64_t *freed_bytes, struct error *err)
{
    OWNED_FD int lock = lock_names(config, err);
    return lock >= 0 && image_store_sweep(config, err) && remove_nameless(config, freed_bytes, err);
}
