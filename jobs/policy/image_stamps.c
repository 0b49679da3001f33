#include "jobs/policy/image_stamps.h"

#include <glob.h>
#include <sys/stat.h>

#include "jobs/base/blob.h"
#include "jobs/base/files.h"

/* Level by level, so that what is left out lies deepest. */
static json_t *stamp_tree(const char *top, size_t files_max, bool *partial)
{
    OWNED(buffer) struct buffer stamps = {0};
    OWNED(strings) struct strings paths = {0};
    strings_addf(&paths, "%s/.", top);
    for (size_t i = 0; i < paths.count && i < files_max; i++) {
        file_append_stamp(&stamps, paths.items[i]);
        struct stat about;
        OWNED(strings) struct strings names = {0};
        if (paths.count < files_max && lstat(paths.items[i], &about) == 0 && S_ISDIR(about.st_mode))
            folder_list(paths.items[i], &names, IGNORED_ERROR);
        for (size_t j = 0; j < names.count; j++)
            strings_addf(&paths, "%s/%s", paths.items[i], names.items[j]);
    }
    *partial |= paths.count >= files_max;
    return json_string(digest_of(stamps.data, stamps.size).hex);
}

static json_t *stamp_packages(void)
{
    /* One of these changes when apt, pip or npm installs something. */
    static const char pattern[] =
        "{/var/lib/dpkg/status,/usr{,/local}/{bin,lib,lib/node_modules,lib/python3*/*-packages}}";
    glob_t found = {0};
    glob(pattern, GLOB_BRACE, NULL, &found);
    OWNED(buffer) struct buffer stamps = {0};
    for (size_t i = 0; i < found.gl_pathc; i++)
        file_append_stamp(&stamps, found.gl_pathv[i]);
    globfree(&found);
    return json_string(digest_of(stamps.data, stamps.size).hex);
}

json_t *image_stamps(const char *name, const char *digest, const struct policy *policy, size_t files_max, bool *partial)
{
    json_t *stamps = json_object();
    OWNED_MEMORY char *image = xasprintf("the image \"%s\"", name);
    if (!same_text(name, "host")) {
        if (digest)
            json_object_set_new(stamps, image, json_string(digest));
        return stamps;
    }
    json_object_set_new(stamps, image, stamp_packages());
    size_t i;
    json_t *folder;
    json_array_foreach (json_object_get(json_object_get(policy->json, "host_image"), "folders"), i, folder) {
        OWNED_MEMORY char *part = xasprintf("the host folder %s", json_string_value(folder));
        json_object_set_new(stamps, part, stamp_tree(json_string_value(folder), files_max, partial));
    }
    return stamps;
}
