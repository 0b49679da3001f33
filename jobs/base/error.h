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

/* Codes let a program tell errors apart without reading the message. The names are public: see docs/running.md. */
#define ERROR_CODES(X)                                   \
    X(USAGE, "usage", ERROR_INVALID)                     \
    X(NOT_FOUND, "not_found", ERROR_INVALID)             \
    X(NOT_PERMITTED, "not_permitted", ERROR_INVALID)     \
    X(UNAUTHENTICATED, "unauthenticated", ERROR_INVALID) \
    X(QUOTA_EXCEEDED, "quota_exceeded", ERROR_TRANSIENT) \
    X(TOO_LARGE, "too_large", ERROR_INVALID)             \
    X(DISK_FULL, "disk_full", ERROR_TRANSIENT)           \
    X(DAMAGED, "damaged", ERROR_SYSTEM)                  \
    X(STORE_TOO_NEW, "store_too_new", ERROR_SYSTEM)      \
    X(BROKEN_PIPE, "broken_pipe", ERROR_SYSTEM)

enum error_code {
    CODE_NONE, /* the kind says all that is known */
#define X(id, name, kind) CODE_##id,
    ERROR_CODES(X)
#undef X
};

/* Where in a file the mistake is. The message holds "FILE:LINE:COLUMN: ", which starts at `offset`. */
struct error_place {
    unsigned line; /* 0 when there is no place */
    unsigned column;
    size_t offset;
    size_t file_size;
};

struct error {
    enum error_kind kind;
    enum error_code code;
    struct error_place place;
    char message[2048];
};

/* For a call whose failure needs no message. */
#define IGNORED_ERROR (&(struct error){0})

void error_format(struct error *err, enum error_kind kind, int errno_value, const char *format, ...) PRINTF_LIKE(4, 5);
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Sets the code, and the kind that goes with it. */
void error_classify(struct error *err, enum error_code code);
/* Puts "FILE:LINE:COLUMN: " in front of the message. If called again, `err->place` keeps the first place. */
void error_locate(struct error *err, const char *file, unsigned line, unsigned column);
/* The name of the error's code, or of its kind if it has no code. */
const char *error_name(const struct error *err);

/* Macros, so that the compiler and the analyser see the `false`. */
#define error_set(err, ...) (error_format((err), ERROR_SYSTEM, 0, __VA_ARGS__), error_false())
#define error_invalid(err, ...) (error_format((err), ERROR_INVALID, 0, __VA_ARGS__), error_false())
#define error_transient(err, ...) (error_format((err), ERROR_TRANSIENT, 0, __VA_ARGS__), error_false())
#define error_as(err, code, ...) \
    (error_format((err), ERROR_SYSTEM, 0, __VA_ARGS__), error_classify((err), (code)), error_false())
/* Appends ": " and the text of errno. */
#define error_errno(err, ...) (error_format((err), ERROR_SYSTEM, -1, __VA_ARGS__), error_false())
/* Puts "context: " in front of the message, and keeps all else. */
#define error_wrap(err, ...) (error_prefix((err), __VA_ARGS__), error_false())

static inline bool error_false(void)
{
    return false;
}
