/* The keys of a policy file. */
#include <ctype.h>
#include <string.h>

#include "jobs/base/files.h"
#include "jobs/policy/languages.h"
#include "jobs/policy/network_rules.h"
#include "jobs/policy/policy.h"
#include "jobs/policy/replay_ignore.h"
#include "jobs/policy/service_rules.h"

static bool is_made_of(const char *text, const char *others)
{
    while (isalnum((unsigned char)*text) || (*text && strchr(others, *text)))
        text++;
    return !*text;
}

static bool check_service_name(const char *name, struct error *err)
{
    return (isalpha((unsigned char)*name) && is_made_of(name, "_-") && strlen(name) <= 64) ||
           error_invalid(err,
                         "\"%.100s\" is not a service name; use up to 64 letters, digits, _ and -, starting with "
                         "a letter",
                         name);
}

static bool check_service_url(const char *text, struct error *err)
{
    struct url url;
    return url_parse(text, &url, err) &&
           (!strpbrk(url.rest, "?#") || error_invalid(err, "this URL takes no query or fragment"));
}

static bool check_header_name(const char *name, struct error *err)
{
    return is_made_of(name, "!#$%&'*+-.^_`|~") || error_invalid(err, "\"%.100s\" is not an HTTP header name", name);
}

static bool check_header_text(const char *text, struct error *err)
{
    return !strpbrk(text, "\r\n") || error_invalid(err, "a header cannot hold a line break");
}

static bool check_oci_runtime(const char *name, struct error *err)
{
    return (isalnum((unsigned char)*name) && is_made_of(name, "._-")) ||
           error_invalid(err, "\"%.100s\" is not the name of a Docker runtime, such as runsc or kata", name);
}

static bool check_mount(const char *path, struct error *err)
{
    return *path == '/' || error_invalid(err, "\"%.100s\" is not an absolute path, such as /srv/data", path);
}

static bool check_claim_name(const char *name, struct error *err)
{
    return (!name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.")] && strlen(name) <= 253) ||
           error_invalid(err, "\"%.100s\" is not the name of a volume claim; use up to 253 of a-z, 0-9, - and .", name);
}

static const struct shape hosts = {.kind = SHAPE_LIST, .item = CHECKED_TEXT(host_pattern_check)};

static const struct field network_fields[] = {
    FIELD("allow", &hosts, "The hosts that a manifest may list"),
    FIELD("private", LIST_OF(CHECKED_TEXT(range_check)), "Address ranges that are not public but may be reached"),
    FIELD("full", &shape_boolean, "Whether a manifest may say network: full"),
    FIELD("max_connections", SHAPE(.kind = SHAPE_INTEGER, .least = 1, .most = 256),
          "A job's connections at once; more wait"),
    FIELD("max_bytes", SHAPE(.kind = SHAPE_SIZE, .least = 1), "What a job may send and receive in all"),
    {0},
};

static bool check_host_folder(const char *path, struct error *err)
{
    OWNED_MEMORY char *trimmed = xstrndup(path, strlen(path) - ends_with(path, "/"));
    return (*trimmed == '/' && path_is_plain(trimmed + 1) && !strchr(path, ':') && strlen(path) <= 1024) ||
           error_invalid(err, "\"%.100s\" is not a folder's whole path, such as /opt/conda, with no ~, .. or :", path);
}

static const struct field host_image_fields[] = {
    FIELD("folders", LIST_OF(CHECKED_TEXT(check_host_folder)), "Folders of the host that jobs see too, read-only"),
    FIELD("path", LIST_OF(CHECKED_TEXT(check_host_folder)), "What comes first in PATH; default: each folder's bin"),
    FIELD("local_certificates", &shape_boolean, "Whether jobs trust the authorities that were added to this host too"),
    {0},
};

static const struct field login_fields[] = {
    FIELD("env", &shape_word, "A variable in the worker's environment that holds USER:TOKEN"),
    FIELD("file", &shape_word, "A file that holds USER:TOKEN"),
    {0},
};

static const struct field fetch_fields[] = {
    FIELD("allow", &hosts, "Hosts for url inputs and repositories; default: network.allow"),
    FIELD("logins", SHAPE(.kind = SHAPE_MAP, .check = check_service_url, .item = RECORD_OF(login_fields)),
          "For a URL such as https://git.example.org/team/, the login for the repositories below it"),
    FIELD("timeout", &shape_duration, "The time that one url input or fetch of a repository may take"),
    FIELD("max_size", SHAPE(.kind = SHAPE_SIZE, .least = 1), "The largest url input or fetch of a repository"),
    {0},
};

static bool check_url(const char *text, struct error *err)
{
    struct url url;
    return url_parse(text, &url, err);
}

static const struct field setup_fields[] = {
    FIELD("allow", &hosts, "Hosts that a set-up may reach besides its indexes; default: network.allow"),
    FIELD("private", LIST_OF(CHECKED_TEXT(range_check)),
          "Address ranges that are not public but that it may reach; default: network.private"),
    FIELD("pip_index", CHECKED_TEXT(check_url), "Where pip gets packages; default: its own index"),
    FIELD("npm_registry", CHECKED_TEXT(check_url), "Where npm gets packages; default: its own registry"),
    FIELD("apt_sources", &shape_words, "Lines of a sources.list, or deb822 stanzas, for apt; default: the image's own"),
    FIELD("root", &shape_boolean,
          "Whether apt and Dockerfiles may run; default: where the sandbox has its own kernel, or `root` is true"),
    FIELD("limits", &limits_shape, "The limits of the job that builds a set-up"),
    {0},
};

static const struct field credential_fields[] = {
    FIELD("env", &shape_word, "A variable in the worker's environment that holds the value"),
    FIELD("file", &shape_word, "A file that holds the value"),
    FIELD("prefix", CHECKED_TEXT(check_header_text), "Text to put before it, such as \"Bearer \""),
    {0},
};

static const struct shape header = {
    .kind = SHAPE_EITHER,
    .forms = {[NODE_SCALAR] = CHECKED_TEXT(check_header_text), [NODE_MAP] = RECORD_OF(credential_fields)},
};

static const struct field service_fields[] = {
    REQUIRED_FIELD("url", CHECKED_TEXT(check_service_url), "The API's base URL"),
    FIELD("headers", SHAPE(.kind = SHAPE_MAP, .check = check_header_name, .item = &header),
          "Headers that the gateway adds: text, {env: NAME} or {file: PATH}"),
    FIELD("allow", LIST_OF(CHECKED_TEXT(call_pattern_check)),
          "The calls that a job may make, such as GET /models*; default: all"),
    FIELD("models", &models_shape, "The models that a job may ask for, such as gpt-*; default: all"),
    FIELD("prices", &prices_shape, "US dollars for a million tokens, by a model's name or a pattern such as gpt-*"),
    FIELD("budget", &budget_shape, "What one job may spend, over all its attempts"),
    FIELD("daily_budget", &budget_shape, "What all jobs together may spend in a UTC day"),
    FIELD("usage", &usage_shape, "Where replies state their tokens, for an API whose format is not built in"),
    FIELD("rate", CHECKED_TEXT(rate_check), "How fast one job's calls go out, such as 5/s; faster ones wait"),
    FIELD("record", &shape_boolean, "Whether requests and responses are stored, for service_calls and retry --replay"),
    FIELD("replay_ignore", &replay_ignore_shape, "What differs in its requests each time, and a replay passes over"),
    {0},
};

static const struct shape guard_mode = {
    .kind = SHAPE_CHOICE,
    .choices = (const char *const[]){"off", "flag", "redact", "block", NULL},
};

static const struct field guardrail_fields[] = {
    FIELD("secrets", &guard_mode, "What happens to credentials"),
    FIELD("pii", &guard_mode, "What happens to personal data"),
    FIELD("injection", &guard_mode, "What happens to prompt-injection markers"),
    FIELD("rules", &shape_words, "Files of further rules, relative to this policy"),
    {0},
};

static const struct shape approval = {
    .kind = SHAPE_EITHER,
    .forms =
        {[NODE_SCALAR] = ONE_OF("none", "required"), [NODE_LIST] = LIST_OF(ONE_OF("network", "services", "fetch"))},
};

static const struct field fields[] = {
    FIELD("description", &shape_text, "What the policy is for, as `policy ls` shows it"),
    FIELD("extends", &shape_word, "The policy to inherit from; default: strict"),
    FIELD("limits", &limits_shape, "Limits for a manifest that sets none"),
    FIELD("max", &limits_shape, "The most that a manifest may ask for"),
    FIELD("runtimes", SHAPE(.kind = SHAPE_LIST, .least = 1, .item = &runtime_shape),
          "The runtimes that a job may use, of which the first is the default; default: all"),
    FIELD("images", &shape_words, "Patterns for the images that may be pulled"),
    FIELD("host_image", RECORD_OF(host_image_fields), "Programs outside /usr, for jobs on the host image"),
    FIELD("oci_runtime", CHECKED_TEXT(check_oci_runtime), "Docker's --runtime, such as runsc or kata"),
    FIELD("seccomp", &shape_word, "A seccomp profile in Docker's format, relative to this policy"),
    FIELD("root", SHAPE(.kind = SHAPE_BOOLEAN, .choices = (const char *const[]){"own_kernel", NULL}),
          "Whether a job may have `user: root`; own_kernel permits it only under gVisor or in a virtual machine"),
    FIELD("executable_workspace", &shape_boolean, "Whether compiled programs in /workspace can run"),
    FIELD("languages", &languages_shape, "Languages for a script, beside or instead of the built-in ones"),
    FIELD("ip_sockets", &shape_boolean, "Whether a job with no network may open IP sockets, on loopback"),
    FIELD("snapshots", &shape_boolean, "Whether sandboxes with preloaded modules are restored from a checkpoint"),
    FIELD("trace", &shape_boolean, "Whether every job is traced, whatever its manifest says"),
    FIELD("network", RECORD_OF(network_fields), "The ceiling for a manifest's network"),
    FIELD("fetch", RECORD_OF(fetch_fields), "The ceiling for url inputs"),
    FIELD("setup", RECORD_OF(setup_fields), "What the jobs that install a manifest's `setup` may use"),
    FIELD("services", SHAPE(.kind = SHAPE_MAP, .check = check_service_name, .item = RECORD_OF(service_fields)),
          "APIs that a job can call without holding their credential"),
    FIELD("ca_file", &shape_word, "PEM certificates that the gateway trusts for services and url inputs"),
    FIELD("ca_file_only", &shape_boolean, "Whether the gateway trusts ca_file alone, and not the host's authorities"),
    FIELD("mounts", LIST_OF(CHECKED_TEXT(check_mount)), "Folders of the host in which a manifest may mount inputs"),
    FIELD("volume_claims", SHAPE(.kind = SHAPE_MAP, .check = check_mount, .item = CHECKED_TEXT(check_claim_name)),
          "For mounts in a cluster: a folder of the host, and the volume claim that holds the same files"),
    FIELD("binary_inputs", ONE_OF("allow", "refuse"), "Whether inputs that cannot be sanitised are let in"),
    FIELD("guardrails", RECORD_OF(guardrail_fields), "Scanning of code, inputs and outputs"),
    FIELD("approval", &approval, "Which jobs wait for `approve`: none, required, or those that ask for what is listed"),
    {0},
};

const struct shape policy_shape = {.kind = SHAPE_RECORD, .fields = fields};
