/* The tar of a state folder, from a guest that may be lying. What is accepted must be safe to unpack. */
#include <stdlib.h>
#include <string.h>

#include "jobs/packing/state_tar.h"
#include "jobs/packing/tar_reader.h"

static void check_members(const struct state_content *content)
{
    OWNED(tar_reader) struct tar_reader reader = {0};
    int64_t count = 0;
    struct archive_entry *entry;
    if (!tar_reader_open(&reader, &content->tar))
        abort();
    for (int status; (status = archive_read_next_header(reader.tar, &entry)) != ARCHIVE_EOF; count++) {
        if (status < ARCHIVE_WARN || !starts_with(archive_entry_pathname(entry), STATE_FOLDER "/") ||
            strstr(archive_entry_pathname(entry), "/../"))
            abort();
    }
    if (count != content->file_count)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED(spool) struct spool *spool = spool_new_or_in_memory("/nonexistent", 1 << 26);
    struct state_intake intake = {.spool = spool, .limit_bytes = 1 << 21};
    struct error err;
    struct archive *tar = archive_read_new();
    archive_read_support_format_tar(tar);
    if (archive_read_open_memory(tar, data, size) == ARCHIVE_OK && state_take(&intake, tar, &err))
        check_members(&intake.content);
    archive_read_free(tar);
    return 0;
}
