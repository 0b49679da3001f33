#include "runtimes/attempt/job_message.h"

#include <inttypes.h>
#include <string.h>

#include "jobs/base/environment.h"
#include "runtimes/attempt/artifacts.h"
#include "runtimes/attempt/shell_words.h"
#include "runtimes/attempt/step_message.h"
#include "runtimes/images/rooted.h"
#include "runtimes/images/setup_root.h"
#include "runtimes/sandbox/profile.h"

static void add_each(struct buffer *fields, const char *name, const struct strings *values)
{
    for (size_t i = 0; i < values->count; i++)
        fields_add(fields, name, "%s", values->items[i]);
}

/* `sh -c "./run.sh x"` and `sh -c "python3 x.py"` need no shell. Without one, the guest can run a script from a
 * noexec mount through its interpreter, and can use a waiting Python. A line with quotes goes as words only to that
 * Python, and to the shell if it declines. */
static void add_command(struct buffer *fields, const struct strings *command, const struct strings *env,
                        const char *workdir)
{
    OWNED(strings) struct strings words = {0};
    const bool by_shell =
        command->count == 3 && same_text(command->items[0], "sh") && same_text(command->items[1], "-c");
    const char *line = by_shell ? command->items[2] : "";
    bool simple = (starts_with(line, "./") || starts_with(line, "python3 ")) && shell_words(line, &words);
    const bool plain = simple && !strpbrk(line, "'\"\t\n");
    for (size_t i = 0; i < env->count && !plain; i++)
        simple = simple && shell_ignores_variable(env->items[i]);

    add_each(fields, "arg", plain ? &words : command);
    if (simple && !plain)
        add_each(fields, "word", &words);
    if (simple) /* as a shell does */
        fields_add(fields, "env", "PWD=%s", workdir ? workdir : "/workspace");
}

static void add_environment(struct buffer *fields, const struct attempt *attempt, const struct sandbox *box,
                            bool compiling)
{
    OWNED(strings) struct strings env = {0};
    OWNED(strings) struct strings gateway = {0};
    strings_addf(&env, "SANDBATCH_JOB_ID=%" PRId64, attempt->job_id);
    strings_addf(&env, "SANDBATCH_ATTEMPT=%" PRId64, attempt->number);
    if (attempt->spec->state)
        strings_add(&env, "SANDBATCH_STATE=/workspace/" STATE_FOLDER);
    if (!compiling)
        gateway_describe(attempt->spec, &box->env, fields, &gateway);
    environment_merge(&env, &attempt->spec->env);
    if (profile_mount_at(box->profile, SETUP_FOLDER))
        setup_extend_paths(&env);
    if (environment_get(&env, "PYTHONPATH"))
        sandbox_extend_python_path(&env);
    environment_merge(&env, &gateway);
    for (size_t i = 0; i < attempt->spec->env.count; i++) /* the guest unsets these among the sandbox's own */
        if (!strchr(attempt->spec->env.items[i], '='))
            fields_add(fields, "env", "%s", attempt->spec->env.items[i]);
    add_each(fields, "env", &env);
}

int64_t job_timeout_ms(const struct spec *spec, bool compiling)
{
    return compiling && spec->compile_timeout_ms ? spec->compile_timeout_ms : spec->limits.timeout_ms;
}

void job_message_write(const struct attempt *attempt, const struct sandbox *box, bool compiling, struct buffer *fields)
{
    const struct spec *spec = attempt->spec;
    const struct limits *limits = &spec->limits;
    const int64_t timeout_ms = job_timeout_ms(spec, compiling), grace_ms = compiling ? 0 : limits->grace_ms;
    if (spec->builds_setup && spec->root)
        step_message_write(spec, box->image, fields);
    if (spec->step != STEP_PUT && spec->step != STEP_GET && !spec_is_dockerfile_step(spec))
        add_command(fields, compiling ? &spec->compile : &spec->command, &spec->env, box->profile->workdir);
    add_environment(fields, attempt, box, compiling);
    if (attempt->terminal)
        terminal_describe(attempt->terminal, fields);
    else if (spec->has_stdin && !compiling)
        fields_add(fields, "stdin", "/workspace/" PACK_STDIN_PATH);
    if (spec->keeps_processes)
        fields_add(fields, "keep_processes", "1");
    if (spec->session && !compiling)
        fields_add(fields, "session", "1");
    if (spec->state)
        fields_add(fields, "state", "%s", STATE_FOLDER);
    if (spec->state_always)
        fields_add(fields, "state_always", "1");
    fields_add(fields, "timeout_ms", "%" PRId64, timeout_ms);
    fields_add(fields, "grace_ms", "%" PRId64, grace_ms);
    if (box->duties.limit_cpu_time)
        fields_add(fields, "cpu_limit_s", "%" PRId64, (timeout_ms + grace_ms) / 1000 * limits->cpu_millis / 1000 + 2);
    if (attempt->only_compiles) {
        fields_add(fields, "collect", ".");
        fields_add(fields, "skip", ".home"); /* the compiler's cache */
    }
    if (spec->step != STEP_PUT && !compiling) /* "" is no folder */
        fields_add(fields, "collect", "%s",
                   spec->step == STEP_GET  ? spec->step_path
                   : spec->lists_artifacts ? ""
                                           : "out");
    if (spec->step_file_only)
        fields_add(fields, "file_only", "1");
    if (spec->lists_artifacts && !spec_is_dockerfile_step(spec) && (compiling || !spec->compile.count))
        fields_add(fields, "no_folders", "1");
    for (size_t i = 0; i < spec->artifacts.count && !compiling; i++)
        fields_add(fields, "fetch", "%s", spec->artifacts.items[i]);
    const bool image_has_out = box->image && folder_has(box->image->root, "workspace/out");
    fields_add(fields, "changes_only", "%d",
               spec->step == STEP_COMMAND || attempt->only_compiles || (image_has_out && spec->step != STEP_GET));
    fields_add(fields, "artifacts_bytes", "%" PRId64, limits->artifacts_bytes);
    fields_add(fields, "artifacts_files", "%d", ARTIFACT_FILES_MAX);
}
