#include "runtimes/guest/cpus.h"

#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/files.h"

#define SPARE_FOLDER "/home" /* every root has it */
#define SPARE_FILE SPARE_FOLDER "/online"

static bool show(const char *list, struct error *err)
{
    umask(022);
    return (mount("tmpfs", SPARE_FOLDER, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=755") == 0 &&
            file_write(SPARE_FILE, list, strlen(list), 0644, err) &&
            mount(SPARE_FILE, "/sys/devices/system/cpu/online", NULL, MS_BIND, NULL) == 0 &&
            umount(SPARE_FOLDER) == 0) ||
           error_errno(err, "cannot show the sandbox's CPUs");
}

bool cpus_mount_list(int argc, char **argv, struct error *err)
{
    return argc != 3 || !same_text(argv[1], GUEST_CPUS_ARGUMENT) || show(argv[2], err);
}
