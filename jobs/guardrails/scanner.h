/* Finds the rules' matches in a growing text, wherever its chunks were cut. Each rule remembers how far it has come,
 * and waits at a match that the next bytes may complete. Offsets are those of the window's text. */
#pragma once

#include "jobs/guardrails/rules.h"
#include "jobs/guardrails/window.h"

enum action { ACTION_OFF, ACTION_FLAG, ACTION_REDACT, ACTION_BLOCK };

/* One rule's progress through one stream. */
struct rule_progress {
    struct rule *rule;
    enum action action;
    size_t rank;  /* among all the scanner's rules */
    size_t next;  /* everything before this is decided */
    bool waiting; /* a match may start at `next`, and needs more text */
    bool gave_up; /* its pattern backtracked too much, so it scans no more */
    size_t matches;
    size_t first_line;
};

struct match {
    size_t start, end;
    const struct rule_progress *progress;
};

struct rule_set {
    struct rule_file *file;
    bool timed;                  /* an operator's file, whose patterns may be slow, has a time limit */
    int64_t spent_ns;            /* CPU time */
    struct rule_progress *rules; /* one for each rule, then one without a rule */
};

struct scanner {
    struct rule_set *files;
    size_t file_count;
    size_t rule_count;
    /* Matches to redact or block, in order. Whoever acts on them takes them with scanner_drop_matches. */
    struct match *matches;
    size_t match_count;
    pcre2_match_data *match_data;
    pcre2_match_context *limits;
};

/* The file must outlive the scanner. `actions` has one for each category. */
void scanner_add_rules(struct scanner *scanner, struct rule_file *file, const enum action *actions, bool timed);
/* Looks at what is new in the window. With `last`, no rule waits. */
MUST_CHECK bool scanner_scan(struct scanner *scanner, const struct window *window, bool last, struct error *err);
/* The offset before which no rule with at least this action will find another match. */
size_t scanner_settled(const struct scanner *scanner, const struct window *window, enum action least);
void scanner_drop_matches(struct scanner *scanner, size_t count);
void scanner_cleanup(struct scanner *scanner);
