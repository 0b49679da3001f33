/* Writes a folder as a tar, and extracts such a tar, keeping links, modes and times. File names may be any bytes. Needs
 * only libarchive, so the guest uses it too. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "jobs/base/files.h"

DEFINE_OWNED(read_archive, struct archive, archive_read_free)
DEFINE_OWNED(tar_writer, struct archive, archive_write_free)
DEFINE_OWNED(tar_entry, struct archive_entry, archive_entry_free)

enum tar_choice { TAR_LEAVE_OUT, TAR_ADD, TAR_ADD_EMPTY /* a folder, without what it holds */ };

/* Decides whether a file goes into the tar. It is called before the file is read, and may change `entry`. */
typedef enum tar_choice tar_choose_fn(const void *context, const char *path, struct archive_entry *entry);

struct tar_source {
    const char *folder;
    tar_choose_fn *choose;
    const void *context;
};

/* The same files give the same bytes. Links are not followed. Devices, sockets and FIFOs are left out. */
MUST_CHECK bool exact_tar_write(const struct tar_source *source, sink_fn *sink, void *context, struct error *err);

/* Extracts a tar that is known to be well formed: each member appears once, and after its folder. Set `folder_fd` and
 * `prefix`, and leave the rest zero. */
struct extraction {
    int folder_fd;
    const char *prefix; /* every member's name starts with this, and is extracted without it */
    struct archive_entry **folders;
    size_t folder_count;
};

MUST_CHECK bool extraction_add(struct extraction *extraction, struct archive *tar, struct archive_entry *entry,
                               struct error *err);
/* Gives the folders their modes and times, now that they are filled. */
MUST_CHECK bool extraction_finish(struct extraction *extraction, struct error *err);
void extraction_cleanup(struct extraction *extraction);

/* Streams the content of the member whose header was read last. */
MUST_CHECK bool tar_member_stream(struct archive *tar, sink_fn *sink, void *context, struct error *err);
