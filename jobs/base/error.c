#include "jobs/base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    enum error_kind kind;
} codes[] = {
#define X(id, name, kind) [CODE_##id] = {name, kind},
    ERROR_CODES(X)
#undef X
};

void error_format(struct error *err, enum error_kind kind, int errno_value, const char *format, ...)
{
    int saved = errno;
    OWNED_MEMORY char *text = FORMAT_ARGUMENTS(format); /* the arguments may point into err */

    char scratch[128];
    int number = errno_value < 0 ? saved : errno_value;
    const char *cause = number ? strerror_r(number, scratch, sizeof(scratch)) : "";
    snprintf(err->message, sizeof(err->message), "%s%s%s", text, number ? ": " : "", cause);
    err->kind = kind;
    err->code = number == ENOSPC || number == EDQUOT ? CODE_DISK_FULL : number == EPIPE ? CODE_BROKEN_PIPE : CODE_NONE;
    err->place = (struct error_place){0};
    errno = saved;
}

void error_prefix(struct error *err, const char *format, ...)
{
    OWNED_MEMORY char *context = FORMAT_ARGUMENTS(format);
    struct error before = *err;
    error_format(err, before.kind, 0, "%s: %s", context, before.message);
    err->code = before.code;
    before.place.offset += strlen(context) + 2;
    if (before.place.offset + before.place.file_size < sizeof(err->message))
        err->place = before.place;
}

void error_classify(struct error *err, enum error_code code)
{
    err->code = code;
    err->kind = codes[code].kind;
}

void error_locate(struct error *err, const char *file, unsigned line, unsigned column)
{
    error_prefix(err, "%s:%u:%u", file, line, column);
    if (!err->place.line)
        err->place = (struct error_place){line, column, 0, strnlen(file, sizeof(err->message) - 1)};
}

const char *error_name(const struct error *err)
{
    static const char *const kinds[] = {
        [ERROR_SYSTEM] = "system", [ERROR_INVALID] = "invalid", [ERROR_TRANSIENT] = "transient"};
    return err->code ? codes[err->code].name : kinds[err->kind];
}
