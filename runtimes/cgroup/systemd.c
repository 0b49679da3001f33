#include "runtimes/cgroup/systemd.h"

#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/process.h"
#include "runtimes/cgroup/control_files.h"

#define PATIENCE_MS (30 * SECOND_MS)

bool systemd_is_running(void)
{
    return file_exists("/run/systemd/system");
}

/* Where this user's systemd listens. XDG_RUNTIME_DIR is not used: cron does not set it, and after su it is another
 * user's. */
static char *runtime_folder(void)
{
    return xasprintf("/run/user/%u", (unsigned)geteuid());
}

/* Runs systemctl or busctl against the user's systemd or the system's. `answer`, which may be NULL, gets its stdout. */
static bool ask(const char *program, bool user, const char *const *arguments, struct buffer *answer, struct error *err)
{
    OWNED_MEMORY char *path = program_find(program);
    OWNED_MEMORY char *runtime = runtime_folder();
    if (!path)
        return error_set(err, "%s is not installed", program);
    OWNED(strings) struct strings argv = {0};
    OWNED(strings) struct strings env = {0};
    strings_add_all(&argv, path, user ? "--user" : "--system");
    strings_extend(&argv, arguments);
    strings_addf(&env, "XDG_RUNTIME_DIR=%s", runtime);
    OWNED(process_result) struct process_result result = {0};
    if (!process_run(&argv, &env, NULL, PATIENCE_MS, &result, err))
        return false;
    if (answer)
        buffer_add(answer, buffer_text(&result.out));
    return result.exit_code == 0 || error_set(err, "%.200s", buffer_text(&result.err));
}

bool systemd_delegates(const char *folder)
{
    char mark;
    if (getxattr(folder, "user.delegate", &mark, 1) == 1)
        return mark == '1';
    /* Before version 251, systemd sets no such attribute, so it has to be asked. That is done only for a service. A
     * scope is taken as not delegated, which only means that this process moves to a scope of its own. */
    OWNED(buffer) struct buffer answer = {0};
    const char *const question[] = {"show", "--property=Delegate", "--", basename(folder), NULL};
    return ends_with(folder, ".service") &&
           ask("systemctl", strstr(folder, "/user@"), question, &answer, IGNORED_ERROR) &&
           starts_with(buffer_text(&answer), "Delegate=yes");
}

/* Asks systemd to move this process into a new delegated scope. It takes a D-Bus call, because systemd-run can only
 * start a new process in one, and a user may not move a process out of a system service such as cron. */
static bool start_scope(const char *name, bool user, struct error *err)
{
    OWNED_MEMORY char *pid = xasprintf("%d", getpid());
    // clang-format off
    const char *const call[] = {
        "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
        "StartTransientUnit", "ssa(sv)a(sa(sv))", name, "fail",
        "4",
        "Description", "s", "sandbatch and its sandboxes",
        "PIDs", "au", "1", pid,
        "Delegate", "b", "true",
        "CollectMode", "s", "inactive-or-failed",
        "0", NULL};
    // clang-format on
    return ask("busctl", user, call, NULL, err) || error_wrap(err, "systemd gave no scope");
}

/* systemd answers before it has moved the process. Returns the scope's folder once it has. */
static char *await_move(const char *name, struct error *err)
{
    const int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS;
    for (int64_t round = 0; clock_steady_ms() < deadline_ms; round++) {
        OWNED_MEMORY char *folder = cgroup_own_folder(CGROUP_MOUNT, "");
        if (folder && ends_with(folder, name))
            return TAKE(folder);
        clock_sleep_ms(1 + round / 16);
    }
    error_set(err, "systemd did not move this process into %s (its journal says why)", name);
    return NULL;
}

char *systemd_enter_scope(struct error *err)
{
    const bool user = geteuid() != 0;
    OWNED_MEMORY char *runtime = runtime_folder();
    OWNED_MEMORY char *bus = path_join(runtime, "bus");
    if (!systemd_is_running()) {
        error_set(err, "there is no systemd to ask for a scope");
        return NULL;
    }
    if (user && !file_exists(bus)) {
        error_set(err, "this user has no systemd manager to ask for a scope (%s is missing)", bus);
        return NULL;
    }
    char unique[9];
    random_hex(unique, sizeof(unique) - 1);
    OWNED_MEMORY char *name = xasprintf("sandbatch-%d-%s.scope", getpid(), unique);
    return start_scope(name, user, err) ? await_move(name, err) : NULL;
}
