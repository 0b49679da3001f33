#include "jobs/base/environment.h"

#include <stdlib.h>
#include <string.h>

static char **find(const struct strings *env, const char *name)
{
    size_t size = strcspn(name, "=");
    for (size_t i = 0; i < env->count; i++)
        if (strncmp(env->items[i], name, size) == 0 && env->items[i][size] == '=')
            return &env->items[i];
    return NULL;
}

void environment_set(struct strings *env, const char *assignment)
{
    char **slot = find(env, assignment);
    bool unsets = !strchr(assignment, '=');
    if (!slot) {
        if (!unsets)
            strings_add(env, assignment);
        return;
    }
    free(*slot);
    if (unsets)
        memmove(slot, slot + 1, (size_t)(env->items + env->count-- - slot) * sizeof(*slot));
    else
        *slot = xstrdup(assignment);
}

void environment_merge(struct strings *env, const struct strings *above)
{
    for (size_t i = 0; i < above->count; i++)
        environment_set(env, above->items[i]);
}

const char *environment_get(const struct strings *env, const char *name)
{
    char **slot = find(env, name);
    return slot ? *slot + strlen(name) + 1 : NULL;
}

const char *getenv_nonempty(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
