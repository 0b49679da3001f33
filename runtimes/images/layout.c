#include "runtimes/images/layout.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "jobs/base/blob.h"
#include "jobs/base/files.h"
#include "jobs/base/units.h"
#include "runtimes/images/reference.h"
#include "runtimes/images/rooted.h"

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#else
#error "gVisor runs on x86-64 and ARM64 only"
#endif

#define DOCUMENT_MAX_BYTES (16 * MIB)
enum { INDEX_DEPTH_MAX = 4, LAYERS_MAX = 500 };

struct source {
    const char *folder;
    const char *blobs; /* what comes before a digest's hex in a blob's path */
};

int layout_open(const char *path, struct error *err)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat info;
    if (fd >= 0 && fstat(fd, &info) == 0 && S_ISREG(info.st_mode))
        return TAKE_FD(fd);
    error_invalid(err, "the file %s is missing or unreadable", strrchr(path, '/') + 1);
    return -1;
}

/* Sets *digest, unless that is NULL, to the digest of the file. */
static json_t *read_document(const char *folder, const char *name, char **digest, struct error *err)
{
    OWNED_MEMORY char *path = rooted_path(folder, name, true, err);
    OWNED_FD int regular = path ? layout_open(path, err) : -1;
    OWNED(buffer) struct buffer text = {0};
    if (regular < 0 || !file_read(path, DOCUMENT_MAX_BYTES, &text, err))
        return NULL;
    if (digest)
        *digest = xasprintf("sha256:%s", digest_of(buffer_text(&text), text.size).hex);
    json_error_t problem;
    json_t *json = json_loadb(buffer_text(&text), text.size, JSON_ALLOW_NUL, &problem);
    if (!json)
        error_invalid(err, "%s is not valid JSON: %s", name, problem.text);
    return json;
}

static json_t *read_checked(const char *folder, const char *name, const char *expected, struct error *err)
{
    OWNED_MEMORY char *found = NULL;
    OWNED(json) json_t *json = read_document(folder, name, &found, err);
    if (!found || same_text(found, expected))
        return TAKE(json);
    error_invalid(err, "wrong digest: %s should be %s, but is %s", name, expected, found);
    return NULL;
}

static char *blob_name(const struct source *source, const json_t *descriptor, struct error *err)
{
    const char *digest = json_text_at(descriptor, "digest");
    if (reference_is_digest(digest))
        return xasprintf("%s%s", source->blobs, digest + strlen("sha256:"));
    error_invalid(err, "a manifest has \"%.100s\" where a sha256 digest should be", digest ? digest : "");
    return NULL;
}

static json_t *read_blob(const struct source *source, const json_t *descriptor, struct error *err)
{
    OWNED_MEMORY char *name = blob_name(source, descriptor, err);
    return name ? read_checked(source->folder, name, json_text_at(descriptor, "digest"), err) : NULL;
}

/* An image that does not say is taken to fit. */
static bool runs_here(const json_t *platform)
{
    const char *os = json_text_at(platform, "os"), *architecture = json_text_at(platform, "architecture");
    return (!os || !*os || same_text(os, "linux")) &&
           (!architecture || !*architecture || same_text(architecture, ARCHITECTURE));
}

/* Makes room for the layers, each with its plain digest. */
static bool read_configuration(const json_t *json, size_t layer_count, struct layout *out, struct error *err)
{
    if (!runs_here(json)) {
        const char *os = json_text_at(json, "os"), *architecture = json_text_at(json, "architecture");
        return error_invalid(err, "the image is for %.40s/%.40s, and this machine is linux/" ARCHITECTURE,
                             os ? os : "linux", architecture ? architecture : ARCHITECTURE);
    }
    const json_t *ids = json_object_get(json_object_get(json, "rootfs"), "diff_ids");
    if (layer_count != json_array_size(ids) || layer_count == 0 || layer_count > LAYERS_MAX)
        return error_invalid(err, "the manifest lists %zu layers and the configuration %zu; an image has 1 to %d",
                             layer_count, json_array_size(ids), LAYERS_MAX);
    for (size_t i = 0; i < layer_count; i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (!reference_is_digest(id))
            return error_invalid(err, "the configuration has no sha256 digest for layer %zu", i + 1);
        APPEND(out->layers, out->layer_count)->plain_digest = xstrdup(id);
    }
    const json_t *settings = json_object_get(json, "config"), *env = json_object_get(settings, "Env");
    const char *workdir = json_text_at(settings, "WorkingDir");
    out->workdir = workdir && *workdir ? path_from("/", workdir) : NULL;
    out->user = xstrdup(json_text_at(settings, "User"));
    out->has_triggers = json_array_size(json_object_get(settings, "OnBuild"));
    for (size_t i = 0; i < json_array_size(env); i++) {
        const char *variable = json_string_value(json_array_get(env, i));
        if (variable && *variable != '=' && strchr(variable, '='))
            strings_add(&out->env, variable);
    }
    return true;
}

static bool read_manifest(const struct source *source, const json_t *manifest, struct layout *out, struct error *err)
{
    const json_t *layers = json_object_get(manifest, "layers");
    if (!json_is_array(layers))
        return error_invalid(err, "the manifest lists no layers; only OCI and Docker schema 2 images can be read");
    OWNED(json) json_t *configuration = read_blob(source, json_object_get(manifest, "config"), err);
    if (!configuration || !read_configuration(configuration, json_array_size(layers), out, err))
        return false;
    for (size_t i = 0; i < out->layer_count; i++) {
        OWNED_MEMORY char *name = blob_name(source, json_array_get(layers, i), err);
        if (!name || !(out->layers[i].path = rooted_path(source->folder, name, true, err)))
            return false;
        out->layers[i].stored_digest = xstrdup(json_text_at(json_array_get(layers, i), "digest"));
    }
    return true;
}

/* An entry of index.json has its names in annotations, and one of `docker save`'s manifest.json in RepoTags. */
static void add_names(const json_t *entry, struct strings *names)
{
    static const char *const keys[] = {"io.containerd.image.name", "org.opencontainers.image.ref.name"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *name = json_text_at(json_object_get(entry, "annotations"), keys[i]);
        if (name)
            strings_add(names, name);
    }
    json_to_strings(json_object_get(entry, "RepoTags"), names);
}

static bool is_named(const json_t *entry, const char *wanted)
{
    OWNED_MEMORY char *wanted_in_full = reference_full(wanted, IGNORED_ERROR);
    OWNED(strings) struct strings names = {0};
    add_names(entry, &names);
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *full = reference_full(names.items[i], IGNORED_ERROR);
        if (same_text(names.items[i], wanted) || (full && same_text(full, wanted_in_full)))
            return true;
    }
    return false;
}

/* A signature or an attestation, which Docker lists beside the image that it is about. */
static bool is_about_another(const json_t *entry)
{
    const json_t *annotations = json_object_get(entry, "annotations");
    return json_text_at(annotations, "io.containerd.manifest.subject") ||
           json_text_at(annotations, "vnd.docker.reference.digest");
}

/* With `wanted` NULL, the entries are variants of one image, and the first that fits will do. */
static const json_t *choose(const json_t *entries, const char *wanted, struct error *err)
{
    const json_t *first = NULL;
    bool several = false;
    OWNED(strings) struct strings names = {0};
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (is_about_another(entry) || !runs_here(json_object_get(entry, "platform")))
            continue;
        if (!wanted || is_named(entry, wanted))
            return entry;
        add_names(entry, &names);
        first = first ? first : entry;
        several |= !same_text(json_text_at(entry, "digest"), json_text_at(first, "digest")) ||
                   !same_text(json_text_at(entry, "Config"), json_text_at(first, "Config"));
    }
    if (first && !several)
        return first;
    OWNED_MEMORY char *listed = strings_join(&names, ", ");
    if (several)
        error_invalid(err, "it holds several images; choose one with --pick (%.1000s)",
                      names.count ? listed : "none has a name, so save one alone");
    else
        error_invalid(err, "it holds no image for linux/" ARCHITECTURE);
    return NULL;
}

static bool read_index(const struct source *source, const json_t *index, const char *wanted, int depth,
                       struct layout *out, struct error *err)
{
    if (depth > INDEX_DEPTH_MAX)
        return error_invalid(err, "its indexes are nested more than %d deep", INDEX_DEPTH_MAX);
    const json_t *entry = choose(json_object_get(index, "manifests"), wanted, err);
    OWNED(json) json_t *next = entry ? read_blob(source, entry, err) : NULL;
    if (!next)
        return false;
    if (json_object_get(next, "manifests"))
        return read_index(source, next, NULL, depth + 1, out, err);
    out->digest = xstrdup(json_text_at(entry, "digest"));
    return read_manifest(source, next, out, err);
}

/* The configuration's file is named after its digest: HEX.json, blobs/sha256/HEX or sha256:HEX. */
static char *digest_in_name(const char *name)
{
    size_t end = strlen(name) - (ends_with(name, ".json") ? strlen(".json") : 0);
    OWNED_MEMORY char *digest = xasprintf("sha256:%.64s", name + (end < 64 ? 0 : end - 64));
    return reference_is_digest(digest) ? TAKE(digest) : NULL;
}

static bool read_docker_save(const char *folder, const json_t *entries, const char *wanted, struct layout *out,
                             struct error *err)
{
    const json_t *entry = choose(entries, wanted, err);
    if (!entry)
        return false;
    const char *name = json_text_at(entry, "Config");
    if (!name)
        return error_invalid(err, "manifest.json names no configuration");
    out->digest = digest_in_name(name);
    OWNED(json)
    json_t *configuration =
        out->digest ? read_checked(folder, name, out->digest, err) : read_document(folder, name, &out->digest, err);
    const json_t *layers = json_object_get(entry, "Layers");
    if (!configuration || !read_configuration(configuration, json_array_size(layers), out, err))
        return false;
    for (size_t i = 0; i < out->layer_count; i++) {
        const char *layer = json_string_value(json_array_get(layers, i));
        if (!layer)
            return error_invalid(err, "manifest.json names no file for layer %zu", i + 1);
        if (!(out->layers[i].path = rooted_path(folder, layer, true, err)))
            return false;
    }
    return true;
}

bool layout_is_in(const char *folder)
{
    /* A root may have a manifest.json of its own. */
    return (folder_has(folder, "oci-layout") || folder_has(folder, "manifest.json")) && !folder_has(folder, "bin") &&
           !folder_has(folder, "usr");
}

bool layout_read(const char *folder, const char *wanted, struct layout *out, struct error *err)
{
    if (folder_has(folder, "oci-layout")) {
        OWNED(json) json_t *index = read_document(folder, "index.json", NULL, err);
        if (!index)
            return false;
        /* Docker can leave the index empty for an image that has no tag. */
        if (json_array_size(json_object_get(index, "manifests")) || !folder_has(folder, "manifest.json"))
            return read_index(&(struct source){folder, "blobs/sha256/"}, index, wanted, 0, out, err);
    }
    OWNED_MEMORY char *digest = NULL;
    OWNED(json) json_t *manifest = read_document(folder, "manifest.json", &digest, err);
    if (!manifest)
        return false;
    if (json_is_array(manifest))
        return read_docker_save(folder, manifest, wanted, out, err);
    out->digest = TAKE(digest);
    return read_manifest(&(struct source){folder, ""}, manifest, out, err);
}

void layout_cleanup(struct layout *layout)
{
    for (size_t i = 0; i < layout->layer_count; i++) {
        free(layout->layers[i].path);
        free(layout->layers[i].stored_digest);
        free(layout->layers[i].plain_digest);
    }
    free(layout->layers);
    free(layout->digest);
    free(layout->workdir);
    free(layout->user);
    strings_cleanup(&layout->env);
    *layout = (struct layout){0};
}
