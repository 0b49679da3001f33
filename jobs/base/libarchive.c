#include "jobs/base/libarchive.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

void *libarchive_function(const char *name)
{
    static void *_Atomic library;
    if (!library)
        library = dlopen("libarchive.so.13", RTLD_NOW);
    void *function = library ? dlsym(library, name) : NULL;
    if (!function) {
        dprintf(STDERR_FILENO, "sandbatch: %s; install libarchive13\n", dlerror());
        _exit(127);
    }
    return function;
}
