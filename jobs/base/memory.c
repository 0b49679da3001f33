#include "jobs/base/memory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("sandbatch: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void memory_cleanup(void *pointer_variable)
{
    free(*(void **)pointer_variable);
}

void fd_cleanup(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xrealloc(void *memory, size_t size)
{
    return checked(realloc(memory, size ? size : 1));
}

char *xstrdup(const char *text)
{
    return text ? checked(strdup(text)) : NULL;
}

char *xstrndup(const char *text, size_t size)
{
    return checked(strndup(text, size));
}

char *xvasprintf(const char *format, va_list arguments)
{
    char *text = NULL;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    return FORMAT_ARGUMENTS(format);
}

void *array_grow(void *array, size_t count, size_t element_size)
{
    /* The capacity is the next power of two, so it need not be stored. */
    if (!array || (count & (count - 1)) == 0)
        array = xrealloc(array, (count ? count * 2 : 1) * element_size);
    memset((char *)array + count * element_size, 0, element_size);
    return array;
}
