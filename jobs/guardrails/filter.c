/* Runs the guardrails over one stream. Bytes enter the window (window.h), and the scanner (scanner.h) finds matches
 * there. Once no further match can start in a stretch, the redactor (redactor.h) writes that stretch out. */
#include <pthread.h>
#include <stdlib.h>

#include "jobs/base/embedded.h"
#include "jobs/guardrails/guardrails.h"
#include "jobs/guardrails/redactor.h"
#include "jobs/guardrails/scanner.h"

EMBEDDED(secrets_yaml)
EMBEDDED(pii_yaml)
EMBEDDED(injection_yaml)

/* Small enough to stay in the cache while each rule file takes its turn. */
#define SLICE_BYTES (32 * 1024)
#define FORGET_BYTES 4096

static const char *const built_in_rules[CATEGORY_COUNT] = {embedded_secrets_yaml, embedded_pii_yaml,
                                                           embedded_injection_yaml};

static const struct {
    const char *setting, *finding;
} action_names[] = {
    [ACTION_OFF] = {"off", NULL},
    [ACTION_FLAG] = {"flag", "flagged"},
    [ACTION_REDACT] = {"redact", "redacted"},
    [ACTION_BLOCK] = {"block", "blocked"},
};

struct guard_filter {
    const json_t *settings;
    char *source;
    sink_fn *sink;
    void *context;
    enum action actions[CATEGORY_COUNT];
    bool rewrites; /* else every byte passes at once */
    bool loaded;
    struct window window;
    struct scanner scanner;
    struct redactor redactor;
    struct stream_offset written; /* what the redactor has been given */
    char *blocked;
};

/* Every job restores its own copy of the policy, so the only place where a rule file can be compiled just once is the
 * process. This memo only grows, by one entry for each version of a file that an operator has written. */
static struct rule_file *rule_file_shared(const char *name, const char *text, struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct known {
        char *text;
        struct rule_file *file;
    } * known;
    static size_t known_count;

    pthread_mutex_lock(&lock);
    struct rule_file *file = NULL;
    for (size_t i = 0; i < known_count && !file; i++)
        if (same_text(known[i].text, text))
            file = known[i].file;
    if (!file) {
        file = rule_file_parse(name, text, false, err);
        if (file)
            *APPEND(known, known_count) = (struct known){xstrdup(text), file};
    }
    pthread_mutex_unlock(&lock);
    return file;
}

bool guardrails_check_rules(const char *name, const char *text, struct error *err)
{
    OWNED(rule_file) struct rule_file *file = rule_file_parse(name, text, true, err);
    return file != NULL;
}

static enum action action_for(const json_t *settings, enum category category)
{
    const char *setting = json_text_at(settings, category_names[category]);
    for (enum action action = ACTION_FLAG; action <= ACTION_BLOCK; action++)
        if (same_text(setting, action_names[action].setting))
            return action;
    return ACTION_OFF;
}

bool guardrails_enforce(const json_t *settings)
{
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (action_for(settings, category) >= ACTION_REDACT)
            return true;
    return false;
}

char *guardrails_refuse_unscanned(const json_t *settings, const char *source, struct findings *findings)
{
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        if (action_for(settings, category) != ACTION_BLOCK)
            continue;
        findings_add(findings, source, category_names[category], "blocked", "not text, so it cannot be scanned");
        return xasprintf("%s is not text, so it cannot be scanned as the policy's guardrail \"%s: block\" asks; "
                         "convert it to text or leave it out",
                         source, category_names[category]);
    }
    return NULL;
}

struct guard_filter *guard_filter_new(const json_t *settings, const char *source, enum guarded what, sink_fn *sink,
                                      void *context)
{
    struct guard_filter *filter = xcalloc(1, sizeof(*filter));
    *filter = (struct guard_filter){.settings = settings, .source = xstrdup(source), .sink = sink, .context = context};
    filter->rewrites = sink && what == GUARDED_DATA && guardrails_enforce(settings);
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        enum action action = action_for(settings, category);
        filter->actions[category] = what == GUARDED_CODE && action == ACTION_REDACT ? ACTION_FLAG : action;
    }
    return filter;
}

static bool add_rule_file(struct guard_filter *filter, const char *name, const char *text, bool built_in,
                          struct error *err)
{
    struct rule_file *file = rule_file_shared(name ? name : "rules", text ? text : "", err);
    if (!file)
        return false;
    scanner_add_rules(&filter->scanner, file, filter->actions, !built_in);
    for (size_t i = 0; i < file->rule_count; i++)
        if (filter->actions[file->rules[i].category] == ACTION_REDACT && !(built_in && file->rules[i].pattern.anchored))
            filter->redactor.holds_back_numbers = true;
    return true;
}

static bool load_rules(struct guard_filter *filter, struct error *err)
{
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (filter->actions[category] != ACTION_OFF &&
            !add_rule_file(filter, category_names[category], built_in_rules[category], true, err))
            return false;
    const json_t *files = filter->scanner.file_count > 0 ? json_object_get(filter->settings, "rules") : NULL;
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        if (!add_rule_file(filter, json_text_at(file, "name"), json_text_at(file, "text"), false, err))
            return false;
    }
    filter->loaded = true;
    return true;
}

/* Gives the redactor the bytes up to an offset in the text: to hide in the name of `rule`, or else to keep. */
static void write_until(struct guard_filter *filter, size_t offset, const struct rule *rule)
{
    if (!filter->rewrites || offset <= filter->written.text)
        return;
    struct stream_offset from = filter->written;
    filter->written = window_seek(&filter->window, from, offset);
    const char *raw = window_raw(&filter->window, from);
    if (rule)
        redactor_hide(&filter->redactor, raw, filter->written.raw - from.raw, rule->name);
    else
        redactor_keep(&filter->redactor, raw, filter->written.raw - from.raw);
}

/* A rule that was to redact or block, and cannot see the rest, must not let it through. */
static void block_if_a_rule_gave_up(struct guard_filter *filter)
{
    for (size_t i = 0; i < filter->scanner.file_count; i++)
        for (const struct rule_progress *progress = filter->scanner.files[i].rules; progress->rule; progress++)
            if (progress->gave_up && progress->action >= ACTION_REDACT && !filter->blocked)
                filter->blocked = xasprintf("%s could not be scanned: the guardrail rule %s, or another in its file, "
                                            "backtracks too much on it; simplify the pattern",
                                            filter->source, progress->rule->name);
}

static void act_on_matches(struct guard_filter *filter)
{
    size_t settled = scanner_settled(&filter->scanner, &filter->window, ACTION_REDACT), done = 0;
    for (; done < filter->scanner.match_count && !filter->blocked; done++) {
        const struct match *match = &filter->scanner.matches[done];
        const struct rule *rule = match->progress->rule;
        if (match->start >= settled)
            break;
        write_until(filter, match->start, NULL);
        if (match->progress->action == ACTION_REDACT)
            write_until(filter, match->end, rule);
        else
            filter->blocked = xasprintf(
                "line %zu of %s matches the rule %s, and the policy's guardrail is \"%s: block\"",
                window_line(&filter->window, match->start), filter->source, rule->name, category_names[rule->category]);
    }
    scanner_drop_matches(&filter->scanner, done);
    if (!filter->blocked)
        write_until(filter, settled, NULL);
}

static void forget_what_is_done(struct guard_filter *filter)
{
    size_t done = scanner_settled(&filter->scanner, &filter->window, ACTION_FLAG);
    if (done > filter->window.first.text + FORGET_BYTES)
        window_forget(&filter->window, done - 2 * MAX_LOOKBEHIND_BYTES);
}

static bool filter_slice(struct guard_filter *filter, const char *data, size_t size, bool last, struct error *err)
{
    if (filter->blocked || filter->scanner.file_count == 0)
        return true;
    window_add(&filter->window, data, size, last);
    if (!scanner_scan(&filter->scanner, &filter->window, last, err))
        return false;
    block_if_a_rule_gave_up(filter);
    act_on_matches(filter);
    forget_what_is_done(filter);
    return redactor_flush(&filter->redactor, last || filter->blocked, filter->sink, filter->context, err);
}

bool guard_filter_write(void *context, const void *data, size_t size, struct error *err)
{
    struct guard_filter *filter = context;
    if (size == 0)
        return true;
    if (!filter->loaded && !load_rules(filter, err))
        return false;
    for (size_t done = 0; done < size; done += SLICE_BYTES)
        if (!filter_slice(filter, (const char *)data + done, size - done < SLICE_BYTES ? size - done : SLICE_BYTES,
                          false, err))
            return false;
    return filter->rewrites || !filter->sink || filter->sink(filter->context, data, size, err);
}

static void report(const struct guard_filter *filter, const struct rule_progress *progress, struct findings *findings)
{
    const struct rule *rule = progress->rule;
    const char *kind = category_names[rule->category], *action = action_names[progress->action].finding;
    if (progress->matches == 1)
        findings_add(findings, filter->source, kind, action, "%s: 1 match, on line %zu", rule->name,
                     progress->first_line);
    else if (progress->matches > 1)
        findings_add(findings, filter->source, kind, action, "%s: %zu matches, the first on line %zu", rule->name,
                     progress->matches, progress->first_line);
    if (progress->gave_up)
        findings_add(findings, filter->source, kind, progress->action == ACTION_FLAG ? "flagged" : "blocked",
                     "%s: too much backtracking, so the rest was not scanned", rule->name);
}

bool guard_filter_finish(struct guard_filter *filter, struct findings *findings, struct error *err)
{
    if (!filter_slice(filter, "", 0, true, err))
        return false;
    for (size_t i = 0; i < filter->scanner.file_count; i++)
        for (const struct rule_progress *progress = filter->scanner.files[i].rules; progress->rule; progress++)
            report(filter, progress, findings);
    return true;
}

const char *guard_filter_blocked(const struct guard_filter *filter)
{
    return filter->blocked;
}

void guard_filter_free(struct guard_filter *filter)
{
    if (!filter)
        return;
    window_cleanup(&filter->window);
    scanner_cleanup(&filter->scanner);
    redactor_cleanup(&filter->redactor);
    free(filter->source);
    free(filter->blocked);
    free(filter);
}
