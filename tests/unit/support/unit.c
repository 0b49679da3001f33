#include "tests/unit/support/unit.h"

#include <libgen.h>
#include <stdlib.h>

#include "jobs/base/files.h"
#include "jobs/base/memory.h"

int scratch_setup(void **state)
{
    const char *parent = getenv("TMPDIR");
    char *path = xasprintf("%s/sandbatch-unit-XXXXXX", parent ? parent : "/tmp");
    *state = path;
    return mkdtemp(path) ? 0 : -1;
}

int scratch_teardown(void **state)
{
    OWNED_MEMORY char *path = *state;
    struct error err;
    return remove_tree(path, &err) ? 0 : -1;
}

void scratch_write(const char *folder, const char *name, const void *data, size_t size)
{
    OWNED_MEMORY char *path = path_join(folder, name);
    OWNED_MEMORY char *parent = xstrdup(path);
    struct error err;
    assert_ok(make_folders(dirname(parent), 0755, &err), &err);
    assert_ok(file_write(path, data, size, 0644, &err), &err);
}
