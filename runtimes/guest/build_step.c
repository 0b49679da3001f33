#include "runtimes/guest/build_step.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/environment.h"
#include "runtimes/guest/guest.h"
#include "runtimes/guest/layer.h"

#define SCRIPT "/.sandbatch-script"

enum { NOT_FOUND = 127 };

static bool make_new_folders(const struct buffer *fields, struct error *err)
{
    OWNED(strings) struct strings folders = {0};
    fields_list(fields, "new_folder", &folders);
    for (size_t i = 0; i < folders.count; i++) {
        char *path = folders.items[i];
        const char *user = strsep(&path, " ");
        struct account account;
        if (!account_find(user, &account, err) || !account_make_folders(&account, path, err))
            return false;
    }
    return true;
}

static bool make_caches(const struct buffer *fields, struct error *err)
{
    OWNED(strings) struct strings caches = {0};
    fields_list(fields, "cache", &caches);
    for (size_t i = 0; i < caches.count; i++) {
        if (!make_folders(caches.items[i], 0755, err))
            return false;
        chmod(caches.items[i], 0777);
    }
    return true;
}

/* Returns only if the command could not be started. */
static bool run(const struct buffer *fields, struct error *err)
{
    const char *workdir = fields_text(fields, "workdir");
    OWNED(strings) struct strings argv = {0};
    OWNED(strings) struct strings env = {0};
    fields_list(fields, "arg", &argv);
    fields_list(fields, "env", &env);
    if (fields_text(fields, "script")) {
        if (!file_write(SCRIPT, argv.items[0], strlen(argv.items[0]), 0755, err))
            return false;
        strings_cleanup(&argv);
        strings_add(&argv, SCRIPT);
    }
    struct account account;
    if (!account_find(fields_text(fields, "user"), &account, err) || !make_caches(fields, err) ||
        !make_folders(workdir, 0755, err))
        return false;
    if (chdir(workdir) < 0)
        return error_errno(err, "cannot enter %s", workdir);
    if (!account_become(&account, err))
        return false;
    if (!environment_get(&env, "HOME"))
        strings_addf(&env, "HOME=%s", account.home);
    OWNED_MEMORY char *program = find_program(argv.items[0], &env);
    errno = ENOENT;
    if (program)
        execve(program, argv.items, env.items);
    return error_errno(err, "cannot start %.200s", argv.items[0]);
}

static bool act(const struct buffer *fields, struct error *err)
{
    const char *action = fields_text(fields, "action");
    if (fields_text(fields, "problem"))
        return error_set(err, "%s", fields_text(fields, "problem"));
    struct stat about;
    if (lstat(WORKSPACE, &about) == 0 && about.st_mtime == MOUNT_POINT_TIME)
        rmdir(WORKSPACE);
    if (!make_new_folders(fields, err))
        return false;
    if (same_text(action, "run"))
        return run(fields, err);
    if (same_text(action, "copy"))
        return build_copy(fields, err);
    return !same_text(action, "export") || build_export(fields, err);
}

int build_step_main(char **arguments)
{
    OWNED(buffer) struct buffer fields = {0};
    for (; *arguments; arguments++) {
        char *value = *arguments;
        const char *name = strsep(&value, "=");
        fields_add(&fields, name, "%s", value ? value : "");
    }
    struct error err;
    if (act(&fields, &err))
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return same_text(fields_text(&fields, "action"), "run") ? NOT_FOUND : 1;
}
