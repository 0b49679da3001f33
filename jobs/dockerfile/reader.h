/* Splits a Dockerfile into instructions. It handles comments, continued lines, the `escape` directive and
 * here-documents. What the instructions mean is in plan.h. A BOM and CRLF line ends change nothing. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

enum { DOCKERFILE_BYTES_MAX = 1024 * 1024, INSTRUCTIONS_MAX = 1000 };

struct here_document {
    char *name;
    char *text;       /* with its tabs removed after <<- */
    char *as_written; /* with its last line, for a shell to read */
    bool expands;     /* its name has no quotes */
};

struct instruction {
    unsigned line;
    char *keyword;        /* in capitals */
    struct strings flags; /* each --name=value, as written */
    char *arguments;
    struct here_document *documents;
    size_t document_count;
};

/* Starts with only `label` set. */
struct dockerfile {
    const char *label; /* its name in errors */
    char escape;
    struct instruction *instructions;
    size_t count;
};

/* Errors start with LABEL:LINE. */
MUST_CHECK bool dockerfile_read(struct dockerfile *file, const char *text, size_t size, struct error *err);
/* Puts the place in front of the error. Returns false. */
bool dockerfile_blame(const struct dockerfile *file, unsigned line, struct error *err);
/* Adds the items if `arguments` is a JSON array of strings, and says whether it is. */
bool arguments_as_list(const char *arguments, struct strings *out);
void dockerfile_cleanup(struct dockerfile *file);
