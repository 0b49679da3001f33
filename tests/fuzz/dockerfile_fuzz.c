/* The input is read as a Dockerfile, and as a .dockerignore. */
#include <stdint.h>
#include <stdlib.h>

#include "jobs/dockerfile/ignore.h"
#include "jobs/dockerfile/plan.h"
#include "jobs/dockerfile/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    OWNED(strings) struct strings rules = {0};
    if (ignore_read(".dockerignore", (const char *)data, size, &rules, &err) && ignore_excludes(&rules, "a/b/c.txt"))
        ignore_may_include_below(&rules, "a/b");

    OWNED(dockerfile) struct dockerfile file = {.label = "Dockerfile"};
    if (!dockerfile_read(&file, (const char *)data, size, &err))
        return 0;
    OWNED(json) json_t *plan = dockerfile_plan(&file, NULL, &(struct strings){0}, &err);
    /* The worker must be able to apply what the plan has accepted. */
    OWNED(image_settings) struct image_settings settings = {0};
    if (!image_settings_apply_all(&settings, json_object_get(json_object_get(plan, "layers"), "settings"), &err))
        abort();
    return 0;
}
