/* Decides which steps of a kept sandbox belong to its Python session. Such a step either runs in the session or is
 * refused with the cause. It never runs in another interpreter, where its variables would silently be lost. */
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtimes/guest/guest.h"

/* A session's output is live already, it writes no bytecode, and it prints no banner. */
#define HARMLESS_OPTIONS "uBq"
#define RUN_BESIDE "put `env` before the command to run it beside the session"

/* python, python3 or python3.11, in any folder. */
static bool is_python(const char *program)
{
    const char *slash = strrchr(program, '/'), *name = slash ? slash + 1 : program;
    if (!starts_with(name, "python"))
        return false;
    const char *version = name + strlen("python");
    return !version[strspn(version, "0123456789.")];
}

/* Writes the command without its options to `plain`: `PYTHON -c CODE ARG...`, `PYTHON FILE ARG...` or `PYTHON -
 * ARG...`. *unfit is then an option that a running interpreter cannot take, or NULL. False if it has no code to run. */
static bool strip_options(const struct strings *argv, struct strings *plain, const char **unfit)
{
    char **word = argv->items;
    strings_add(plain, *word++);
    for (*unfit = NULL; *word && (*word)[0] == '-' && (*word)[1]; word++) {
        if (same_text(*word, "--")) {
            word++;
            break;
        }
        const char *letters = *word + 1;
        const size_t flag_count = strcspn(letters, "cmWX-hV?");
        const char last = letters[flag_count];
        if (last && !strchr("cWX", last)) /* a module, help or the version */
            return false;
        if (strspn(letters, HARMLESS_OPTIONS) < flag_count || last == 'W' || last == 'X')
            *unfit = *word;
        if (!last)
            continue;
        const char *value = letters + flag_count + 1;
        if (!*value)
            value = *++word;
        if (!value)
            return false;
        if (last == 'c') {
            strings_add_all(plain, "-c", value);
            strings_extend(plain, (const char *const *)word + 1);
            return true;
        }
    }
    strings_add(plain, *word ? *word++ : "-");
    strings_extend(plain, (const char *const *)word);
    struct stat about;
    return same_text(plain->items[1], "-") || (stat(plain->items[1], &about) == 0 && !S_ISDIR(about.st_mode));
}

bool session_is_meant(const struct strings *argv)
{
    OWNED(strings) struct strings plain = {0};
    const char *unfit;
    /* -IS asks for a bare, isolated interpreter. MCP's list_files uses it to leave the session alone. */
    if (same_text(argv->items[1], "-IS"))
        return false;
    return is_python(argv->items[0]) && strip_options(argv, &plain, &unfit);
}

/* Equal for two names of one Python: its virtual environment, or else its real path. NULL if there is none. */
static char *find_installation(const struct launch *plan)
{
    OWNED_MEMORY char *path = find_program(plan->argv->items[0], plan->env);
    if (!path)
        return NULL;
    OWNED_MEMORY char *folder = xstrdup(path);
    OWNED_MEMORY char *settings = path_join(dirname(folder), "../pyvenv.cfg");
    return realpath(file_exists(settings) ? settings : path, NULL);
}

bool session_adopt(struct guest *guest, const struct launch *plan, struct child *out, int64_t *spent_ms,
                   struct buffer *refusal)
{
    OWNED(strings) struct strings plain = {0};
    const char *unfit;
    strip_options(plan->argv, &plain, &unfit);
    OWNED_MEMORY char *python = find_installation(plan);
    if (!python) /* it fails as any missing command does */
        return false;
    if (unfit) {
        buffer_printf(refusal, "a Python session cannot take the option %s; leave it out, or " RUN_BESIDE, unfit);
        return false;
    }
    if (guest->resident.pid && !same_text(python, guest->session_python)) {
        buffer_printf(refusal, "the session runs another Python than %s; " RUN_BESIDE, plain.items[0]);
        return false;
    }

    OWNED(buffer) struct buffer problem = {0};
    if (!guest->resident.pid && !interpreter_start_session(guest, plan, &problem)) {
        buffer_printf(refusal, "no Python session could be started: %s", problem.size ? problem.data : "Python ended");
        return false;
    }
    free(guest->session_python);
    guest->session_python = TAKE(python);

    struct launch step = *plan;
    step.argv = &plain;
    resident_call(guest);
    if (interpreter_adopt(guest, &step, out, spent_ms))
        return true;
    buffer_add(refusal, "the Python session has ended since the last step; the next step starts a new one");
    return false;
}
