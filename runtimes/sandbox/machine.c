#include "runtimes/sandbox/machine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/units.h"
#include "runtimes/sandbox/profile.h"

/* The job's user must be able to read it, whatever our umask is. */
static bool write_public(const char *path, const char *text, struct error *err)
{
    return file_write(path, text, strlen(text), 0644, err) &&
           (chmod(path, 0644) == 0 || error_errno(err, "cannot change %s", path));
}

bool machine_write(const struct sandbox *box, struct machine *out, struct error *err)
{
    static const char *const whole[] = {"MemTotal:", "MemFree:", "MemAvailable:"};
    static const char *const none[] = {
        "Buffers:", "Cached:", "Active:", "Inactive:", "SwapTotal:", "SwapFree:", "Shmem:"};
    const int64_t bytes = min64(box->profile->memory_bytes, (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    OWNED(buffer) struct buffer memory = {0};
    for (size_t i = 0; i < COUNT_OF(whole); i++)
        buffer_printf(&memory, "%-15s %8" PRId64 " kB\n", whole[i], bytes / KIB);
    for (size_t i = 0; i < COUNT_OF(none); i++)
        buffer_printf(&memory, "%-15s %8d kB\n", none[i], 0);
    out->memory = path_join(box->folder, "meminfo");

    const int64_t count = profile_whole_cpus(box->profile);
    OWNED_MEMORY char *cpus = count == 1 ? xstrdup("0\n") : xasprintf("0-%" PRId64 "\n", count - 1);
    out->cpus = count < sysconf(_SC_NPROCESSORS_ONLN) ? path_join(box->folder, "cpus") : NULL;
    return write_public(out->memory, memory.data, err) && (!out->cpus || write_public(out->cpus, cpus, err));
}

void machine_cleanup(struct machine *machine)
{
    free(machine->memory);
    free(machine->cpus);
}
