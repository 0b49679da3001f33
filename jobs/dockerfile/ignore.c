#include "jobs/dockerfile/ignore.h"

#include <fnmatch.h>
#include <string.h>

#include "jobs/base/files.h"
#include "jobs/base/text.h"

enum { RULES_MAX = 2000, RULE_BYTES_MAX = 1024, DOUBLE_STARS_MAX = 3 };

/* "a**b" becomes "a*", any folders, and "*b". */
static void add_rule(struct strings *rules, bool includes, const char *pattern)
{
    OWNED(buffer) struct buffer rule = {0};
    buffer_add(&rule, includes ? "!" : "-");
    for (const char *at = pattern; *at; at++) {
        if (!starts_with(at, "**")) {
            buffer_append(&rule, at, 1);
            continue;
        }
        buffer_add(&rule, at == pattern || at[-1] == '/' ? "**" : "*/**");
        at += strspn(at, "*") - 1;
        buffer_add(&rule, !at[1] || at[1] == '/' ? "" : "/*");
    }
    strings_add(rules, rule.data);
}

static size_t count_double_stars(const char *pattern)
{
    size_t count = 0;
    for (const char *at = pattern; (at = strstr(at, "**")); at += strspn(at, "*"))
        count++;
    return count;
}

bool ignore_read(const char *label, const char *text, size_t size, struct strings *rules, struct error *err)
{
    if (memchr(text, '\0', size))
        return error_invalid(err, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8", label);
    OWNED_MEMORY char *copy = xstrndup(text, size);
    for (char *rest = copy + utf8_bom_size(copy), *line; (line = strsep(&rest, "\r\n"));) {
        if (*line == '#')
            continue;
        for (size_t end = strlen(line); end && strchr(" \t", line[end - 1]);)
            line[--end] = '\0';
        line += strspn(line, " \t");
        const bool includes = *line == '!';
        line += includes;
        OWNED_MEMORY char *pattern = path_from("/", line + strspn(line, " \t"));
        if (rules->count == RULES_MAX || strlen(pattern) > RULE_BYTES_MAX ||
            count_double_stars(pattern) > DOUBLE_STARS_MAX)
            return error_invalid(err, "%s: \"%.60s\" is past the limit of %d patterns, each of 1K with three **", label,
                                 line, RULES_MAX);
        if (pattern[1])
            add_rule(rules, includes, pattern + 1);
    }
    return true;
}

static const char *after_part(const char *path)
{
    path += strcspn(path, "/");
    return path + (*path == '/');
}

static bool first_parts_match(const char *pattern, const char *path)
{
    OWNED_MEMORY char *wanted = xstrndup(pattern, strcspn(pattern, "/"));
    OWNED_MEMORY char *name = xstrndup(path, strcspn(path, "/"));
    return fnmatch(wanted, name, 0) == 0;
}

/* Whether the pattern matches the path, or a folder above it. */
static bool covers(const char *pattern, const char *path)
{
    if (!*pattern || !*path)
        return !*pattern;
    if (starts_with(pattern, "**"))
        return covers(after_part(pattern), path) || covers(pattern, after_part(path));
    return first_parts_match(pattern, path) && covers(after_part(pattern), after_part(path));
}

bool ignore_excludes(const struct strings *rules, const char *path)
{
    for (size_t i = rules->count; i-- > 0;)
        if (covers(rules->items[i] + 1, path))
            return *rules->items[i] != '!';
    return false;
}

static bool leads_below(const char *pattern, const char *folder)
{
    if (!*pattern || !*folder || starts_with(pattern, "**"))
        return *pattern != '\0';
    return first_parts_match(pattern, folder) && leads_below(after_part(pattern), after_part(folder));
}

bool ignore_may_include_below(const struct strings *rules, const char *folder)
{
    for (size_t i = 0; i < rules->count; i++)
        if (*rules->items[i] == '!' && leads_below(rules->items[i] + 1, folder))
            return true;
    return false;
}
