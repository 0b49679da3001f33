#include "runtimes/images/host_programs.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "jobs/policy/private_files.h"

enum { FOLDERS_MAX = 16 };

/* The sandbox has its own, or they hold the machine's secrets and sockets. */
static const char *const barred[] = {"/proc", "/sys", "/dev", "/etc", "/run", "/var/run", "/workspace"};
/* These may hold such a folder, but not be one. */
static const char *const too_wide[] = {"/home", "/root", "/tmp", "/var", "/var/tmp"};

/* Searched after PATH, which may lack them or have only a version manager's stand-ins. */
static const char *const usual_places[] = {
    "~/.pyenv/versions/*/bin",
    "~/.nvm/versions/node/*/bin",
    "~/.rustup/toolchains/*/bin",
    "~/.rbenv/versions/*/bin",
    "~/.cargo/bin",
    "~/.local/bin",
    "~/*conda*/bin",
    "~/miniforge*/bin",
    "~/go/bin",
    "/usr/local/*/bin",
    "/opt/*/bin",
    "/snap/bin",
};

static bool is_barred(const char *path)
{
    bool found = same_text(path, "/") || (starts_with(path, "/home/") && !strchr(path + strlen("/home/"), '/'));
    for (size_t i = 0; i < COUNT_OF(barred); i++)
        found |= path_is_within(path, barred[i]);
    for (size_t i = 0; i < COUNT_OF(too_wide); i++)
        found |= same_text(path, too_wide[i]);
    return found;
}

static bool check_folder(const char *folder, const struct config *config, struct error *err)
{
    OWNED_MEMORY char *home = realpath(config->home, NULL);
    OWNED_MEMORY char *real = realpath(folder, NULL);
    struct stat info;
    if (!real || stat(real, &info) != 0)
        return error_invalid(err, "%s; correct it or remove it", strerror(errno));
    if (is_barred(folder) || is_barred(real))
        return error_invalid(err, "that is a folder of the system, or a whole home; name the program's own folder");
    if (path_is_within(home, real) || path_is_within(real, home))
        return error_invalid(err, "it would show jobs the home folder %s", config->home);
    OWNED(private_files) struct private_files *private = private_files_load(config->home);
    for (size_t i = 0; i < private->credential_count; i++)
        if (path_is_within(private->credentials[i].path, real))
            return error_invalid(err, "it would show jobs the credential in %s", private->credentials[i].path);
    if (!S_ISDIR(info.st_mode) || (info.st_mode & 05) != 05)
        return error_invalid(err, "it must be a folder that every user may read, as after `chmod -R o+rX`");
    return true;
}

static void list_folders(const json_t *list, struct strings *out)
{
    json_to_strings(list, out);
    for (size_t i = 0; i < out->count; i++)
        if (ends_with(out->items[i], "/"))
            out->items[i][strlen(out->items[i]) - 1] = '\0';
}

bool host_programs_add(const struct config *config, const struct policy *policy, struct image *image, struct error *err)
{
    const json_t *settings = json_object_get(policy->json, "host_image");
    OWNED(strings) struct strings folders = {0};
    OWNED(strings) struct strings path = {0};
    list_folders(json_object_get(settings, "folders"), &folders);
    list_folders(json_object_get(settings, "path"), &path);
    for (size_t i = 0; i < folders.count; i++) {
        OWNED_MEMORY char *bin = path_join(folders.items[i], "bin");
        if (!json_object_get(settings, "path"))
            strings_add(&path, file_exists(bin) ? bin : folders.items[i]);
    }

    if (folders.count > FOLDERS_MAX)
        return error_invalid(err, "the policy \"%s\" has more than %d host_image.folders; name one that holds several",
                             policy->name, FOLDERS_MAX);
    strings_sort(&folders); /* so that one comes before those in it, which it shows already */
    for (size_t i = 0; i < folders.count; i++) {
        if (!check_folder(folders.items[i], config, err))
            return error_wrap(err, "the policy \"%s\" has %s in host_image.folders", policy->name, folders.items[i]);
        if (!path_is_within_any(folders.items[i], &image->binds))
            strings_add(&image->binds, folders.items[i]);
    }
    for (size_t i = 0; i < path.count; i++)
        if (!path_is_within_any(path.items[i], &image->binds))
            return error_invalid(err,
                                 "the policy \"%s\" has %s in host_image.path, and no folder that holds it in "
                                 "host_image.folders",
                                 policy->name, path.items[i]);
    OWNED_MEMORY char *joined = strings_join(&path, ":");
    if (path.count)
        strings_addf(&image->env, "PATH=%s:" IMAGE_DEFAULT_PATH, joined);
    return true;
}

static void list_places(struct strings *places)
{
    OWNED_MEMORY char *path = xasprintf("%s:" IMAGE_DEFAULT_PATH, getenv("PATH") ? getenv("PATH") : "");
    for (char *rest = path, *place; (place = strsep(&rest, ":"));)
        if (*place == '/' && !ends_with(place, "/shims") && !ends_with(place, "/.cargo/bin"))
            strings_add(places, place);
    for (size_t i = 0; i < COUNT_OF(usual_places); i++) {
        glob_t found = {0};
        if (glob(usual_places[i], GLOB_TILDE, NULL, &found) == 0)
            strings_extend(places, (const char *const *)found.gl_pathv);
        globfree(&found);
    }
}

char *host_programs_hint(const char *command)
{
    OWNED(strings) struct strings places = {0};
    list_places(&places);
    for (size_t i = 0; i < places.count; i++) {
        /* The command is the job's word, and must not make this a way to ask which files the host has. */
        OWNED_MEMORY char *candidate = path_join(places.items[i], basename(command));
        if (strchr(command, '/') && !same_text(command, candidate))
            continue;
        OWNED_MEMORY char *real = realpath(candidate, NULL);
        struct stat info;
        if (!real || stat(real, &info) != 0 || !S_ISREG(info.st_mode) || access(real, X_OK) != 0)
            continue;
        /* What is in the image's own PATH is missed only where a link leads out of /usr. */
        OWNED_MEMORY char *listed = xasprintf(":%s:", places.items[i]);
        bool in_image = strstr(":" IMAGE_DEFAULT_PATH ":", listed);
        if (in_image && (path_is_within(real, "/usr") || same_text(real, candidate)))
            return NULL;
        const char *program = in_image ? real : candidate;
        OWNED_MEMORY char *folder = xstrndup(program, (size_t)(basename(program) - program - 1));
        if (ends_with(folder, "/bin") && strlen(folder) > strlen("/bin"))
            folder[strlen(folder) - strlen("/bin")] = '\0';
        return xasprintf("the host has it as %s, which jobs get from a policy with `host_image: {folders: [%s]}`",
                         program, folder);
    }
    return NULL;
}

char *host_programs_hint_for_line(const char *line)
{
    OWNED_MEMORY char *text = xstrdup(line);
    char *end = strrchr(text, ':');
    if (!end)
        return NULL;
    *end = '\0';
    /* env quotes the name, in ASCII or not. */
    static const char quotes[] = "'\u2018\u2019";
    char *name = strrchr(text, ' ') ? strrchr(text, ' ') + 1 : text;
    name += strspn(name, quotes);
    name[strcspn(name, quotes)] = '\0';
    return host_programs_hint(name);
}
