#include "jobs/guardrails/scanner.h"

#include <stdlib.h>
#include <strings.h>
#include <time.h>

enum {
    JIT_AFTER_BYTES = 8 * 1024, /* below this, compiling to machine code costs more than it saves */
    MAX_GROUPS = 32,
    MATCH_LIMIT = 200 * 1000,
    HEAP_LIMIT_KIB = 16 * 1024,
    /* An operator's file may take this long, which is 1 MB/s, before it counts as stuck. */
    ALLOWANCE_NS = 2000 * 1000 * 1000,
    ALLOWANCE_NS_PER_BYTE = 1000,
    ALLOWANCE_NS_PER_PASS = 100 * 1000,
};

/* One look at the window. Positions count from the start of `text`; `base` turns them into offsets. */
struct pass {
    struct scanner *scanner;
    const struct window *window;
    const char *text;
    size_t size;
    size_t base;
    bool last;
    struct error *err;
    bool failed;
};

void scanner_add_rules(struct scanner *scanner, struct rule_file *file, const enum action *actions, bool timed)
{
    struct rule_progress *rules = xcalloc(file->rule_count + 1, sizeof(*rules));
    for (size_t i = 0; i < file->rule_count; i++)
        rules[i] = (struct rule_progress){
            .rule = &file->rules[i], .action = actions[file->rules[i].category], .rank = scanner->rule_count++};
    *APPEND(scanner->files, scanner->file_count) = (struct rule_set){file, timed, 0, rules};
}

static bool is_active(const struct rule_progress *progress)
{
    return progress->action != ACTION_OFF && !progress->gave_up;
}

static void prepare_matching(struct scanner *scanner)
{
    scanner->match_data = pcre2_match_data_create(MAX_GROUPS, NULL);
    scanner->limits = pcre2_match_context_create(NULL);
    if (!scanner->match_data || !scanner->limits)
        abort();
    pcre2_set_match_limit(scanner->limits, MATCH_LIMIT);
    pcre2_set_heap_limit(scanner->limits, HEAP_LIMIT_KIB);
}

static const pcre2_code *code_for(struct pass *pass, struct rule_progress *progress, struct pattern *pattern)
{
    enum engine engine = pass->base + pass->size < JIT_AFTER_BYTES ? ENGINE_INTERPRETER : ENGINE_JIT;
    const pcre2_code *code = pattern_code(pattern, engine, pass->err);
    if (!code)
        pass->failed = progress->gave_up = true;
    return code;
}

static int run_pattern(struct pass *pass, const pcre2_code *code, size_t from, uint32_t options)
{
    struct scanner *scanner = pass->scanner;
    if (!scanner->match_data)
        prepare_matching(scanner);
    options |= PCRE2_NOTEMPTY;
    PCRE2_SPTR text = (PCRE2_SPTR)pass->text;
    int result = pcre2_match(code, text, pass->size, from, options, scanner->match_data, scanner->limits);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT)
        result =
            pcre2_match(code, text, pass->size, from, options | PCRE2_NO_JIT, scanner->match_data, scanner->limits);
    return result;
}

/* Takes the match that PCRE2 just found, if its check passes, and moves the rule's progress on. */
static void take_match(struct pass *pass, struct rule_progress *progress, const pcre2_code *code)
{
    const size_t *whole = pcre2_get_ovector_pointer(pass->scanner->match_data), *part = whole;
    int group = pcre2_substring_number_from_name(code, (PCRE2_SPTR) "secret");
    if (group > 0 && group < MAX_GROUPS && whole[2 * group] != PCRE2_UNSET && whole[2 * group] >= whole[0])
        part = &whole[2 * group];

    size_t size = part[1] - part[0];
    if (progress->rule->check)
        size = progress->rule->check(pass->text + part[0], size);
    if (size == 0) {
        /* Another match may begin inside this one, but trying each would read a long one over and over. */
        progress->next = pass->base + (whole[1] - whole[0] > MAX_LOOKBEHIND_BYTES ? whole[1] : whole[0] + 1);
        return;
    }
    size_t start = pass->base + part[0];
    progress->next = part == whole ? start + size : pass->base + whole[1];
    progress->matches++;
    if (progress->matches == 1)
        progress->first_line = window_line(pass->window, start);
    if (progress->action >= ACTION_REDACT)
        *APPEND(pass->scanner->matches, pass->scanner->match_count) = (struct match){start, start + size, progress};
}

/* Runs the rule once: at a position if it has starts, else from there on. Always moves the rule's progress on, or stops
 * it. */
static void try_rule(struct pass *pass, struct rule_progress *progress, size_t from)
{
    const pcre2_code *code = code_for(pass, progress, &progress->rule->pattern);
    if (!code)
        return;
    int result = run_pattern(pass, code, from, pass->last ? 0 : PCRE2_PARTIAL_HARD);
    bool one_position = progress->rule->pattern.anchored;
    if (result == PCRE2_ERROR_PARTIAL) {
        from = pcre2_get_ovector_pointer(pass->scanner->match_data)[0];
        if (pass->size - from <= MAX_MATCH_BYTES) {
            progress->next = pass->base + from;
            progress->waiting = true;
            return;
        }
        result = run_pattern(pass, code, from, PCRE2_ANCHORED);
        one_position = true;
    }
    if (result >= 0)
        take_match(pass, progress, code);
    else if (result == PCRE2_ERROR_NOMATCH)
        progress->next = pass->base + (one_position ? from + 1 : pass->size);
    else
        progress->gave_up = true;
}

static void try_start(struct pass *pass, struct rule_set *rule_set, const struct start *start, size_t at)
{
    struct rule_progress *progress = &rule_set->rules[start->rule];
    size_t left = pass->size - at;
    if (progress->waiting || pass->base + at < progress->next || !is_active(progress) ||
        strncasecmp(pass->text + at, start->text, left < start->size ? left : start->size) != 0)
        return;
    if (left >= start->size) {
        try_rule(pass, progress, at);
    } else if (!pass->last) {
        progress->next = pass->base + at;
        progress->waiting = true;
    }
}

/* One walk through the text serves all of a file's rules that have starts. */
static void scan_for_starts(struct pass *pass, struct rule_set *rule_set)
{
    const struct rule_file *file = rule_set->file;
    const char *text = pass->text;
    size_t size = pass->size, at = size;
    for (struct rule_progress *progress = rule_set->rules; progress->rule; progress++)
        if (progress->rule->pattern.anchored && is_active(progress) && progress->next - pass->base < at)
            at = progress->next - pass->base;

    for (; at + START_KEY_BYTES <= size; at++)
        for (size_t i = file->start_by_key[start_key(text + at)]; i > 0; i = file->starts[i - 1].next)
            try_start(pass, rule_set, &file->starts[i - 1], at);
    for (; at < size; at++)
        for (size_t i = 0; i < file->start_count; i++)
            try_start(pass, rule_set, &file->starts[i], at);

    for (struct rule_progress *progress = rule_set->rules; progress->rule; progress++)
        if (progress->rule->pattern.anchored && !progress->waiting)
            progress->next = pass->base + size;
}

/* PCRE2 searches several times faster when it need not report partial matches, which a hint does not. */
static size_t skip_to_hint(struct pass *pass, struct rule_progress *progress, size_t from)
{
    if (!progress->rule->hint.text || pass->size - from <= HINT_REACH_BYTES)
        return from;
    const pcre2_code *code = code_for(pass, progress, &progress->rule->hint);
    if (!code)
        return from;
    int result = run_pattern(pass, code, from, 0);
    size_t at = result >= 0                     ? pcre2_get_ovector_pointer(pass->scanner->match_data)[0]
                : result == PCRE2_ERROR_NOMATCH ? pass->size
                                                : from;
    return at - from > HINT_REACH_BYTES ? at - HINT_REACH_BYTES : from;
}

static void search(struct pass *pass, struct rule_progress *progress)
{
    while (is_active(progress) && !progress->waiting && progress->next < pass->base + pass->size)
        try_rule(pass, progress, skip_to_hint(pass, progress, progress->next - pass->base));
}

static int64_t thread_time_ns(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void scan_file(struct pass *pass, struct rule_set *rule_set)
{
    int64_t began_ns = rule_set->timed ? thread_time_ns() : 0;
    for (struct rule_progress *progress = rule_set->rules; progress->rule; progress++) {
        progress->waiting = false;
        if (!progress->rule->pattern.anchored)
            search(pass, progress);
    }
    scan_for_starts(pass, rule_set);
    if (!rule_set->timed)
        return;

    /* A pass has a fixed cost too, which output that drips byte by byte must not be blamed for. */
    rule_set->spent_ns += max64(0, thread_time_ns() - began_ns - ALLOWANCE_NS_PER_PASS);
    if (rule_set->spent_ns > ALLOWANCE_NS + (int64_t)pass->window->end.raw * ALLOWANCE_NS_PER_BYTE)
        for (struct rule_progress *progress = rule_set->rules; progress->rule; progress++)
            progress->gave_up = progress->action != ACTION_OFF;
}

/* Of two matches at one offset the longer comes first and gives its name; then the rule that is listed first. */
static int compare_matches(const void *left, const void *right)
{
    const struct match *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end > b->end ? -1 : 1;
    return (a->progress->rank > b->progress->rank) - (a->progress->rank < b->progress->rank);
}

bool scanner_scan(struct scanner *scanner, const struct window *window, bool last, struct error *err)
{
    struct pass pass = {scanner, window, buffer_text(&window->text), window->text.size, window->first.text, last,
                        err,     false};
    for (size_t i = 0; i < scanner->file_count; i++)
        scan_file(&pass, &scanner->files[i]);
    if (scanner->match_count > 1)
        qsort(scanner->matches, scanner->match_count, sizeof(*scanner->matches), compare_matches);
    return !pass.failed;
}

size_t scanner_settled(const struct scanner *scanner, const struct window *window, enum action least)
{
    size_t settled = window->end.text;
    for (size_t i = 0; i < scanner->file_count; i++)
        for (const struct rule_progress *progress = scanner->files[i].rules; progress->rule; progress++)
            if (is_active(progress) && progress->action >= least && progress->next < settled)
                settled = progress->next;
    return settled;
}

void scanner_drop_matches(struct scanner *scanner, size_t count)
{
    if (count == 0)
        return;
    scanner->match_count -= count;
    memmove(scanner->matches, scanner->matches + count, scanner->match_count * sizeof(*scanner->matches));
}

void scanner_cleanup(struct scanner *scanner)
{
    for (size_t i = 0; i < scanner->file_count; i++)
        free(scanner->files[i].rules);
    free(scanner->files);
    free(scanner->matches);
    pcre2_match_data_free(scanner->match_data);
    pcre2_match_context_free(scanner->limits);
}
