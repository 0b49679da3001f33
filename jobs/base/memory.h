/* Allocation and scoped ownership. The allocators abort when memory runs out. That is safe because callers bound every
 * size first, and the store recovers from a dead process. Needs only libc, so the guest uses it too. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* `OWNED(thing) struct thing *p` calls thing_cleanup(&p) at the end of the scope. DEFINE_OWNED makes that
 * function for a pointer. A struct held by value defines `void thing_cleanup(struct thing *)` itself. */
#define OWNED(name) __attribute__((cleanup(name##_cleanup)))
#define DEFINE_OWNED(name, type, destroy)              \
    static inline void name##_cleanup(type **variable) \
    {                                                  \
        if (*variable)                                 \
            destroy(*variable);                        \
    }
#define OWNED_MEMORY OWNED(memory)
#define OWNED_FD OWNED(fd)

/* Moves a pointer or a descriptor out of its owning variable. */
#define TAKE(variable)                            \
    ({                                            \
        __typeof__(variable) taken_ = (variable); \
        (variable) = NULL;                        \
        taken_;                                   \
    })
#define TAKE_FD(variable)        \
    ({                           \
        int taken_ = (variable); \
        (variable) = -1;         \
        taken_;                  \
    })

/* Adds a zeroed element to a heap array with `count` elements, and gives a pointer to it. */
#define APPEND(array, count) ((array) = array_grow((array), (count), sizeof(*(array))), &(array)[(count)++])

void memory_cleanup(void *pointer_variable);
/* Closes *fd unless it is negative, sets it to -1, and keeps errno. */
void fd_cleanup(int *fd);

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *memory, size_t size) __attribute__((returns_nonnull));
/* NULL gives NULL. */
char *xstrdup(const char *text);
char *xstrndup(const char *text, size_t size) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));
char *xvasprintf(const char *format, va_list arguments) PRINTF_LIKE(1, 0) __attribute__((returns_nonnull));
/* In a printf-like function, the text that its format and arguments make. The caller frees it. */
#define FORMAT_ARGUMENTS(format)                      \
    ({                                                \
        va_list arguments_;                           \
        va_start(arguments_, format);                 \
        char *text_ = xvasprintf(format, arguments_); \
        va_end(arguments_);                           \
        text_;                                        \
    })
void *array_grow(void *array, size_t count, size_t element_size) __attribute__((returns_nonnull));

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}
