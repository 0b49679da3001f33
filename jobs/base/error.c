#include "jobs/base/error.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void error_format(struct error *err, enum error_kind kind, int errno_value, const char *format, ...)
{
    int saved = errno;
    va_list arguments;
    va_start(arguments, format);
    OWNED_MEMORY char *text = xvasprintf(format, arguments); /* the arguments may point into err */
    va_end(arguments);

    char scratch[128];
    const char *cause = errno_value ? strerror_r(errno_value < 0 ? saved : errno_value, scratch, sizeof(scratch)) : "";
    snprintf(err->message, sizeof(err->message), "%s%s%s", text, errno_value ? ": " : "", cause);
    err->kind = kind;
    errno = saved;
}

void error_prefix(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    OWNED_MEMORY char *context = xvasprintf(format, arguments);
    va_end(arguments);
    error_format(err, err->kind, 0, "%s: %s", context, err->message);
}
