#include "runtimes/backends/runsc/program.h"

#include <stdlib.h>

#include "jobs/base/process.h"

char *runsc_find(struct error *err)
{
    const char *named = getenv("SANDBATCH_RUNSC");
    bool is_named = named && *named;
    char *path = program_find(is_named ? named : "runsc");
    if (!path && is_named)
        error_set(err, "SANDBATCH_RUNSC names %s, which is not a program; correct it or unset it", named);
    else if (!path)
        error_set(err, "runsc (gVisor) is not installed; install it with `apt-get install runsc` or from "
                       "https://gvisor.dev/docs/user_guide/install/, or name it in SANDBATCH_RUNSC");
    return path;
}
