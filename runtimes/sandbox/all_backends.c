#include "runtimes/sandbox/backend.h"

#define DECLARATION(name) extern const struct backend backend_##name;
#define ADDRESS(name) &backend_##name,

RUNTIMES(DECLARATION)
const struct backend *const backends[] = {RUNTIMES(ADDRESS) NULL};

const struct backend *backend_find(const char *name, struct error *err)
{
    for (const struct backend *const *backend = backends; *backend; backend++)
        if (same_text((*backend)->name, name))
            return *backend;
    error_invalid(err, "this version of sandbatch has no runtime \"%s\"", name);
    return NULL;
}
