/* YAML or JSON as a tree that remembers where each value stood. Aliases and merge keys are resolved, and scalars
 * stay as typed: what they mean is for a schema to say. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

enum {
    DOCUMENT_BYTES_MAX = 16 << 20,
    DOCUMENT_LEVELS_MAX = 64,
    DOCUMENT_NODES_MAX = 1000000,
    DOCUMENT_DIRECTIVES_MAX = 100
};

enum node_kind { NODE_SCALAR, NODE_LIST, NODE_MAP };

struct node {
    const struct documents *file;
    uint32_t line; /* both count from 1 */
    uint32_t column;
    enum node_kind kind;
    bool plain;       /* a scalar with no quotes or tag */
    bool lacks_colon; /* a key that stands alone inside { }, as b does in {A: a,b} */
    bool before_hash; /* a plain scalar followed by #text, as in `color: #fff` */
    char *text;       /* a scalar's, which may hold NUL */
    size_t size;
    const struct node **items; /* a list's items; a map's keys and values in turn */
    size_t count;
};

/* All the documents of one file. It owns their nodes. */
struct documents {
    char *label;               /* what errors call the file; NULL for text that no user has seen */
    const struct node **roots; /* without the empty documents */
    size_t count;
    struct node **nodes;
    size_t node_count;
};

/* Reads UTF-8, or UTF-16 or UTF-32 with a byte order mark, within the limits above. */
struct documents *documents_parse(const char *label, const char *text, size_t size, struct error *err);
/* The callback owns the batch, even when it fails. */
typedef bool documents_fn(void *context, struct documents *batch, bool last, struct error *err);
/* Like documents_parse, for a file that may be long: a few hundred roots at a time. A document that is a list, which is
 * how JSON holds several, gives a root for each item. */
MUST_CHECK bool documents_parse_batches(const char *label, const char *text, size_t size, documents_fn *take,
                                        void *context, struct error *err);
/* Appends what `fd` holds, or enough of it to show that it is too large. */
MUST_CHECK bool documents_read_text(const char *label, int fd, struct buffer *out, struct error *err);
/* Reads a file of settings, which holds one document or none. */
struct documents *documents_read_settings(const char *path, struct error *err);
void documents_free(struct documents *file);
DEFINE_OWNED(documents, struct documents, documents_free)

/* True for nothing, ~ and null, without quotes. */
bool node_is_null(const struct node *node);
/* These find where a value stood, for an error. Both give `node` itself when it has no such part. */
const struct node *node_at_key(const struct node *node, const char *key);
const struct node *node_at_index(const struct node *node, size_t index);

/* Puts file:line:column in front of the error, and returns false. */
bool node_blame(const struct node *node, struct error *err);
#define node_error(node, err, ...) \
    (error_format((err), ERROR_INVALID, 0, __VA_ARGS__), node_blame((node), (err)), error_false())
#define node_error_as(node, err, code, ...) \
    ((void)error_as((err), (code), __VA_ARGS__), node_blame((node), (err)), error_false())
