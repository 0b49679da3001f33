/* What a guest that may be lying says about a repository's files: either a patch of plain paths, or a reason. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/exact_tar.h"
#include "jobs/base/units.h"
#include "jobs/git/git.h"
#include "runtimes/attempt/changes.h"

/* A pack with the one file "old". */
static struct pack pack_in(int fd)
{
    OWNED(tar_writer) struct archive *tar = archive_write_new();
    OWNED(tar_entry) struct archive_entry *entry = archive_entry_new();
    archive_write_set_format_pax_restricted(tar);
    archive_write_open_fd(tar, fd);
    archive_entry_set_pathname(entry, "old");
    archive_entry_set_mode(entry, GIT_MODE_FILE);
    archive_entry_set_size(entry, 4);
    archive_write_header(tar, entry);
    archive_write_data(tar, "old\n", 4);
    archive_write_close(tar);
    return (struct pack){.parts = {{.fd = fd, .size_bytes = KIB}}, .part_count = 1};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int pair[2];
    if (size > 16 * KIB)
        return 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0 || !write_all(pair[1], data, size))
        abort();
    shutdown(pair[1], SHUT_WR);
    OWNED_FD int ours = pair[0];
    OWNED_FD int pack_fd = memfd_create("pack", MFD_CLOEXEC);
    const struct pack pack = pack_in(pack_fd);
    OWNED(json) json_t *repos = json_pack("[{sb ss}]", "patch", true, "path", "");
    OWNED(channel) struct channel channel = {.in_fd = ours, .out_fd = ours};
    const int64_t now_ms = clock_steady_ms();
    struct relay relay = {.channel = &channel, .stop_fd = -1, .turned_ms = now_ms, .asked_ms = now_ms};
    struct collection collection = {.limit_bytes = 8 * KIB, .tmp_folder = "/tmp"};
    OWNED(outcome) struct outcome outcome = outcome_blank();

    OWNED_MEMORY char *problem = changes_receive(&relay, &collection, &(struct spec){.repos = repos}, &pack, &outcome);
    close(pair[1]);
    if (outcome.artifact_count != !problem)
        abort();
    for (size_t i = 0; i < json_array_size(outcome.changed_files); i++) {
        const char *path = json_text_at(json_array_get(outcome.changed_files, i), "path");
        if (!path_is_plain(path) || git_path_is_internal(path))
            abort();
    }
    return 0;
}
