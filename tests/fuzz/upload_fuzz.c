/* A tar that was sent to the server. Whatever it holds, nothing appears beside its folder, and nothing is left. */
#include <stdlib.h>
#include <unistd.h>

#include "batch/input/upload.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED_MEMORY char *folder = path_join(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", "upload-fuzz-XXXXXX");
    if (!mkdtemp(folder))
        abort();
    struct upload upload = {0};
    struct error err;
    if (upload_is_tar(data, size) && upload_unpack(&upload, folder, data, size, &err) &&
        !starts_with(upload.folder, upload.root))
        abort();
    upload_cleanup(&upload);
    if (rmdir(folder) != 0)
        abort();
    return 0;
}
