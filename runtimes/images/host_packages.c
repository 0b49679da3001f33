#include "runtimes/images/host_packages.h"

#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/units.h"
#include "jobs/manifest/apt.h"
#include "runtimes/guest/layer.h"
#include "runtimes/images/rooted.h"

#define SOURCES "/etc/apt/{sources.list,sources.list.d/*.list,sources.list.d/*.sources}"
#define KEYS "/etc/apt/{trusted.gpg,trusted.gpg.d/*,keyrings/*}"

static const char *const folders[] = {"/etc/apt/apt.conf.d/",
                                      "/etc/apt/preferences.d/",
                                      "/etc/apt/sources.list.d/",
                                      "/etc/default/",
                                      "/opt/",
                                      "/run/lock/",
                                      "/srv/",
                                      "/var/cache/apt/archives/partial/",
                                      "/var/cache/debconf/",
                                      "/var/lib/apt/lists/partial/",
                                      "/var/lib/ucf/",
                                      "/var/log/apt/"};

static void end_entry(struct buffer *entry, struct buffer *out)
{
    if (entry->size && !apt_source_has_login(entry->data))
        buffer_printf(out, "%s\n", entry->data);
    buffer_resize(entry, 0);
}

void apt_sources_without_logins(const char *text, bool is_deb822, struct buffer *out)
{
    OWNED_MEMORY char *copy = xstrdup(text);
    OWNED(buffer) struct buffer entry = {0};
    buffer_add(&entry, "");
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        const bool is_blank = !line[strspn(line, " \t\r")];
        if (!is_blank && line[strspn(line, " \t")] != '#')
            buffer_printf(&entry, "%.*s\n", (int)strcspn(line, "#"), line);
        if (is_blank || !is_deb822)
            end_entry(&entry, out);
    }
    end_entry(&entry, out);
}

/* Files that lie over the host's. Only its root may open the locks, and the overrides of owners name its users. The
 * triggers that are dropped would index the whole host, or talk to a service that does not run. */
static bool cover_database(const char *root, struct error *err)
{
    OWNED(buffer) struct buffer all = {0};
    OWNED(buffer) struct buffer triggers = {0};
    struct error missing;
    file_read(DPKG_FOLDER "/triggers/File", MIB, &all, &missing);
    for (char *rest = all.data, *line; (line = strsep(&rest, "\n"));)
        if (*line && !strstr(line, " man-db") && !strstr(line, " dbus") && !strstr(line, " systemd"))
            buffer_printf(&triggers, "%s\n", line);
    const char *const files[][2] = {{"lock", ""},
                                    {"lock-frontend", ""},
                                    {"triggers/Lock", ""},
                                    {"statoverride", ""},
                                    {"triggers/File", buffer_text(&triggers)}};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        /* The guest reads the first. The second is where a layer's files join them: see layered.c. */
        OWNED_MEMORY char *path = xasprintf(OWN_FILES_FOLDER DPKG_FOLDER "/%s", files[i][0]);
        if (!rooted_write(root, path, files[i][1], err) ||
            !rooted_write(root, path + strlen(OWN_FILES_FOLDER), files[i][1], err))
            return false;
    }
    return true;
}

/* Only a file that anyone may read. */
static bool copy_file(const char *root, const char *path, struct error *err)
{
    OWNED(buffer) struct buffer text = {0};
    OWNED(buffer) struct buffer kept = {0};
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode) || !(about.st_mode & S_IROTH))
        return true;
    if (!file_read(path, 64 * MIB, &text, err))
        return false;
    if (starts_with(path, "/etc/apt/sources."))
        apt_sources_without_logins(buffer_text(&text), ends_with(path, ".sources"), &kept);
    else
        buffer_append(&kept, buffer_text(&text), text.size);
    OWNED_MEMORY char *copy = xasprintf("%s%s", root, path);
    return rooted_write(root, path, "", err) && file_write(copy, buffer_text(&kept), kept.size, 0644, err);
}

static bool copy_files(const char *root, const char *pattern, struct error *err)
{
    glob_t found = {0};
    glob(pattern, GLOB_BRACE, NULL, &found);
    bool copied = true;
    for (size_t i = 0; copied && i < found.gl_pathc; i++)
        copied = copy_file(root, found.gl_pathv[i], err);
    globfree(&found);
    return copied;
}

/* `name` is passwd or group. */
static bool add_standard_accounts(const char *root, const char *name, struct error *err)
{
    OWNED_MEMORY char *own_path = xasprintf("%s/etc/%s", root, name);
    OWNED_MEMORY char *standard_path = xasprintf("/usr/share/base-passwd/%s.master", name);
    OWNED(buffer) struct buffer own = {0};
    OWNED(buffer) struct buffer standard = {0};
    buffer_add(&own, "\n");
    if (!file_read(own_path, MIB, &own, err) ||
        (file_exists(standard_path) && !file_read(standard_path, MIB, &standard, err)))
        return false;
    for (char *rest = standard.data, *line; (line = strsep(&rest, "\n"));) {
        OWNED_MEMORY char *start = xasprintf("\n%.*s:", (int)strcspn(line, ":"), line);
        if (*line && !strstr(own.data, start))
            buffer_printf(&own, "%s\n", line);
    }
    return file_write(own_path, own.data + 1, own.size - 1, 0644, err);
}

void host_packages_stamp(struct buffer *stamp)
{
    file_append_stamp(stamp, "/etc/apt/sources.list");
    file_append_stamp(stamp, "/etc/apt/sources.list.d");
}

bool host_packages_copy(const char *root, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        OWNED_MEMORY char *inside = xasprintf("%s%s", root, folders[i]);
        if (!rooted_make_parents(inside, err))
            return false;
    }
    OWNED_MEMORY char *run = path_join(root, "var/run");
    OWNED_MEMORY char *lock = path_join(root, "var/lock");
    if (symlink("/run", run) != 0 || symlink("/run/lock", lock) != 0)
        return error_errno(err, "cannot make %s", run);
    return copy_files(root, SOURCES, err) && copy_files(root, KEYS, err) && cover_database(root, err) &&
           add_standard_accounts(root, "passwd", err) && add_standard_accounts(root, "group", err);
}
