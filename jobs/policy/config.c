#include "jobs/policy/config.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/environment.h"
#include "jobs/base/files.h"
#include "jobs/policy/network_rules.h"
#include "jobs/policy/runtime.h"

bool retention_age_check(const char *text, struct error *err)
{
    bool bare = !text[strspn(text, "0123456789.")], zero = !text[strspn(text, "0.")];
    return !bare || zero ||
           error_invalid(err, "%s has no unit; write %sd for days, or %sh for hours", text, text, text);
}

static const struct field retention_fields[] = {
    FIELD("older_than", SHAPE(.kind = SHAPE_DURATION, .least = 1, .check = retention_age_check),
          "gc removes jobs that finished longer ago than this"),
    FIELD("keep", SHAPE(.kind = SHAPE_INTEGER), "gc keeps this many of the newest finished jobs"),
    {0},
};

static bool check_proxy_url(const char *text, struct error *err)
{
    struct url url;
    if (strchr(text, '@'))
        return error_invalid(err, "the URL cannot hold a password; give `credential: {env: NAME}` or `{file: PATH}`");
    return (url_parse(text, &url, err) && !url.tls && (!*url.rest || same_text(url.rest, "/"))) ||
           error_invalid(err, "write the proxy's URL like http://proxy.example.org:3128");
}

static bool check_absolute(const char *path, struct error *err)
{
    return path[0] == '/' || error_invalid(err, "give the whole path, starting with /");
}

static const struct field login_fields[] = {
    FIELD("env", &shape_word, "A variable in the worker's environment that holds USER:PASSWORD"),
    FIELD("file", CHECKED_TEXT(check_absolute), "A file that holds it"),
    {0},
};

static const struct field proxy_fields[] = {
    REQUIRED_FIELD("url", CHECKED_TEXT(check_proxy_url), "Its address, such as http://proxy.example.org:3128"),
    FIELD("no_proxy", LIST_OF(CHECKED_TEXT(host_pattern_check)), "Hosts that the gateway reaches directly"),
    FIELD("credential", RECORD_OF(login_fields), "Where its user name and password are"),
    {0},
};

#define RUNTIME_FIELD(name) FIELD(#name, &runtime_##name##_settings, "The " #name " runtime"),

static const struct field fields[] = {
    FIELD("allowed_policies", &shape_words, "Policies that a manifest may name; default: strict and your own"),
    FIELD("allow_rlimits_only", &shape_boolean, "Run with rlimits alone where no cgroup can be had"),
    FIELD("on_finish", &shape_command, "A command that gets each finished job as JSON on stdin"),
    FIELD("retention", RECORD_OF(retention_fields), "What gc does when it is given no flags"),
    FIELD("max_image_size", SHAPE(.kind = SHAPE_SIZE, .least = 1), "The largest image that is pulled; default: 10G"),
    FIELD("upstream_proxy", SHAPE(.kind = SHAPE_RECORD, .fields = proxy_fields, .shorthand = "url"),
          "An HTTP proxy through which the gateway connects"),
    RUNTIMES(RUNTIME_FIELD) /* a section for each */
    {0},
};

const struct shape config_shape = {.kind = SHAPE_RECORD, .fields = fields};

/* Cron and systemd may set no HOME, so the account's entry is the last resort. */
static char *default_home(void)
{
    if (getenv_nonempty("SANDBATCH_HOME"))
        return xstrdup(getenv_nonempty("SANDBATCH_HOME"));
    if (getenv_nonempty("XDG_STATE_HOME") && starts_with(getenv_nonempty("XDG_STATE_HOME"), "/"))
        return path_join(getenv_nonempty("XDG_STATE_HOME"), "sandbatch");
    const char *user_home = getenv_nonempty("HOME");
    struct passwd entry, *found;
    char scratch[4096];
    if (!user_home && getpwuid_r(geteuid(), &entry, scratch, sizeof(scratch), &found) == 0 && found)
        user_home = found->pw_dir;
    return user_home ? path_join(user_home, ".local/state/sandbatch") : NULL;
}

/* As in http://host:8080, unix:/run/sandbatch.sock and host:8080. */
static bool is_server_address(const char *text)
{
    const char *colon = text + strcspn(text, ":/");
    if (*colon != ':')
        return false;
    const bool has_port = colon[1] && !colon[1 + strspn(colon + 1, "0123456789/")];
    return starts_with(colon, "://") || starts_with(text, "unix:") || has_port;
}

static bool settle_home(struct config *config, const char *home, struct error *err)
{
    OWNED_MEMORY char *wanted = home ? xstrdup(home) : default_home();
    if (!wanted || !*wanted)
        return error_invalid(err, "there is no folder to keep jobs in; set SANDBATCH_HOME or pass --home");
    if (is_server_address(wanted))
        return error_invalid(err,
                             "%s is a server's address, but it must be a folder of this machine; give it as "
                             "--server or SANDBATCH_URL, and a folder with such a name needs ./ in front",
                             home ? "--home" : "SANDBATCH_HOME");
    if (make_folders(wanted, 0700, err) && !(config->home = realpath(wanted, NULL)))
        error_errno(err, "cannot use %s", wanted);
    config->tmp_folder = config->home ? path_join(config->home, "tmp") : NULL;
    return (config->home && (config->only_reads || make_folders(config->tmp_folder, 0700, err))) ||
           error_set(err, "%s; set SANDBATCH_HOME or --home to a folder that you can write", err->message);
}

static json_t *read_settings(const struct config *config, struct error *err)
{
    OWNED_MEMORY char *path = path_join(config->home, "config.yaml");
    struct stat status;
    if ((lstat(path, &status) != 0 && errno == ENOENT) ||
        (config->only_reads && access(path, R_OK) != 0 && errno == EACCES))
        return json_object();
    OWNED(documents) struct documents *file = documents_read_settings(path, err);
    if (!file)
        return NULL;
    return file->count ? schema_read(&config_shape, file->roots[0], "the configuration", err) : json_object();
}

static struct config *load(const char *home, bool only_reads, struct error *err)
{
    OWNED(config) struct config *config = xcalloc(1, sizeof(*config));
    config->only_reads = only_reads;
    if (!settle_home(config, home, err) || !(config->json = read_settings(config, err)))
        return NULL;
    config->allow_rlimits_only = json_is_true(json_object_get(config->json, "allow_rlimits_only"));
    command_from_json(json_object_get(config->json, "on_finish"), &config->on_finish);
    return TAKE(config);
}

struct config *config_load(const char *home, struct error *err)
{
    return load(home, false, err);
}

struct config *config_load_to_read(const char *home, struct error *err)
{
    return load(home, true, err);
}

struct config *config_without_store(void)
{
    OWNED_MEMORY char *wanted = default_home();
    char *home = wanted ? realpath(wanted, NULL) : NULL;
    struct config *config = xcalloc(1, sizeof(*config));
    *config = (struct config){.home = home ? home : xstrdup("/dev/null"),
                              .tmp_folder = xstrdup(getenv_nonempty("TMPDIR") ? getenv_nonempty("TMPDIR") : "/tmp"),
                              .json = json_object()};
    return config;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    free(config->home);
    free(config->tmp_folder);
    json_decref(config->json);
    strings_cleanup(&config->on_finish);
    free(config);
}
