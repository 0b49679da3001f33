#include "runtimes/trace/names.h"

#include <errno.h>
#include <string.h>

#include "jobs/base/buffer.h"

static void add_parts(struct buffer *whole, const char *path)
{
    while (path && *path) {
        const size_t size = strcspn(path, "/");
        if (size == 2 && starts_with(path, "..")) {
            const char *last = whole->size ? memrchr(whole->data, '/', whole->size) : NULL;
            if (last)
                buffer_resize(whole, (size_t)(last - whole->data));
        } else if (size > 1 || (size == 1 && *path != '.')) {
            buffer_add(whole, "/");
            buffer_append(whole, path, size);
        }
        path += size + (path[size] == '/');
    }
}

char *name_of_file(const char *folder, const char *path)
{
    struct buffer whole = {0};
    if (!path || *path != '/')
        add_parts(&whole, folder);
    add_parts(&whole, path);
    if (!whole.size)
        buffer_add(&whole, "/");
    return buffer_take(&whole);
}

char *name_of_error(int number)
{
    /* strerrorname_np is newer than Debian 11's C library. These are what opening, starting and connecting give. */
#define NAME(error) [error] = #error
    static const char *const names[] = {
        NAME(E2BIG),     NAME(EACCES),  NAME(EADDRINUSE),   NAME(EADDRNOTAVAIL), NAME(EAFNOSUPPORT), NAME(EAGAIN),
        NAME(EBADF),     NAME(EBUSY),   NAME(ECONNABORTED), NAME(ECONNREFUSED),  NAME(ECONNRESET),   NAME(EEXIST),
        NAME(EFAULT),    NAME(EFBIG),   NAME(EHOSTUNREACH), NAME(EINTR),         NAME(EINVAL),       NAME(EIO),
        NAME(EISDIR),    NAME(ELOOP),   NAME(EMFILE),       NAME(ENAMETOOLONG),  NAME(ENETUNREACH),  NAME(ENFILE),
        NAME(ENODEV),    NAME(ENOENT),  NAME(ENOEXEC),      NAME(ENOMEM),        NAME(ENOSPC),       NAME(ENOTDIR),
        NAME(ENOTSOCK),  NAME(ENXIO),   NAME(EOPNOTSUPP),   NAME(EPERM),         NAME(EPROTOTYPE),   NAME(EROFS),
        NAME(ETIMEDOUT), NAME(ETXTBSY),
    };
#undef NAME
    enum { KERNEL_RESTART = 512 }; /* a signal has interrupted the call */
    if (number == KERNEL_RESTART)
        number = EINTR;
    const bool known = number > 0 && (size_t)number < COUNT_OF(names) && names[number];
    return known ? xstrdup(names[number]) : xasprintf("errno %d", number);
}
