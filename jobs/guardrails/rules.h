/* Parses guardrail rule files. A parsed file never changes, except that each pattern is compiled when first needed. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"
#include "jobs/guardrails/checks.h"

enum {
    MAX_LOOKBEHIND_BYTES = 256,
    MAX_MATCH_BYTES = 32 * 1024, /* a match that is still open after this many is judged as it stands */
    HINT_REACH_BYTES = 256,
    START_KEY_BYTES = 3,
    START_KEY_BITS = 12,
};

enum category { CATEGORY_SECRETS, CATEGORY_PII, CATEGORY_INJECTION, CATEGORY_COUNT };
extern const char *const category_names[CATEGORY_COUNT + 1];

enum engine { ENGINE_INTERPRETER, ENGINE_JIT, ENGINE_COUNT };

struct pattern {
    char *text;
    bool anchored; /* it is tried only where one of its rule's starts is, and not searched for */
    pcre2_code *_Atomic codes[ENGINE_COUNT];
};

struct rule {
    char *name;
    enum category category;
    struct pattern pattern;
    struct pattern hint; /* matches within the first HINT_REACH_BYTES of every match; its text may be NULL */
    check_fn *check;     /* or NULL */
};

/* Text with which a rule's matches begin, in any case. */
struct start {
    char *text;
    size_t size;
    size_t rule;
    uint32_t next; /* the next with the same key, counting from 1; 0 for none */
};

struct rule_file {
    struct rule *rules;
    size_t rule_count;
    struct start *starts;
    size_t start_count;
    uint32_t start_by_key[1 << START_KEY_BITS]; /* counting from 1; 0 for none */
};

/* Hashes START_KEY_BYTES bytes, whatever their case. It reads one more, which may be a closing NUL. */
static inline size_t start_key(const char *text)
{
    uint32_t word;
    static const union {
        uint8_t bytes[4];
        uint32_t word;
    } mask = {{0xdf, 0xdf, 0xdf, 0}};
    memcpy(&word, text, sizeof(word));
    return (word & mask.word) * UINT32_C(0x9e3779b1) >> (32 - START_KEY_BITS);
}

/* With `compile`, a bad pattern is found now and reported with its place. */
struct rule_file *rule_file_parse(const char *name, const char *text, bool compile, struct error *err);
void rule_file_free(struct rule_file *file);
DEFINE_OWNED(rule_file, struct rule_file, rule_file_free)

/* Borrowed, and safe from several threads. The interpreter's code compiles some ten times faster. */
const pcre2_code *pattern_code(struct pattern *pattern, enum engine engine, struct error *err);
