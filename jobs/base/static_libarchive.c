#include <archive.h>
#include <archive_entry.h>

/* Stands in for a function that only words an error. libarchive keeps it beside its table of all formats, so with
 * Debian 11's build a static link would need every compressor, and libxml2. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void __wrap___archive_write_entry_filetype_unsupported(struct archive *tar, struct archive_entry *entry,
                                                       const char *format);
void __wrap___archive_write_entry_filetype_unsupported(struct archive *tar, struct archive_entry *entry,
                                                       const char *format)
{
    archive_set_error(tar, -1, "%s cannot hold %s", format, archive_entry_pathname(entry));
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
