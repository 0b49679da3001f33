/* One error object that gains context on its way up. Every setter returns false, so that a function can
 * end with `return error_set(...)`. A message names the cause and, where there is one, the remedy. */
#pragma once

#include <stdbool.h>

#include "jobs/base/memory.h"

enum error_kind {
    ERROR_SYSTEM,    /* sandbatch, the host or the runtime failed: exit code 3 */
    ERROR_INVALID,   /* bad usage, manifest, policy or input: exit code 2 */
    ERROR_TRANSIENT, /* like ERROR_SYSTEM, but trying again later may work */
};

struct error {
    enum error_kind kind;
    char message[2048];
};

void error_format(struct error *err, enum error_kind kind, int errno_value, const char *format, ...) PRINTF_LIKE(4, 5);
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Macros, so that the compiler and the analyser see the `false`. */
#define error_set(err, ...) (error_format((err), ERROR_SYSTEM, 0, __VA_ARGS__), error_false())
#define error_invalid(err, ...) (error_format((err), ERROR_INVALID, 0, __VA_ARGS__), error_false())
#define error_transient(err, ...) (error_format((err), ERROR_TRANSIENT, 0, __VA_ARGS__), error_false())
/* Appends ": " and the text of errno. */
#define error_errno(err, ...) (error_format((err), ERROR_SYSTEM, -1, __VA_ARGS__), error_false())
/* Puts "context: " in front of the message, and keeps the kind. */
#define error_wrap(err, ...) (error_prefix((err), __VA_ARGS__), error_false())

static inline bool error_false(void)
{
    return false;
}
