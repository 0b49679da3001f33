#include "batch/command/command.h"
#include "jobs/yaml/writer.h"
#include "runtimes/seccomp/seccomp.h"

/* A broken policy is listed too, with what is wrong, so that it does not hide the others. */
static json_t *policy_row(struct invocation *call, const char *name)
{
    struct error problem;
    OWNED(policy) struct policy *policy = policy_load(call->config->home, name, &problem);
    if (!policy) {
        notice("%s", problem.message);
        call->exit_code = EXIT_USAGE;
    }
    return json_pack("{s:s, s:b, s:b, s:s?, s:s?}", "name", name, "built_in", policy_is_built_in(name),
                     "manifest_may_name", policy_is_allowed(call->config->json, name), "extends",
                     policy ? json_text_at(policy->json, "extends") : NULL, "description",
                     policy ? json_text_at(policy->json, "description") : "(not valid)");
}

static bool list(struct invocation *call, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    if (!policy_names(call->config->home, &names, err))
        return false;
    OWNED(json) json_t *rows = json_array();
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(rows, policy_row(call, names.items[i]));
    return records_print(call->format, rows, err);
}

static bool show(struct invocation *call, struct error *err)
{
    OWNED(policy) struct policy *policy = policy_load(call->config->home, call->arguments.items[0], err);
    if (!policy || !seccomp_check(policy, err))
        return false;
    OWNED(json) json_t *whole = policy_with_headers(call->config->home, policy, NULL, err);
    if (!whole)
        return false;
    OWNED(json) json_t *shown = schema_present(&policy_shape, whole);
    if (call->format != FORMAT_TEXT)
        return records_print(call->format, shown, err);
    OWNED(buffer) struct buffer text = {0};
    yaml_append(&text, shown);
    return sink_to_stdout(NULL, text.data, text.size, err);
}

static const struct command policy_ls = {
    .name = "ls",
    .summary = "List the built-in policies and your own",
    .flag_sets = FLAGS_RECORDS,
    .run = list,
};

static const struct command policy_show = {
    .name = "show",
    .arguments = "NAME",
    .summary = "print a policy, including the settings that it inherits",
    .least_arguments = 1,
    .most_arguments = 1,
    .flag_sets = FLAGS_RECORDS,
    .run = show,
};

const struct command command_policy = {
    .name = "policy",
    .group = GROUP_PREPARE,
    .summary = "list and show the policies, which say what jobs may do",
    .description = "Your own policies are the files policies/NAME.yaml in sandbatch's home folder.",
    .subcommands = (const struct command *const[]){&policy_ls, &policy_show, NULL},
};
