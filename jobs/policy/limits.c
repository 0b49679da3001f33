#include "jobs/policy/limits.h"

/* Grown limits come in steps, so that similar jobs fit the same warm sandboxes. */
#define MEMORY_STEP_BYTES (256 * MIB)

/* Both tables are in the order of struct limits. */
static const struct field fields[] = {
    FIELD("timeout", &shape_duration, "Wall time that the command may take, such as 90s or 1h"),
    FIELD("memory", SHAPE(.kind = SHAPE_SIZE, .least = MEMORY_LEAST_BYTES),
          "Memory, with no swap; it counts the files that are kept in memory"),
    FIELD("cpus", SHAPE(.kind = SHAPE_CPUS, .least = 10), "CPU time, in CPUs, such as 0.5 or 2"),
    FIELD("pids", &shape_count, "Processes and threads at once"),
    FIELD("disk", SHAPE(.kind = SHAPE_SIZE, .least = 4 * KIB), "What the job may write in each writable mount"),
    FIELD("stdout", &shape_size, "How much of stdout is kept"),
    FIELD("stderr", &shape_size, "How much of stderr is kept"),
    FIELD("artifacts", &shape_size, "Total size of the files in out/"),
    FIELD("grace", SHAPE(.kind = SHAPE_DURATION), "At a time-out or a cancel, the time from SIGTERM to the kill"),
    FIELD("stack", SHAPE(.kind = SHAPE_SIZE, .least = MIB), "The stack of each process; default: the runtime's, 8M"),
    {0},
};

static const struct {
    const char *name;
    size_t offset;
} members[] = {
#define MEMBER(name)                         \
    {                                        \
#name, offsetof(struct limits, name) \
    }
    MEMBER(timeout_ms),   MEMBER(memory_bytes), MEMBER(cpu_millis),      MEMBER(pids),     MEMBER(disk_bytes),
    MEMBER(stdout_bytes), MEMBER(stderr_bytes), MEMBER(artifacts_bytes), MEMBER(grace_ms), MEMBER(stack_bytes),
#undef MEMBER
};

const struct shape limits_shape = {.kind = SHAPE_RECORD, .fields = fields};

static int64_t *member(struct limits *limits, size_t index)
{
    return (int64_t *)((char *)limits + members[index].offset);
}

static int64_t value_of(const struct limits *limits, size_t index)
{
    return *(const int64_t *)((const char *)limits + members[index].offset);
}

static bool is_unset(const struct limits *limits, size_t index)
{
    return members[index].offset == offsetof(struct limits, stack_bytes) && !limits->stack_bytes;
}

/* Without a maximum of its own, a stack may be as large as memory. */
static int64_t maximum_of(const struct limits *max, size_t index)
{
    return is_unset(max, index) ? max->memory_bytes : value_of(max, index);
}

void limits_apply(struct limits *limits, const json_t *given)
{
    for (size_t i = 0; i < COUNT_OF(members); i++)
        *member(limits, i) = json_integer_at(given, fields[i].name, value_of(limits, i));
}

void limits_clamp(struct limits *limits, const struct limits *max)
{
    for (size_t i = 0; i < COUNT_OF(members); i++)
        *member(limits, i) = min64(value_of(limits, i), maximum_of(max, i));
}

bool limits_check(const json_t *given, const struct node *node, const struct limits *max, const char *policy,
                  struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        const char *name = fields[i].name;
        if (json_integer_at(given, name, 0) <= maximum_of(max, i))
            continue;
        OWNED_MEMORY char *asked = schema_number_text(fields[i].shape, json_integer_at(given, name, 0));
        OWNED_MEMORY char *most = schema_number_text(fields[i].shape, maximum_of(max, i));
        return node_error_as(node_at_key(node, name), err, CODE_NOT_PERMITTED,
                             "%s: %s is more than the %s that policy \"%s\" allows; ask for "
                             "less, or use a policy with a higher max.%s",
                             name, asked, most, policy, name);
    }
    return true;
}

bool limits_fit_memory(struct limits *limits, struct chosen_limits chosen, int64_t footprint_bytes, bool files_on_disk,
                       const struct limits *max, const char *policy, struct error *err)
{
    bool large_disk = limits->disk_bytes > SMALL_DISK_BYTES;
    int64_t files = footprint_bytes / MIB * MIB;
    int64_t disk = large_disk && chosen.disk ? limits->disk_bytes : 0;
    int64_t least = MEMORY_LEAST_BYTES + files + disk;
    if (!files_on_disk && least > (chosen.memory ? limits->memory_bytes : max->memory_bytes)) {
        OWNED_MEMORY char *held =
            !disk    ? xasprintf("%s of code and inputs", size_text(files).text)
            : !files ? xasprintf("a disk of %s", size_text(disk).text)
                     : xasprintf("%s of code and inputs and a disk of %s", size_text(files).text, size_text(disk).text);
        if (least > max->memory_bytes)
            return error_as(
                err, CODE_NOT_PERMITTED,
                "on this runtime files live in memory, and holding %s takes %s, more than the %s that policy "
                "\"%s\" allows; use a policy with a higher max.memory",
                held, size_text(least).text, size_text(max->memory_bytes).text, policy);
        return error_invalid(
            err,
            "memory: %s is too low, as on this runtime files live in memory and it must hold %s; set memory to "
            "at least %s, or leave it unset",
            size_text(limits->memory_bytes).text, held, size_text(least).text);
    }
    bool crowded = files + (large_disk ? limits->disk_bytes : 0) > limits->memory_bytes / 2;
    if (!chosen.memory && (crowded || least > limits->memory_bytes)) {
        int64_t wanted = limits->memory_bytes + files + limits->disk_bytes;
        int64_t steps = (wanted + MEMORY_STEP_BYTES - 1) / MEMORY_STEP_BYTES;
        limits->memory_bytes = min64(steps * MEMORY_STEP_BYTES, max->memory_bytes);
    }
    return true;
}

json_t *limits_to_settings(const struct limits *limits)
{
    json_t *json = json_object();
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (!is_unset(limits, i))
            json_object_set_new_nocheck(json, fields[i].name, json_integer(value_of(limits, i)));
    return json;
}

json_t *limits_to_json(const struct limits *limits)
{
    json_t *json = json_object();
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (!is_unset(limits, i))
            json_object_set_new_nocheck(json, members[i].name, json_integer(value_of(limits, i)));
    if (!limits->grace_ms) /* so that a `key` still finds the job that an older release stored */
        json_object_del(json, "grace_ms");
    return json;
}

struct limits limits_from_json(const json_t *json)
{
    struct limits limits = {0};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        *member(&limits, i) = json_integer_at(json, members[i].name, 0);
    return limits;
}
