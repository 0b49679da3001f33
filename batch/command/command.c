#include "batch/command/command.h"

#include <stdlib.h>
#include <string.h>

#include "batch/client/operator.h"
#include "jobs/base/clock.h"
#include "jobs/base/text.h"
#include "jobs/base/units.h"
#include "jobs/manifest/shape.h"

enum { HOOK_BYTES_MAX = 4096, LABEL_BYTES_MAX = 4096 };

static const struct {
    unsigned set; /* 0 for every command */
    struct flag flag;
} shared_flags[] = {
    {FLAGS_ENVELOPE, {"policy", 0, "NAME", "run every job under this policy: strict, standard, open or your own"}},
    {FLAGS_ENVELOPE, {"runtime", 0, "NAME", "run every job on " RUNTIME_NAMES}},
    {FLAGS_ENVELOPE, {"image", 0, "NAME", "run every job in this image"}},
    {FLAGS_ENVELOPE,
     {"scope", 0, "NAME", "put the jobs in a named group; `needs`, `from` and `key` look only inside it"}},
    {FLAGS_ENVELOPE,
     {"allow-path", 0, "PATH",
      "allow a file or folder outside the manifest's folder, a hidden file, or a mount; may be repeated"}},
    {FLAGS_DELIVER, {"deliver", 0, "DIR", "write each finished job's artifacts to DIR/NAME/ID/"}},
    {FLAGS_DELIVER, {"on-finish", 0, "CMD", "run this shell command with each finished job as JSON on stdin"}},
    {FLAGS_RUN, {"label", 'l', "NAME=VALUE", "attach a label to the run and its jobs; may be repeated"}},
    {FLAGS_RUN, {"no-cache", 0, NULL, "run every job, even if the cache has its result"}},
    {FLAGS_RECORDS, {"json", 0, NULL, "print JSON Lines"}},
    {FLAGS_RECORDS,
     {"csv", 0, NULL,
      "print CSV, with a ' before text that looks like a formula; --csv=raw adds none, and --csv=excel is for Excel"}},
    {FLAGS_SERVER, {"server", 0, "URL", "use this server instead of a home folder (default: $SANDBATCH_URL)"}},
    {FLAGS_SERVER,
     {"token-file", 0, "FILE",
      "read the server's token from this file (default: $SANDBATCH_TOKEN, or $SANDBATCH_TOKEN_FILE)"}},
    {0, {"home", 0, "DIR", "sandbatch's home folder (default: $SANDBATCH_HOME, else ~/.local/state/sandbatch)"}},
    {0, {"help", 'h', NULL, "show this help"}},
};

const struct flag *command_flag(const struct command *command, size_t index)
{
    /* Like --home, --server may come before the command's name. */
    unsigned sets = command->flag_sets;
    for (size_t i = 0; command->subcommands && command->subcommands[i]; i++)
        sets |= command->subcommands[i]->flag_sets & FLAGS_SERVER;
    for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
        if (index-- == 0)
            return flag;
    }
    for (size_t i = 0; i < COUNT_OF(shared_flags); i++) {
        bool taken = !shared_flags[i].set || (sets & shared_flags[i].set);
        if (taken && index-- == 0)
            return &shared_flags[i].flag;
    }
    return NULL;
}

static const struct flag_value *last_value(const struct invocation *call, const char *name)
{
    for (size_t i = call->value_count; i-- > 0;) {
        if (same_text(call->values[i].flag->name, name))
            return &call->values[i];
    }
    return NULL;
}

bool flag_given(const struct invocation *call, const char *name)
{
    return last_value(call, name) != NULL;
}

const char *flag_text(const struct invocation *call, const char *name)
{
    const struct flag_value *value = last_value(call, name);
    return value ? value->text : NULL;
}

void flag_list(const struct invocation *call, const char *name, struct strings *out)
{
    for (size_t i = 0; i < call->value_count; i++) {
        if (same_text(call->values[i].flag->name, name) && call->values[i].text)
            strings_add(out, call->values[i].text);
    }
}

bool flag_blame(const struct invocation *call, const char *name, struct error *err)
{
    return error_wrap(err, "%s%s", call->from_url ? "?" : "--", name);
}

bool flag_integer(const struct invocation *call, const char *name, int64_t least, int64_t most, int64_t *value,
                  struct error *err)
{
    const char *text = flag_text(call, name);
    return !text || integer_parse(text, least, most, value, err) || flag_blame(call, name, err);
}

bool flag_size(const struct invocation *call, const char *name, int64_t *bytes, struct error *err)
{
    const char *text = flag_text(call, name);
    return !text || size_parse(text, bytes, err) || flag_blame(call, name, err);
}

bool flag_duration(const struct invocation *call, const char *name, int64_t *ms, struct error *err)
{
    const char *text = flag_text(call, name);
    return !text || duration_parse(text, ms, err) || flag_blame(call, name, err);
}

bool flag_time(const struct invocation *call, const char *name, int64_t *epoch_ms, struct error *err)
{
    const char *text = flag_text(call, name);
    if (!text || time_parse(text, epoch_ms))
        return true;
    int64_t ago_ms;
    if (!duration_parse(text, &ago_ms, err))
        return error_invalid(err, "\"%s\" is neither a time (2026-12-25T04:00Z) nor an age (90m, 7d)", text) ||
               flag_blame(call, name, err);
    *epoch_ms = max64(clock_now_ms() - ago_ms, 0);
    return true;
}

void invocation_cleanup(struct invocation *call)
{
    client_cleanup(&call->client);
    config_cleanup(&call->config);
    strings_cleanup(&call->envelope.allow_paths);
    json_decref(call->envelope.labels);
    strings_cleanup(&call->arguments);
    free((char *)call->caller.deliver);
    free(call->values);
    buffer_cleanup(&call->token);
}

static bool parse_id(const char *word, int64_t *id, struct error *err)
{
    return integer_parse(word, 1, INT64_MAX, id, err) ||
           error_invalid(err, "\"%s\" is not a job's id; `sandbatch ls` lists the ids", word);
}

bool run_id_parse(const char *word, int64_t *id, struct error *err)
{
    *id = RUN_LAST;
    return same_text(word, "last") || integer_parse(word, 1, INT64_MAX - 1, id, err) ||
           error_invalid(err, "\"%.100s\" is neither a run's id nor `last`; `sandbatch runs` lists the ids", word);
}

bool invocation_id(struct invocation *call, const char *word, int64_t *id, struct error *err)
{
    return parse_id(word, id, err) && client_open(&call->client, err) &&
           client_check_ids(&call->caller, &(struct ids){id, 1}, err);
}

bool invocation_ids(struct invocation *call, struct ids *out, struct error *err)
{
    for (size_t i = 0; i < call->arguments.count; i++)
        if (!parse_id(call->arguments.items[i], APPEND(out->items, out->count), err))
            return false;
    return client_open(&call->client, err) && client_check_ids(&call->caller, out, err);
}

bool invocation_review(struct invocation *call, bool approved, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    if (!invocation_ids(call, &ids, err))
        return false;
    ids_sort(&ids);
    return client_review(&call->caller, &ids, approved, flag_text(call, "reason"), err);
}

bool invocation_delivery(struct invocation *call, struct error *err)
{
    const char *hook = flag_text(call, "on-finish");
    if (hook && (!*hook || strlen(hook) > HOOK_BYTES_MAX || !text_is_valid(hook, strlen(hook))))
        return error_invalid(
            err, "--on-finish takes a shell command of 1 to %d bytes of UTF-8; put a longer one in a script",
            HOOK_BYTES_MAX);
    call->caller.on_finish = hook;
    if (!flag_given(call, "deliver"))
        return true;
    call->caller.deliver = client_prepare_delivery(&call->client, flag_text(call, "deliver"), err);
    return call->caller.deliver != NULL;
}

bool invocation_run_flags(const struct invocation *call, struct envelope *envelope, struct error *err)
{
    envelope->no_cache = flag_given(call, "no-cache");
    envelope->labels = json_object();
    OWNED(strings) struct strings labels = {0};
    flag_list(call, "label", &labels);
    for (size_t i = 0; i < labels.count; i++) {
        char *name = labels.items[i], *equals = strchr(name, '=');
        if (!equals || strlen(name) > LABEL_BYTES_MAX || !text_is_valid(name, strlen(name))) {
            error_invalid(err, "it takes NAME=VALUE, in at most %d bytes of UTF-8", LABEL_BYTES_MAX);
            return flag_blame(call, "label", err);
        }
        *equals = '\0';
        if (!job_name_check(name, err))
            return flag_blame(call, "label", err);
        json_object_set_new(envelope->labels, name, json_string(equals + 1));
    }
    return true;
}

struct submission *invocation_submission(struct invocation *call, struct error *err)
{
    if (!invocation_run_flags(call, &call->envelope, err))
        return NULL;
    OWNED(submission) struct submission *submission = submission_new(&call->envelope);
    for (size_t i = 0; i < call->arguments.count; i++) {
        if (!submission_add_file(submission, call->arguments.items[i], err))
            return NULL;
    }
    return submission_finish(submission, err) ? TAKE(submission) : NULL;
}

void invocation_notice(const struct invocation *call, const struct findings *findings)
{
    if (flag_given(call, "quiet"))
        return;
    notice_warnings(findings);
    notice_changes(findings);
}
