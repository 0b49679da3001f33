#include "runtimes/attempt/hints.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <inttypes.h>
#include <pcre2.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/embedded.h"
#include "jobs/yaml/schema.h"

EMBEDDED(hints_yaml)

DEFINE_OWNED(match_data, pcre2_match_data, pcre2_match_data_free)

/* Of the output's end. Go and the JVM print long stacks after the line that matters. */
enum { SEARCHED_BYTES = 32 * 1024 };

static const struct field entry_fields[] = {
    REQUIRED_FIELD("cause", &shape_word, ""),
    FIELD("when", ONE_OF("no_ip_sockets", "no_network", "no_executable_files", "built_in_seccomp", "not_root"), ""),
    REQUIRED_FIELD("signs", &shape_words, ""),
    REQUIRED_FIELD("hint", &shape_word, ""),
    {0},
};

struct sign {
    const json_t *entry;
    pcre2_code *code;
};

static json_t *table;
static struct sign *signs;
static size_t sign_count;

static void read_table(void)
{
    table = schema_read_built_in(LIST_OF(RECORD_OF(entry_fields)), embedded_hints_yaml);
    size_t i, j, offset;
    json_t *entry, *pattern;
    json_array_foreach (table, i, entry) {
        json_array_foreach (json_object_get(entry, "signs"), j, pattern) {
            int problem;
            pcre2_code *code = pcre2_compile((PCRE2_SPTR)json_string_value(pattern), PCRE2_ZERO_TERMINATED,
                                             PCRE2_NEVER_UTF, &problem, &offset, NULL);
            if (!code)
                abort();
            *APPEND(signs, sign_count) = (struct sign){entry, code};
        }
    }
}

static bool holds(const char *when, const struct circumstances *job)
{
    return !when || (same_text(when, "no_ip_sockets") && job->no_ip_sockets) ||
           (same_text(when, "no_network") && job->no_network) ||
           (same_text(when, "no_executable_files") && job->no_executable_files) ||
           (same_text(when, "built_in_seccomp") && job->built_in_seccomp) ||
           (same_text(when, "not_root") && !job->root);
}

struct found_sign {
    const json_t *entry;
    size_t line_end; /* of the line in which the match ends */
    const char *group;
    size_t group_size;
};

/* Replaces *latest with each match on a later line. */
static void look_for(const struct sign *sign, const char *text, size_t size, struct found_sign *latest)
{
    OWNED(match_data) pcre2_match_data *match = pcre2_match_data_create(2, NULL);
    const size_t *at = pcre2_get_ovector_pointer(match);
    size_t from = 0;
    for (int groups;
         from < size && (groups = pcre2_match(sign->code, (PCRE2_SPTR)text, size, from, 0, match, NULL)) > 0;) {
        const char *line_end = memchr(text + at[1], '\n', size - at[1]);
        from = line_end ? (size_t)(line_end - text) : size;
        if (from > latest->line_end)
            *latest =
                (struct found_sign){sign->entry, from, groups > 1 ? text + at[2] : "", groups > 1 ? at[3] - at[2] : 0};
    }
}

static void fill_in(const struct found_sign *seen, const struct circumstances *job, struct buffer *out)
{
    OWNED_MEMORY char *group = xstrndup(seen->group, seen->group_size);
    OWNED_MEMORY char *pids = xasprintf("%" PRId64, job->pids);
    const char *const values[][2] = {{"$1", group}, {"$policy", job->policy}, {"$image", job->image}, {"$pids", pids}};
    for (const char *at = json_text_at(seen->entry, "hint"); *at;) {
        size_t i = 0;
        while (i < COUNT_OF(values) && !starts_with(at, values[i][0]))
            i++;
        if (i < COUNT_OF(values)) {
            buffer_add(out, values[i][1]);
            at += strlen(values[i][0]);
        } else {
            buffer_append(out, at++, 1);
        }
    }
}

const char *hint_find(const struct buffer *output, const struct circumstances *job, struct buffer *hint)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!output->size)
        return NULL;
    pthread_once(&once, read_table);
    size_t size = (size_t)min64((int64_t)output->size, SEARCHED_BYTES);
    struct found_sign latest = {0};
    for (const struct sign *sign = signs; sign < signs + sign_count; sign++)
        if (holds(json_text_at(sign->entry, "when"), job) &&
            (!job->only_cause || same_text(job->only_cause, json_text_at(sign->entry, "cause"))))
            look_for(sign, output->data + output->size - size, size, &latest);
    if (!latest.entry)
        return NULL;
    fill_in(&latest, job, hint);
    return json_text_at(latest.entry, "cause");
}
