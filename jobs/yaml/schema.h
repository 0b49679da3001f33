/* Tables that say what a YAML file may hold. One table drives parsing, "did you mean" and the JSON Schema. */
#pragma once

#include "jobs/base/json.h"
#include "jobs/yaml/document.h"

enum shape_kind {
    SHAPE_TEXT,
    SHAPE_CHOICE,  /* one of `choices` */
    SHAPE_BOOLEAN, /* or the one word in `choices`, if there is one */
    SHAPE_INTEGER,
    SHAPE_SIZE,     /* read as bytes */
    SHAPE_DURATION, /* read as milliseconds */
    SHAPE_CPUS,     /* read as thousandths */
    SHAPE_LIST,     /* of `item`; a lone item stands for a list of one */
    SHAPE_MAP,      /* from any name to `item` */
    SHAPE_RECORD,   /* of `fields`; x- keys are ignored, and null means unset */
    SHAPE_EITHER,   /* `forms`, by the kind of node */
};

/* False, with an ERROR_INVALID, for text that is not allowed. */
typedef bool text_check_fn(const char *text, struct error *err);

struct shape {
    enum shape_kind kind;
    int64_t least;        /* for numbers; for text and lists, 1 refuses an empty one */
    int64_t most;         /* for numbers; 0 for no bound */
    text_check_fn *check; /* for text, a number as typed, and a map's names */
    bool any_bytes;       /* text that may hold NUL */
    bool assigns; /* a map of text that may also be a list of NAME=value; null, or NAME alone, gives JSON's null */
    const char *remedy;                   /* for a value of the wrong kind, where the usual one would mislead */
    const char *const *choices;           /* ends with NULL */
    void (*suggest)(struct strings *out); /* for text: values that an editor should offer */
    const struct shape *item;
    const struct field *fields;   /* ends with a NULL name */
    const char *shorthand;        /* the field of a record that a lone scalar stands for */
    const struct shape *forms[3]; /* by enum node_kind; NULL for a kind that is not allowed */
};

struct field {
    const char *name;
    const struct shape *shape;
    const char *help;
    bool required;
};

/* For use inside tables. */
#define SHAPE(...) (&(const struct shape){__VA_ARGS__})
#define LIST_OF(shape) SHAPE(.kind = SHAPE_LIST, .item = (shape))
#define RECORD_OF(table) SHAPE(.kind = SHAPE_RECORD, .fields = (table))
#define CHECKED_TEXT(function) SHAPE(.kind = SHAPE_TEXT, .least = 1, .check = (function))
#define ONE_OF(...) SHAPE(.kind = SHAPE_CHOICE, .choices = (const char *const[]){__VA_ARGS__, NULL})
#define FIELD(name, shape, help)       \
    {                                  \
        (name), (shape), (help), false \
    }
#define REQUIRED_FIELD(name, shape, help) \
    {                                     \
        (name), (shape), (help), true     \
    }

/* shape_text may be empty, and shape_word may not. shape_words is a list of words. */
extern const struct shape shape_text, shape_word, shape_words, shape_boolean, shape_size, shape_duration, shape_count;
/* A program and its arguments, or one string for sh -c. */
extern const struct shape shape_command;
/* Adds a value of shape_command to `argv`. */
void command_from_json(const json_t *command, struct strings *argv);

/* Checks a node and gives its value. `what` names it in errors, which start with file:line:column. */
json_t *schema_read(const struct shape *shape, const struct node *node, const char *what, struct error *err);
/* The value of a YAML table that is part of the program. A mistake in it aborts, which every test of it would meet. */
json_t *schema_read_built_in(const struct shape *shape, const char *text);
/* A value that schema_read gave, as a person would write it: 512M and 1m30s again. */
json_t *schema_present(const struct shape *shape, const json_t *value);
/* The JSON Schema (draft-07) for files of this shape. */
json_t *schema_describe(const struct shape *shape, const char *title);

/* One number of a shape, as schema_present spells it. The caller frees it. */
char *schema_number_text(const struct shape *shape, int64_t number);
/* The place of `name` among `names`, which end with NULL; 0, the default, when it is not there. */
int choice_index(const char *const *names, const char *name);
/* NULL when the record has no such field. */
const struct field *schema_field(const struct shape *record, const char *name);
/* `; did you mean "x"?` when one of `known` is close to `word`, else `; ` and a list. The caller frees it. */
char *schema_hint(const char *word, const struct strings *known);
