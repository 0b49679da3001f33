#include "jobs/manifest/resolve.h"

#include <string.h>

#include "jobs/manifest/cases.h"
#include "jobs/manifest/contents.h"
#include "jobs/manifest/network_access.h"
#include "jobs/policy/languages.h"

/* Linux refuses to start a program with a longer argument or variable. */
enum { ARGUMENT_BYTES_MAX = 128 * 1024 - 1 };
enum { LISTED_ARTIFACTS_MAX = 256 };

const char *policy_choose(const struct envelope *envelope, const json_t *settings, const struct node *node,
                          struct error *err)
{
    if (envelope->policy)
        return envelope->policy;
    const json_t *config = envelope->config->json;
    const char *first = json_string_value(json_array_get(json_object_get(config, "allowed_policies"), 0));
    const char *name = json_text_at(settings, "policy");
    if (!name)
        name = first && !policy_is_allowed(config, "strict") ? first : "strict";
    if (policy_is_allowed(config, name))
        return name;
    node_error_as(node ? node_at_key(node, "policy") : NULL, err, CODE_NOT_PERMITTED,
                  "a manifest may not choose policy \"%.100s\" by itself; pass --policy "
                  "%.100s, or list it under allowed_policies in %s/config.yaml",
                  name, name, envelope->config->home);
    return NULL;
}

void note_if_overruled(const char *key, const char *flag, const json_t *settings, struct findings *findings)
{
    const char *asked = json_text_at(settings, key);
    if (json_is_object(json_object_get(settings, key)))
        findings_add(findings, "manifest", "pinned", "overruled",
                     "image is %s, as --image says, and the Dockerfile is not built", flag);
    else if (asked && !same_text(flag, asked))
        findings_add(findings, "manifest", "pinned", "overruled", "%s is %s, as --%s says, and not %s", key, flag, key,
                     asked);
}

static const char *pinned(const char *key, const char *flag, const json_t *settings, const char *fallback,
                          struct findings *findings)
{
    if (flag) {
        note_if_overruled(key, flag, settings, findings);
        return flag;
    }
    const char *asked = json_text_at(settings, key);
    return asked ? asked : fallback;
}

bool runtime_check_permitted(const struct envelope *envelope, const struct policy *policy, const char *runtime,
                             struct error *err)
{
    const bool under_gvisor = same_text(runtime, "runsc") || (same_text(runtime, "docker") && policy->oci_runtime &&
                                                              strstr(policy->oci_runtime, "runsc"));
    if (!envelope->remote || envelope->runtime || under_gvisor || policy_operator_set(policy, "runtimes"))
        return true;
    return error_as(err, CODE_NOT_PERMITTED,
                    "a token may not leave gVisor by itself; the operator can list %s under `runtimes` in the token's "
                    "policy",
                    runtime);
}

static bool resolve_sandbox(struct spec *spec, const struct envelope *envelope, const struct policy *policy,
                            const json_t *settings, const struct node *node, struct findings *findings,
                            struct error *err)
{
    spec->policy = xstrdup(pinned("policy", envelope->policy, settings, policy->name, findings));
    spec->image = xstrdup(pinned("image", envelope->image, settings, "host", findings));
    spec->runtime = xstrdup(pinned("runtime", envelope->runtime, settings, policy->runtimes.items[0], findings));
    spec->image_pinned = envelope->image && !same_text(envelope->image, "host");
    if (strings_contain(&policy->runtimes, spec->runtime))
        return runtime_check_permitted(envelope, policy, spec->runtime, err) ||
               node_blame(node_at_key(node, "runtime"), err);
    OWNED_MEMORY char *hint = schema_hint(spec->runtime, &policy->runtimes);
    if (!text_among(spec->runtime, runtime_shape.choices))
        return error_invalid(err, "unknown runtime \"%.100s\"%s", spec->runtime, hint);
    return node_error_as(envelope->runtime ? NULL : node_at_key(node, "runtime"), err, CODE_NOT_PERMITTED,
                         "policy \"%s\" does not list %s under `runtimes`%s", policy->name, spec->runtime, hint);
}

static bool resolve_user(struct spec *spec, const struct policy *policy, const json_t *settings,
                         const struct node *node, struct error *err)
{
    const char *workdir = json_text_at(settings, "workdir");
    spec->root |= same_text(json_text_at(settings, "user"), "root");
    if (workdir && !spec->workdir)
        spec->workdir = xstrndup(workdir, strlen(workdir) - (workdir[1] && ends_with(workdir, "/")));
    if (spec->root && policy->root == ROOT_NOWHERE)
        return node_error_as(node_at_key(node, "user"), err, CODE_NOT_PERMITTED,
                             "policy \"%s\" does not permit `user: root`; use the policy \"standard\", or one with "
                             "`root: true`",
                             policy->name);
    if (!spec->root && same_text(workdir, "/"))
        return node_error(node_at_key(node, "workdir"), err,
                          "only root can write in /; add `user: root`, or choose a folder such as /app");
    return true;
}

static bool check_sizes(const struct strings *list, const char *what, const char *remedy, const struct node *node,
                        struct error *err)
{
    for (size_t i = 0; i < list->count; i++)
        if (strlen(list->items[i]) > ARGUMENT_BYTES_MAX)
            return node_error(node, err, "%s is longer than Linux's limit of 128K; %s", what, remedy);
    return true;
}

static bool resolve_script(struct spec *spec, const struct policy *policy, const json_t *settings,
                           const struct node *node, struct error *err)
{
    const char *name = json_text_at(settings, "language");
    OWNED(language) struct language language = {0};
    if (!name && json_is_object(json_object_get(settings, "script")))
        return node_error(node_at_key(node, "script"), err,
                          "a script from a file needs `language`, such as python or cpp");
    if (!language_choose(policy, name, script_text(settings), &language, err))
        return node_blame(node_at_key(node, name ? "language" : "script"), err);
    strings_extend(&spec->compile, (const char *const *)language.compile.items);
    strings_extend(&spec->command, (const char *const *)language.run.items);
    return true;
}

static bool resolve_command(struct spec *spec, const struct policy *policy, const json_t *settings,
                            const struct node *node, struct error *err)
{
    const json_t *command = json_object_get(settings, "command"), *script = json_object_get(settings, "script");
    if (spec->step == STEP_PUT || spec->step == STEP_GET)
        return true;
    if (!command && !script)
        return node_error(node, err, "a job needs \"command\" or \"script\"%s",
                          json_object_get(settings, "image") ? "; an image's CMD and ENTRYPOINT are not used" : "");
    if (command && script)
        return node_error(node_at_key(node, "script"), err, "a job has either \"command\" or \"script\", not both");
    if (command && json_object_get(settings, "language"))
        return node_error(node_at_key(node, "language"), err,
                          "\"language\" is only for a script; remove it, or write "
                          "\"script\" instead of \"command\"");

    if (script)
        return resolve_script(spec, policy, settings, node, err);
    command_from_json(command, &spec->command);
    if (!*spec->command.items[0])
        return node_error(node_at_key(node, "command"), err, "command: the program's name is empty");
    return check_sizes(&spec->command, "an argument", "use \"script\" or an input", node_at_key(node, "command"), err);
}

static bool resolve_env(struct spec *spec, json_t *env, const struct node *node, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (env, name, value)
        strings_addf(&spec->env, "%s%s%s", name, json_is_null(value) ? "" : "=",
                     json_is_null(value) ? "" : json_string_value(value));
    return check_sizes(&spec->env, "a variable", "pass it as an input", node, err);
}

static json_t *resolve_labels(json_t *given)
{
    const char *name;
    json_t *labels = json_object(), *value;
    json_object_foreach (given, name, value) {
        if (!json_is_null(value))
            json_object_set_nocheck(labels, name, value);
    }
    return labels;
}

static bool resolve_limits(struct spec *spec, const json_t *given, const struct node *node, const struct policy *policy,
                           struct error *err)
{
    limits_apply(&spec->limits, given);
    spec->chosen.memory |= json_object_get(given, "memory") != NULL;
    spec->chosen.disk |= json_object_get(given, "disk") != NULL;
    if (spec->compile_timeout_ms > policy->max.timeout_ms)
        return error_as(err, CODE_NOT_PERMITTED, "compile_timeout is above the %s that policy \"%s\" allows",
                        duration_text(policy->max.timeout_ms).text, policy->name);
    if (!limits_check(given, node, &policy->max, policy->name, err))
        return false;
    /* Or a grace would be a way round max.timeout. */
    if (spec->limits.timeout_ms + spec->limits.grace_ms > policy->max.timeout_ms + policy->defaults.grace_ms)
        return node_error_as(node_at_key(node, "grace"), err, CODE_NOT_PERMITTED,
                             "timeout and grace together are more than the %s that policy \"%s\" allows; lower one",
                             duration_text(policy->max.timeout_ms + policy->defaults.grace_ms).text, policy->name);
    return true;
}

static bool resolve_trace(struct spec *spec, const json_t *settings, const struct node *node,
                          const struct policy *policy, struct error *err)
{
    spec->trace |= policy->trace || json_is_true(json_object_get(settings, "trace"));
    if (!spec->trace || runtime_named(spec->runtime)->traces)
        return true;
    if (policy->trace)
        return error_as(err, CODE_NOT_PERMITTED,
                        "policy \"%s\" requires a trace, and the runtime %s cannot trace; use the runtime runsc",
                        policy->name, spec->runtime);
    return node_error(node_at_key(node, "trace"), err,
                      "the runtime %s cannot trace a job; use the runtime runsc, or leave out \"trace\"",
                      spec->runtime);
}

static struct retries resolve_retries(const json_t *given)
{
    unsigned every =
        1U << STATUS_FAILED | 1U << STATUS_TIMEOUT | 1U << STATUS_OOM | 1U << STATUS_ERROR | 1U << STATUS_INTERRUPTED;
    unsigned on = status_bits(json_object_get(given, "on"));
    int64_t max = json_integer_at(given, "max", 0);
    return max ? (struct retries){max, json_integer_at(given, "backoff", SECOND_MS), on ? on : every}
               : (struct retries){0};
}

static void add_need(struct spec *spec, json_t *seen, const char *name)
{
    if (!name || json_object_get(seen, name))
        return;
    json_object_set_new_nocheck(seen, name, json_true());
    strings_add(&spec->needs, name);
}

static void resolve_needs(struct spec *spec, const json_t *settings)
{
    OWNED(json) json_t *seen = json_object();
    size_t index;
    json_t *item;
    json_array_foreach (json_object_get(settings, "needs"), index, item)
        add_need(spec, seen, json_string_value(item));
    json_array_foreach (spec->inputs, index, item)
        add_need(spec, seen, json_text_at(item, "from"));
}

json_t *inputs_describe(const json_t *inputs, const json_t *code)
{
    json_t *described = json_array();
    for (size_t i = 0; i < json_array_size(inputs); i++)
        json_array_append_new(described, input_describe(json_array_get(inputs, i)));
    for (size_t i = 0; i < json_array_size(code); i++)
        if (json_text_at(json_array_get(code, i), "from"))
            json_array_append_new(described, gathered_code_describe(json_array_get(code, i)));
    return described;
}

static void describe_contents(struct spec *spec, const json_t *settings, const struct request *request)
{
    spec->inputs = inputs_describe(json_object_get(settings, "inputs"), json_object_get(settings, "code"));
    spec->code = json_array();
    json_array_extend(spec->code, json_object_get(settings, "code"));
    spec->has_stdin = json_object_get(settings, "stdin") != NULL;
    for (size_t i = 0; i < request->attachment_count; i++) {
        const struct attachment *attachment = &request->attachments[i];
        if (attachment->role == ATTACH_STDIN)
            spec->has_stdin = true;
        else
            json_array_append_new(attachment->role == ATTACH_CODE ? spec->code : spec->inputs,
                                  attachment_describe(attachment));
    }
}

/* What a job reads from outside is not in the cache's key, and what it does there would be left undone. */
static bool check_cache(const struct spec *spec, const struct node *node, struct error *err)
{
    const char *other = spec->state                     ? "state"
                        : spec->network != NETWORK_NONE ? "network"
                        : spec->services.count          ? "services"
                                                        : NULL;
    if (spec->cache && other)
        return node_error(
            node, err,
            "\"cache\" and \"%s\" exclude each other, as the same inputs may then give another result; remove one",
            other);
    if (spec->cache && spec->step)
        return node_error(node, err, "a kept sandbox keeps its own files, and takes no \"cache\"");
    return true;
}

/* Gives a step what its kept sandbox was opened with, but for the variables and labels that the step sets itself. */
static void inherit(struct spec *spec, const struct spec *opened, const json_t *settings)
{
    for (size_t i = 0; i < opened->env.count; i++) {
        const char *assignment = opened->env.items[i];
        OWNED_MEMORY char *name = xstrndup(assignment, strcspn(assignment, "="));
        if (!json_object_get(json_object_get(settings, "env"), name))
            strings_add(&spec->env, assignment);
    }
    json_object_update_missing(spec->labels, opened->labels);
    spec->trace = opened->trace;
    spec->root = opened->root;
    spec->keeps_processes |= opened->keeps_processes;
    spec->workdir = xstrdup(opened->workdir);
    spec->limits = opened->limits;
    spec->layers = json_incref(opened->layers);
    spec->chosen = (struct chosen_limits){.memory = true, .disk = true};
}

struct spec *spec_resolve(const struct envelope *envelope, const struct request *request, const struct policy *policy,
                          const json_t *settings, const struct node *node, struct findings *findings, struct error *err)
{
    const char *name = json_text_at(settings, "name"), *isolation = json_text_at(settings, "isolation");
    const json_t *state = json_object_get(settings, "state");

    OWNED(spec) struct spec *spec = xcalloc(1, sizeof(*spec));
    *spec = (struct spec){
        .name = xstrdup(name                    ? name
                        : request->default_name ? request->default_name
                                                : "job"),
        .labels = resolve_labels(json_object_get(settings, "labels")),
        .when = xstrdup(json_text_at(settings, "when")),
        .state = xstrdup(json_text_at(state, "name")),
        .state_always = same_text(json_text_at(state, "keep"), "always"),
        .key = xstrdup(json_text_at(settings, "key")),
        .priority = json_integer_at(settings, "priority", 0),
        .retries = resolve_retries(json_object_get(settings, "retries")),
        .shared = isolation ? same_text(isolation, "shared") : envelope->shared && !request->step,
        .limits = policy->defaults,
        .cache = json_is_true(json_object_get(settings, "cache")),
        .step = request->step,
        .step_path = xstrdup(request->step_path),
        .step_file_only = request->step_file_only,
        .compile_timeout_ms = json_integer_at(settings, "compile_timeout", 0),
        .lists_artifacts = json_object_get(settings, "artifacts") != NULL,
        .session = request->session,
        .keeps_processes = request->keeps_processes,
    };
    json_to_strings(json_object_get(settings, "artifacts"), &spec->artifacts);
    json_to_strings(json_object_get(settings, "preload"), &spec->preload);
    if (request->opened)
        inherit(spec, request->opened, settings);
    json_object_update(spec->labels, envelope->labels);
    describe_contents(spec, settings, request);
    resolve_needs(spec, settings);
    spec->needs_gathering = spec_gathers(spec);
    if (spec->when && !spec->needs.count) {
        node_error(node_at_key(node, "when"), err,
                   "`when` is about the jobs that this one needs; name them with `needs` or `from`");
        return NULL;
    }

    if (spec->artifacts.count > LISTED_ARTIFACTS_MAX) {
        node_error(node_at_key(node, "artifacts"), err, "artifacts lists at most %d files; write more to out/",
                   LISTED_ARTIFACTS_MAX);
        return NULL;
    }
    if (spec->state && spec->step) {
        node_error(node_at_key(node, "state"), err, "a kept sandbox keeps its own files, and takes no \"state\"");
        return NULL;
    }
    bool resolved =
        resolve_command(spec, policy, settings, node, err) &&
        resolve_sandbox(spec, envelope, policy, settings, node, findings, err) &&
        resolve_trace(spec, settings, node, policy, err) && resolve_user(spec, policy, settings, node, err) &&
        resolve_env(spec, json_object_get(settings, "env"), node_at_key(node, "env"), err) &&
        resolve_limits(spec, json_object_get(settings, "limits"), node_at_key(node, "limits"), policy, err) &&
        access_resolve(spec, request->opened, settings, node, policy, spec_fetches(spec), err) &&
        check_cache(spec, node_at_key(node, "cache"), err);
    if (!resolved || !cases_resolve(spec, json_object_get(settings, "cases"), node_at_key(node, "cases"), err))
        return NULL;
    if (request->shares_build && spec->compile.count && !spec->trace) /* a trace shows the compiler too */
        spec->build_scope = xstrdup(envelope->scope ? envelope->scope : "");
    return TAKE(spec);
}
