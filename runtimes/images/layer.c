#include "runtimes/images/layer.h"

#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/capabilities.h"
#include "jobs/base/units.h"
#include "runtimes/guest/owners.h"
#include "runtimes/images/rooted.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

enum {
    TAR_BLOCK_BYTES = 512,
    ENTRY_COST_BYTES = 1024, /* so that the size limit also bounds the number of files */
};

static mode_t mode_of(struct archive_entry *entry)
{
    mode_t mode = archive_entry_perm(entry);
    mode_t jobs = archive_entry_uid(entry) == SANDBOX_UID   ? mode >> 6
                  : archive_entry_gid(entry) == SANDBOX_GID ? mode >> 3
                                                            : mode;
    jobs &= 05;
    mode_t ours = archive_entry_filetype(entry) == AE_IFDIR ? 0700 : 0400;
    return (mode & 0755) | ours | jobs << 6 | jobs << 3 | jobs;
}

static bool set_owner_and_mode(struct stack *stack, struct archive_entry *entry, const char *path, struct error *err)
{
    const int64_t uid = archive_entry_uid(entry), gid = archive_entry_gid(entry);
    const mode_t wanted = archive_entry_perm(entry);
    const bool is_symlink = archive_entry_filetype(entry) == AE_IFLNK;
    const bool owned = stack->can_chown && lchown(path, (uid_t)uid, (gid_t)gid) == 0;
    mode_t mode = owned ? wanted : mode_of(entry);
    if (stack->keeps_owners && !uid && !gid)
        mode |= wanted;
    const char *inside = path + strlen(stack->upper);
    if (stack->keeps_owners && !owned && (uid || gid || (mode != wanted && !is_symlink)))
        json_object_set_new_nocheck(stack->owners, inside,
                                    json_sprintf("%" PRId64 " %" PRId64 " %o", uid, gid, wanted));
    else
        json_object_del(stack->owners, inside);
    return is_symlink || chmod(path, mode) == 0 || error_errno(err, "cannot set its mode");
}

/* The root may be a copy of an image that has a list already. */
static bool read_owners(struct stack *stack, struct error *err)
{
    OWNED_MEMORY char *path = xasprintf("%s" OWNERS_FILE, stack->root);
    OWNED(buffer) struct buffer list = {0};
    stack->owners = json_object();
    stack->can_chown = privileges_are_complete();
    if (!file_read(path, (size_t)GIB, &list, err))
        return errno == ENOENT;
    for (const char *at = list.data; at < list.data + list.size && strchr(at, '/'); at += strlen(at) + 1)
        json_object_set_new_nocheck(stack->owners, strchr(at, '/'), json_stringn(at, strcspn(at, "/") - 1));
    return true;
}

/* Whatever a layer had under that name goes. */
static bool write_owners(const struct stack *stack, struct error *err)
{
    OWNED_MEMORY char *path = xasprintf("%s" OWNERS_FILE, stack->root);
    OWNED(buffer) struct buffer list = {0};
    const char *inside;
    json_t *owner;
    json_object_foreach (stack->owners, inside, owner) {
        buffer_printf(&list, "%s %s", json_string_value(owner), inside);
        buffer_append(&list, "", 1);
    }
    return remove_tree(path, err) && (!list.size || file_write(path, list.data, list.size, 0600, err));
}

static struct timespec time_of(struct archive_entry *entry)
{
    return (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
}

static void set_time(const char *path, struct timespec modified)
{
    utimensat(AT_FDCWD, path, (struct timespec[]){modified, modified}, AT_SYMLINK_NOFOLLOW);
}

static bool write_file(struct tar_input *input, struct archive_entry *entry, const char *path, struct error *err)
{
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "cannot make it");
    const void *data;
    size_t size;
    la_int64_t offset;
    for (int status; (status = archive_read_data_block(input->archive, &data, &size, &offset)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK || offset < 0 || offset > archive_entry_size(entry) - (int64_t)size)
            return tar_input_failure(input, err);
        if (lseek(fd, offset, SEEK_SET) < 0 || !write_all(fd, data, size))
            return error_errno(err, "cannot write it");
    }
    return ftruncate(fd, archive_entry_size(entry)) == 0 || error_errno(err, "cannot write it");
}

static bool write_hard_link(const struct stack *stack, const char *target, const char *path, struct error *err)
{
    const char *const roots[] = {stack->upper, stack->root};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        OWNED_MEMORY char *source = rooted_path(roots[i], target, false, err);
        if (!source)
            return false;
        if (linkat(AT_FDCWD, source, AT_FDCWD, path, 0) == 0) {
            json_t *owner = json_object_get(stack->owners, source + strlen(roots[i]));
            const char *inside = path + strlen(stack->upper);
            if (json_object_set_nocheck(stack->owners, inside, owner) != 0)
                json_object_del(stack->owners, inside);
            return true;
        }
        if (errno != ENOENT && errno != ENOTDIR && errno != EPERM)
            return error_errno(err, "cannot link it to %.200s", target);
    }
    return error_invalid(err, "it is a hard link to %.200s, which is not a file in the image", target);
}

static bool write_folder(struct stack *stack, struct archive_entry *entry, const char *path, struct error *err)
{
    if (!is_real_folder(path) && (!remove_tree(path, err) || mkdir(path, 0700) != 0))
        return error_errno(err, "cannot make it");
    *APPEND(stack->times, stack->time_count) =
        (struct folder_time){xstrdup(path + strlen(stack->upper)), time_of(entry)};
    return set_owner_and_mode(stack, entry, path, err);
}

static bool write_entry(struct stack *stack, struct tar_input *input, struct archive_entry *entry, const char *path,
                        struct error *err)
{
    if (archive_entry_hardlink(entry))
        return remove_tree(path, err) && write_hard_link(stack, archive_entry_hardlink(entry), path, err);
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return write_folder(stack, entry, path, err);
    if (!remove_tree(path, err))
        return false;
    const char *target = archive_entry_symlink(entry);
    if (archive_entry_filetype(entry) == AE_IFLNK) {
        if (!target || !*target)
            return error_invalid(err, "it is a link to nothing");
        if (symlink(target, path) != 0)
            return error_errno(err, "cannot make it");
    } else if (archive_entry_filetype(entry) != AE_IFREG) {
        strings_add(&stack->removed, path + strlen(stack->upper)); /* left out, but it still hides what is below */
        return true;
    } else if (!write_file(input, entry, path, err)) {
        return false;
    }
    set_time(path, time_of(entry));
    return set_owner_and_mode(stack, entry, path, err);
}

static bool note_whiteout(struct stack *stack, const char *inside, struct error *err)
{
    const char *name = strrchr(inside, '/') + 1, *victim = name + strlen(WHITEOUT);
    int folder_size = (int)(name - inside) - 1;
    if (same_text(name, OPAQUE))
        strings_addf(&stack->opaque, "%.*s", folder_size, inside);
    else if (path_is_plain(victim))
        strings_addf(&stack->removed, "%.*s/%s", folder_size, inside, victim);
    else
        return error_invalid(err, "it is a whiteout that names no file");
    return true;
}

static bool unpack_entry(struct stack *stack, struct tar_input *input, struct archive_entry *entry, const char *name,
                         struct error *err)
{
    if (path_leaves_folder(name + strspn(name, "/")))
        return error_invalid(err, "a path with \"..\" could lead outside the image");
    int64_t size = archive_entry_size(entry);
    if (size < 0 || size > stack->max_bytes - stack->size_bytes - ENTRY_COST_BYTES)
        return error_invalid(err, "the image unpacks to more than %s; raise `max_image_size` in config.yaml",
                             size_text(stack->max_bytes).text);
    stack->size_bytes += size + ENTRY_COST_BYTES;

    OWNED_MEMORY char *path = rooted_path(stack->upper, name, false, err);
    if (!path)
        return false;
    const char *inside = path + strlen(stack->upper), *whiteout = strstr(inside, "/" WHITEOUT);
    if (!*inside || (whiteout && strchr(whiteout + 1, '/')))
        return true; /* the root's own entry, or the bookkeeping of an old storage driver */
    if (!rooted_make_parents(path, err))
        return false;
    return whiteout ? note_whiteout(stack, inside, err) : write_entry(stack, input, entry, path, err);
}

bool stack_unpack(struct stack *stack, int fd, struct tar_digests *digests, struct error *err)
{
    /* Twice the limit leaves room for headers, and lets the entries' own sizes give the better message. */
    OWNED(tar_input)
    struct tar_input *input = tar_input_open(fd, min64(stack->max_bytes, INT64_MAX / 4) * 2 + MIB, err);
    if (!input || !make_folders(stack->upper, 0700, err))
        return false;
    if (stack->keeps_owners && !stack->owners && !read_owners(stack, err))
        return false;
    struct archive_entry *entry;
    for (int status; (status = archive_read_next_header(input->archive, &entry)) != ARCHIVE_EOF;) {
        /* It warns of a name that is not in our locale's encoding, and gives the bytes as they are. */
        const char *name = status == ARCHIVE_OK || status == ARCHIVE_WARN ? archive_entry_pathname(entry) : NULL;
        if (!name)
            return tar_input_failure(input, err);
        if (!progress_continues(stack->progress, err))
            return false;
        if (!unpack_entry(stack, input, entry, name, err))
            return error_wrap(err, "at %.200s", name);
    }
    stack->ended_properly =
        archive_filter_bytes(input->archive, 0) - archive_read_header_position(input->archive) >= TAR_BLOCK_BYTES;
    return tar_input_finish(input, digests, err);
}

/* The host's path for one in the root, or NULL if it leads through a link: a layer's folder hides such a link. */
static char *direct_path(const struct stack *stack, const char *inside)
{
    OWNED_MEMORY char *path = rooted_path(stack->root, inside, false, IGNORED_ERROR);
    struct stat info;
    return path && same_text(path + strlen(stack->root), inside) && lstat(path, &info) == 0 ? TAKE(path) : NULL;
}

static bool apply_whiteouts(const struct stack *stack, struct error *err)
{
    for (size_t i = 0; i < stack->opaque.count; i++) {
        OWNED_MEMORY char *path = direct_path(stack, stack->opaque.items[i]);
        if (path && is_real_folder(path) && !folder_empty(path, err))
            return false;
    }
    for (size_t i = 0; i < stack->removed.count; i++) {
        OWNED_MEMORY char *path = direct_path(stack, stack->removed.items[i]);
        if (path && !remove_tree(path, err))
            return false;
    }
    return true;
}

/* Both are real folders. `upper` is gone afterwards. */
static bool move_over(const char *upper, const char *lower, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    if (!folder_list(upper, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *from = path_join(upper, names.items[i]);
        OWNED_MEMORY char *to = path_join(lower, names.items[i]);
        struct stat info;
        if (lstat(from, &info) == 0 && S_ISDIR(info.st_mode) && is_real_folder(to)) {
            if (lchown(to, info.st_uid, info.st_gid) != 0 || chmod(to, info.st_mode & 07777) != 0)
                return error_errno(err, "cannot change %s", to);
            if (!move_over(from, to, err))
                return false;
        } else if (!remove_tree(to, err) || rename(from, to) != 0) {
            return error_errno(err, "cannot replace %s", to);
        }
    }
    return rmdir(upper) == 0 || error_errno(err, "cannot remove %s", upper);
}

bool stack_merge(struct stack *stack, struct error *err)
{
    if (!apply_whiteouts(stack, err) || !move_over(stack->upper, stack->root, err))
        return false;
    strings_cleanup(&stack->opaque);
    strings_cleanup(&stack->removed);
    return !stack->keeps_owners || write_owners(stack, err);
}

void stack_finish(const struct stack *stack)
{
    for (size_t i = 0; i < stack->time_count; i++) {
        OWNED_MEMORY char *path = direct_path(stack, stack->times[i].path);
        if (path && is_real_folder(path))
            set_time(path, stack->times[i].modified);
    }
}

void stack_cleanup(struct stack *stack)
{
    for (size_t i = 0; i < stack->time_count; i++)
        free(stack->times[i].path);
    free(stack->times);
    json_decref(stack->owners);
    strings_cleanup(&stack->opaque);
    strings_cleanup(&stack->removed);
    *stack = (struct stack){0};
}
