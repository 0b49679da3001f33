/* A layer's tar from a build step that may be lying, laid over a root, and then over its own result. Nothing beside
 * that root may change. It needs root, to unpack inside a chroot, so that even a fault reaches only the fuzzer's
 * folder. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/units.h"
#include "runtimes/images/layer.h"

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "not true: %s\n", what);
    abort();
}

static void make_files(void)
{
    struct error err;
    require(make_folders("/root/etc", 0755, &err) && make_folders("/beside", 0755, &err) &&
                file_write("/root/etc/old", "old", 3, 0644, &err) &&
                file_write("/beside/kept", "kept", 4, 0644, &err) && symlink("/beside", "/root/absolute") == 0 &&
                symlink("../beside", "/root/relative") == 0,
            "the files can be made");
}

static bool add_layer(int tar, bool keeps_owners)
{
    OWNED(stack) struct stack stack = {"/root", "/upper", MIB, NULL, .keeps_owners = keeps_owners};
    struct tar_digests digests;
    struct error err;
    lseek(tar, 0, SEEK_SET);
    if (!stack_unpack(&stack, tar, &digests, &err) || !stack_merge(&stack, &err))
        return false;
    stack_finish(&stack);
    return true;
}

static bool is_unchanged(const char *path, const struct stat *old)
{
    struct stat now;
    return lstat(path, &now) == 0 && now.st_ino == old->st_ino && now.st_mode == old->st_mode &&
           now.st_uid == old->st_uid && now.st_nlink == old->st_nlink && now.st_size == old->st_size &&
           now.st_mtime == old->st_mtime;
}

/* True if nothing beside the root has changed. */
static bool stays_inside(int tar)
{
    struct stat folder, file;
    struct error err;
    make_files();
    require(lstat("/beside", &folder) == 0 && lstat("/beside/kept", &file) == 0, "the files are there");
    bool added = add_layer(tar, true);
    if (added) /* again, so that it meets its own links */
        added = add_layer(tar, true);
    if (added)
        add_layer(tar, false);
    const bool unchanged = is_unchanged("/beside", &folder) && is_unchanged("/beside/kept", &file);
    return unchanged && remove_tree("/root", &err) && remove_tree("/upper", &err) && unlink("/beside/kept") == 0 &&
           rmdir("/beside") == 0;
}

/* Mends the checksum of each header, which would otherwise stop nearly every mutation. */
static int tar_of(const uint8_t *data, size_t size)
{
    enum { BLOCK = 512, CHECKSUM_AT = 148, MAGIC_AT = 257 };
    OWNED(buffer) struct buffer tar = {0};
    buffer_append(&tar, data, size);
    for (size_t at = 0; at + BLOCK <= size; at += BLOCK) {
        char *block = tar.data + at;
        if (memcmp(block + MAGIC_AT, "ustar", 5) != 0)
            continue;
        memset(block + CHECKSUM_AT, ' ', 8);
        unsigned sum = 0;
        for (size_t i = 0; i < BLOCK; i++)
            sum += (unsigned char)block[i];
        snprintf(block + CHECKSUM_AT, 7, "%06o", sum);
    }
    const int fd = memfd_create("layer", MFD_CLOEXEC);
    require(write_all(fd, tar.data, size), "the tar can be written");
    return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    archive_read_free(archive_read_new()); /* loads the library while it is in reach */
    OWNED_MEMORY char *jail = path_join(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", "layer-fuzz-XXXXXX");
    OWNED_FD int tar = tar_of(data, size);
    OWNED_FD int top = open("/", O_PATH | O_CLOEXEC);
    OWNED_FD int here = open(".", O_PATH | O_CLOEXEC);
    require(mkdtemp(jail), "the folder can be made");
    require(chroot(jail) == 0, "this fuzzer runs as root");
    const bool inside = stays_inside(tar);
    require(fchdir(top) == 0 && chroot(".") == 0 && fchdir(here) == 0, "the chroot can be left");
    require(inside && rmdir(jail) == 0, "a layer changes nothing beside its root");
    return 0;
}
