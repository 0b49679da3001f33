#include "runtimes/seccomp/profile.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

enum { RULES_MAX = 4096, ERRNO_MAX = 4095 };

struct named {
    const char *name;
    uint32_t value;
};

static const struct named actions[] = {
    {"SCMP_ACT_ALLOW", SCMP_ACT_ALLOW},
    {"SCMP_ACT_ERRNO", SCMP_ACT_ERRNO(0)},
    {"SCMP_ACT_KILL", SCMP_ACT_KILL},
    {"SCMP_ACT_KILL_THREAD", SCMP_ACT_KILL_THREAD},
    {"SCMP_ACT_KILL_PROCESS", SCMP_ACT_KILL_PROCESS},
    {"SCMP_ACT_TRAP", SCMP_ACT_TRAP},
    {"SCMP_ACT_LOG", SCMP_ACT_ALLOW},           /* gVisor has no audit log, and would kill the caller */
    {"SCMP_ACT_TRACE", SCMP_ACT_ERRNO(ENOSYS)}, /* what the kernel answers when there is no tracer */
    {0},
};

static const struct named comparisons[] = {
    {"SCMP_CMP_EQ", SCMP_CMP_EQ},
    {"SCMP_CMP_NE", SCMP_CMP_NE},
    {"SCMP_CMP_LT", SCMP_CMP_LT},
    {"SCMP_CMP_LE", SCMP_CMP_LE},
    {"SCMP_CMP_GT", SCMP_CMP_GT},
    {"SCMP_CMP_GE", SCMP_CMP_GE},
    {"SCMP_CMP_MASKED_EQ", SCMP_CMP_MASKED_EQ},
    {0},
};

/* `includes` and `excludes` use Go's names, which for these differ from libseccomp's. */
static const struct named go_architectures[] = {
    {"amd64", SCMP_ARCH_X86_64},
    {"arm64", SCMP_ARCH_AARCH64},
    {"386", SCMP_ARCH_X86},
    {0},
};

/* The pairs of architectures of which one kernel runs both. */
static const uint32_t relatives[][2] = {
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X32},
    {SCMP_ARCH_AARCH64, SCMP_ARCH_ARM},
    {SCMP_ARCH_S390X, SCMP_ARCH_S390},
};

/* A misspelt key could turn a narrow rule into a wide one, so each object's keys and their types are checked. */
static const struct named profile_keys[] = {
    {"defaultAction", JSON_STRING}, {"defaultErrnoRet", JSON_INTEGER},
    {"defaultErrno", JSON_STRING},  {"architectures", JSON_ARRAY},
    {"archMap", JSON_ARRAY},        {"syscalls", JSON_ARRAY},
    {"flags", JSON_ARRAY},          {0},
};
static const struct named rule_keys[] = {
    {"name", JSON_STRING},     {"names", JSON_ARRAY},      {"action", JSON_STRING},
    {"errno", JSON_STRING},    {"errnoRet", JSON_INTEGER}, {"args", JSON_ARRAY},
    {"includes", JSON_OBJECT}, {"excludes", JSON_OBJECT},  {0},
};
static const struct named condition_keys[] = {
    {"index", JSON_INTEGER}, {"value", JSON_INTEGER}, {"valueTwo", JSON_INTEGER}, {"op", JSON_STRING}, {0},
};
static const struct named scope_keys[] = {
    {"caps", JSON_ARRAY}, {"arches", JSON_ARRAY}, {"minKernel", JSON_STRING}, {0}};
static const struct named map_keys[] = {{"architecture", JSON_STRING}, {"subArchitectures", JSON_ARRAY}, {0}};

static const struct named *find_named(const struct named *table, const char *name)
{
    for (; table->name; table++)
        if (same_text(table->name, name))
            return table;
    return NULL;
}

static bool refuse_name(const struct named *table, const char *what, const char *name, struct error *err)
{
    OWNED(buffer) struct buffer known = {0};
    for (; table->name; table++)
        buffer_printf(&known, "%s%s", known.size ? ", " : "", table->name);
    if (!name)
        return error_invalid(err, "the %s is missing; use one of %s", what, buffer_text(&known));
    return error_invalid(err, "unsupported %s \"%s\"; use one of %s", what, name, buffer_text(&known));
}

static bool check_keys(const json_t *object, const struct named *keys, struct error *err)
{
    static const char *const type_names[] = {[JSON_OBJECT] = "an object",
                                             [JSON_ARRAY] = "a list",
                                             [JSON_STRING] = "a string",
                                             [JSON_INTEGER] = "an integer"};
    if (!json_is_object(object))
        return error_invalid(err, "expected a JSON object");
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        if (json_is_null(value) || same_text(key, "comment"))
            continue;
        const struct named *known = find_named(keys, key);
        if (!known)
            return refuse_name(keys, "key", key, err);
        if (json_typeof(value) != known->value)
            return error_invalid(err, "\"%s\" must be %s", key, type_names[known->value]);
    }
    return true;
}

static bool read_action(const json_t *object, const char *key, const char *errno_key, uint32_t *out, struct error *err)
{
    const struct named *action = find_named(actions, json_text_at(object, key));
    if (!action)
        return refuse_name(actions, key, json_text_at(object, key), err);
    int64_t number = json_integer_at(object, errno_key, EPERM);
    if (number < 0 || number > ERRNO_MAX)
        return error_invalid(err, "\"%s\" must be from 0 to %d", errno_key, ERRNO_MAX);
    *out = action->value == SCMP_ACT_ERRNO(0) ? SCMP_ACT_ERRNO((uint32_t)number) : action->value;
    return true;
}

/* Takes SCMP_ARCH_X86_64, x86_64 and amd64. Gives 0 for a name that it does not know. */
static uint32_t architecture_named(const char *name)
{
    if (!name)
        return 0;
    const struct named *go = find_named(go_architectures, name);
    if (go)
        return go->value;
    OWNED_MEMORY char *lower = xstrdup(starts_with(name, "SCMP_ARCH_") ? name + strlen("SCMP_ARCH_") : name);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return seccomp_arch_resolve_name(lower);
}

static bool lists_architecture(const json_t *names, uint32_t architecture)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (architecture_named(json_string_value(json_array_get(names, i))) == architecture)
            return true;
    return false;
}

static bool read_architectures(const json_t *json, struct seccomp_profile *out, struct error *err)
{
    const json_t *names = json_object_get(json, "architectures"), *map = json_object_get(json, "archMap");
    if (json_array_size(names) && json_array_size(map))
        return error_invalid(err, "give either \"architectures\" or \"archMap\", not both");
    for (size_t i = 0; i < json_array_size(map); i++) {
        const json_t *entry = json_array_get(map, i);
        if (!check_keys(entry, map_keys, err))
            return error_wrap(err, "archMap[%zu]", i);
        if (architecture_named(json_text_at(entry, "architecture")) == seccomp_arch_native())
            names = json_object_get(entry, "subArchitectures");
    }
    for (size_t i = 0; i < COUNT_OF(relatives); i++)
        if (relatives[i][0] == seccomp_arch_native() && lists_architecture(names, relatives[i][1]))
            *APPEND(out->other_architectures, out->other_architecture_count) = relatives[i][1];
    return true;
}

static bool kernel_is_at_least(const char *version)
{
    struct utsname host;
    return uname(&host) == 0 && strverscmp(host.release, version) >= 0;
}

static bool rule_applies(const json_t *includes, const json_t *excludes)
{
    const json_t *only_on = json_object_get(includes, "arches");
    const char *since = json_text_at(includes, "minKernel"), *until = json_text_at(excludes, "minKernel");
    return json_array_size(json_object_get(includes, "caps")) == 0 &&
           (json_array_size(only_on) == 0 || lists_architecture(only_on, seccomp_arch_native())) &&
           !lists_architecture(json_object_get(excludes, "arches"), seccomp_arch_native()) &&
           (!since || kernel_is_at_least(since)) && !(until && kernel_is_at_least(until));
}

static bool read_condition(const json_t *json, struct scmp_arg_cmp *out, struct error *err)
{
    if (!check_keys(json, condition_keys, err))
        return false;
    const struct named *comparison = find_named(comparisons, json_text_at(json, "op"));
    if (!comparison)
        return refuse_name(comparisons, "op", json_text_at(json, "op"), err);
    int64_t index = json_integer_at(json, "index", 0);
    if (index < 0 || index >= SECCOMP_ARGUMENTS)
        return error_invalid(err, "\"index\" must be from 0 to %d", SECCOMP_ARGUMENTS - 1);
    *out = (struct scmp_arg_cmp){.arg = (unsigned)index,
                                 .op = comparison->value,
                                 .datum_a = (scmp_datum_t)json_integer_at(json, "value", 0),
                                 .datum_b = (scmp_datum_t)json_integer_at(json, "valueTwo", 0)};
    return true;
}

static bool add_for_names(const json_t *json, struct seccomp_rule rule, struct seccomp_profile *out, struct error *err)
{
    const json_t *name = json_object_get(json, "name"), *names = json_object_get(json, "names");
    size_t count = json_array_size(names);
    if (json_is_string(name) == (count > 0))
        return error_invalid(err, "give either \"names\" or \"name\"");
    bool applies = rule.action != out->default_action &&
                   rule_applies(json_object_get(json, "includes"), json_object_get(json, "excludes"));
    for (size_t i = 0; i < (count ? count : 1); i++) {
        const char *text = json_string_value(count ? json_array_get(names, i) : name);
        if (!text)
            return error_invalid(err, "\"names\" must hold strings");
        rule.call = seccomp_syscall_resolve_name(text);
        if (applies && rule.call == __NR_SCMP_ERROR && out->default_action == SCMP_ACT_ALLOW)
            return error_invalid(
                err, "libseccomp knows no call \"%.64s\", so it would stay allowed; correct or drop it", text);
        if (!applies || rule.call == __NR_SCMP_ERROR)
            continue;
        if (out->rule_count == RULES_MAX)
            return error_invalid(err, "more than the limit of %d rules", RULES_MAX);
        *APPEND(out->rules, out->rule_count) = rule;
    }
    return true;
}

static bool read_rule(const json_t *json, struct seccomp_profile *out, struct error *err)
{
    struct seccomp_rule rule = {0};
    if (!check_keys(json, rule_keys, err) || !read_action(json, "action", "errnoRet", &rule.action, err))
        return false;
    static const char *const scopes[] = {"includes", "excludes"};
    for (size_t i = 0; i < COUNT_OF(scopes); i++) {
        const json_t *scope = json_object_get(json, scopes[i]);
        if (json_is_object(scope) && !check_keys(scope, scope_keys, err))
            return error_wrap(err, "%s", scopes[i]);
    }

    const json_t *args = json_object_get(json, "args");
    OWNED_MEMORY struct scmp_arg_cmp *conditions = xcalloc(json_array_size(args) + 1, sizeof(*conditions));
    unsigned tested = 0;
    bool alternatives = false;
    for (size_t i = 0; i < json_array_size(args); i++) {
        if (!read_condition(json_array_get(args, i), &conditions[i], err))
            return error_wrap(err, "args[%zu]", i);
        alternatives |= (tested >> conditions[i].arg) & 1;
        tested |= 1U << conditions[i].arg;
    }
    if (!alternatives) {
        rule.condition_count = (unsigned)json_array_size(args);
        memcpy(rule.conditions, conditions, rule.condition_count * sizeof(*conditions));
        return add_for_names(json, rule, out, err);
    }
    /* In Docker, testing an argument twice makes each condition a rule of its own. */
    rule.condition_count = 1;
    for (size_t i = 0; i < json_array_size(args); i++) {
        rule.conditions[0] = conditions[i];
        if (!add_for_names(json, rule, out, err))
            return false;
    }
    return true;
}

bool seccomp_profile_read(const json_t *json, struct seccomp_profile *out, struct error *err)
{
    if (!check_keys(json, profile_keys, err) ||
        !read_action(json, "defaultAction", "defaultErrnoRet", &out->default_action, err) ||
        !read_architectures(json, out, err))
        return false;
    const json_t *rules = json_object_get(json, "syscalls");
    for (size_t i = 0; i < json_array_size(rules); i++)
        if (!read_rule(json_array_get(rules, i), out, err))
            return error_wrap(err, "syscalls[%zu]", i);
    return true;
}

void seccomp_profile_cleanup(struct seccomp_profile *profile)
{
    free(profile->rules);
    free(profile->other_architectures);
    *profile = (struct seccomp_profile){0};
}
