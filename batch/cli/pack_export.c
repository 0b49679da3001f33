#include "batch/cli/pack_export.h"

#include <fcntl.h>
#include <unistd.h>

bool pack_export(const struct pack *pack, const char *path, struct error *err)
{
    if (!path || same_text(path, "-")) {
        if (isatty(STDOUT_FILENO))
            return error_invalid(err, "a pack is a tar file, which a terminal cannot show; pass -o FILE.tar");
        return pack_stream(pack, sink_to_stdout, NULL, err);
    }
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
    if (fd < 0)
        return error_errno(err, "cannot write %s", path);
    return pack_stream(pack, sink_to_fd, &fd, err) || error_wrap(err, "%s", path);
}
