#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "batch/client/operator.h"
#include "batch/command/command.h"
#include "jobs/manifest/resolve.h"

enum { NAME_BYTES_MAX = 64, DEFAULT_SCHEDULES_MAX = 20 };
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@"

static bool check_name(const char *name, struct error *err)
{
    return (*name && strlen(name) <= NAME_BYTES_MAX && !name[strspn(name, NAME_CHARACTERS)]) ||
           error_invalid(err, "a token's name is 1 to %d letters, digits and . _ - @", NAME_BYTES_MAX);
}

static bool read_role(const struct invocation *call, enum role *role, struct error *err)
{
    static const char *const for_jobs[] = {"scope",       "policy",        "max-queued",
                                           "max-running", "max-schedules", "isolation"};
    for (*role = 0; role_names[*role] && !same_text(role_names[*role], flag_text(call, "role"));)
        ++*role;
    if (!role_names[*role])
        return error_as(err, CODE_USAGE, "say what the token may do: --role submit, read or admin");
    for (size_t i = 0; *role == ROLE_READ && i < COUNT_OF(for_jobs); i++)
        if (flag_given(call, for_jobs[i]))
            return error_as(err, CODE_USAGE, "a read token sees every scope and submits nothing, so it takes no --%s",
                            for_jobs[i]);
    return true;
}

static bool read_token(const struct invocation *call, struct token *token, struct error *err)
{
    const char *isolation = flag_text(call, "isolation");
    *token = (struct token){.name = call->arguments.items[0],
                            .scope = call->envelope.scope,
                            .policy = call->envelope.policy,
                            .max_schedules = DEFAULT_SCHEDULES_MAX,
                            .shared = same_text(isolation, "shared")};
    if (!check_name(token->name, err) || !read_role(call, &token->role, err))
        return false;
    if (isolation && !token->shared && !same_text(isolation, "fresh"))
        return error_as(err, CODE_USAGE, "--isolation is fresh or shared, not \"%.100s\"", isolation);
    if (token->role == ROLE_SUBMIT) {
        token->scope = token->scope ? token->scope : token->name;
        token->max_queued = SUBMISSION_JOBS_MAX;
        if (!(token->policy = policy_choose(&call->envelope, NULL, NULL, err)))
            return false;
    }
    OWNED(policy) struct policy *policy = token->policy ? policy_load(call->config->home, token->policy, err) : NULL;
    return (policy || !token->policy) && flag_integer(call, "max-queued", 1, INT32_MAX, &token->max_queued, err) &&
           flag_integer(call, "max-running", 1, INT32_MAX, &token->max_running, err) &&
           flag_integer(call, "max-schedules", 0, INT32_MAX, &token->max_schedules, err);
}

static bool add(struct invocation *call, struct error *err)
{
    struct token token;
    if (!read_token(call, &token, err))
        return false;
    OWNED_MEMORY char *secret = client_token_add(&call->client, &token, err);
    if (!secret)
        return false;
    if (call->format != FORMAT_TEXT) {
        OWNED(json)
        json_t *record =
            json_pack("{ss ss so so ss}", "name", token.name, "role", role_names[token.role], "scope",
                      json_lossy_text(token.scope), "policy", json_lossy_text(token.policy), "token", secret);
        return records_print(call->format, record, err);
    }
    puts(secret);
    return true;
}

static bool list(struct invocation *call, struct error *err)
{
    OWNED(records) struct records *records = records_new(call->format);
    records_columns(records,
                    (const char *const[]){"name", "role", "scope", "policy", "isolation", "queued", "max_queued",
                                          "running", "max_running", "created_at", "schedules", "max_schedules", NULL});
    return client_tokens(&call->client, records_add_row, records, err) && records_finish(records, err);
}

static bool remove_token(struct invocation *call, struct error *err)
{
    int64_t unfinished;
    if (!client_token_remove(&call->client, call->arguments.items[0], &unfinished, err))
        return false;
    if (unfinished)
        notice("%" PRId64 " of its jobs have yet to end, and go on; `sandbatch cancel` stops them", unfinished);
    return true;
}

static const struct command token_add = {
    .name = "add",
    .arguments = "NAME",
    .summary = "make a token and print it; it cannot be shown again",
    .description = "A submit token runs jobs in its scope and under its policy, and sees nothing else. A read token "
                   "sees everything and changes nothing. An admin token sees everything, submits, and may cancel, "
                   "retry, approve and reject any job.",
    .least_arguments = 1,
    .most_arguments = 1,
    .flag_sets = FLAGS_RECORDS,
    .flags =
        (const struct flag[]){
            {"role", 0, "submit|read|admin", "what it may do"},
            {"scope", 0, "NAME", "the scope of its jobs (default for submit: the token's name)"},
            {"policy", 0, "NAME",
             "the policy of its jobs (default for submit: strict, unless config.yaml allows only others)"},
            {"max-queued", 0, "N", "refuse its jobs while it has this many waiting (default for submit: 100000)"},
            {"max-running", 0, "N", "run at most this many of its jobs at once (default: no limit)"},
            {"max-schedules", 0, "N", "let it have this many schedules (default: 20)"},
            {"isolation", 0, "fresh|shared",
             "with shared, the token's jobs reuse sandboxes, and are not protected from each other"},
            {0},
        },
    .run = add,
};

static const struct command token_ls = {
    .name = "ls",
    .summary = "list tokens, and how much of their quotas they use",
    .flag_sets = FLAGS_RECORDS,
    .only_reads = true,
    .run = list,
};

static const struct command token_rm = {
    .name = "rm",
    .arguments = "NAME",
    .summary = "remove a token, with effect from its next request",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = remove_token,
};

const struct command command_token = {
    .name = "token",
    .group = GROUP_OPERATE,
    .summary = "manage the tokens that give access to `serve`",
    .subcommands = (const struct command *const[]){&token_add, &token_ls, &token_rm, NULL},
};
