#include "jobs/policy/runtime.h"

#define NAME(name) #name,
#define ADDRESS(name) &runtime_##name,

const struct shape runtime_shape = {.kind = SHAPE_CHOICE, .choices = (const char *const[]){RUNTIMES(NAME) NULL}};

const struct runtime *runtime_named(const char *name)
{
    static const struct runtime *const runtimes[] = {RUNTIMES(ADDRESS)};
    return runtimes[choice_index(runtime_shape.choices, name)];
}
