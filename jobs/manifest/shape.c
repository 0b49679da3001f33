#include "jobs/manifest/shape.h"

#include <ctype.h>
#include <string.h>

#include "jobs/base/files.h"
#include "jobs/manifest/cases.h"
#include "jobs/manifest/recipe.h"
#include "jobs/policy/languages.h"
#include "jobs/policy/network_rules.h"
#include "jobs/policy/policy.h"
#include "jobs/policy/service_rules.h"
#include "jobs/sanitise/decode.h"
#include "jobs/sanitise/detect.h"
#include "jobs/schedule/cron.h"

enum { NAME_BYTES_MAX = 255 };

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"

bool job_name_check(const char *name, struct error *err)
{
    if (!*name || strlen(name) > NAME_BYTES_MAX)
        return error_invalid(err, "it must be 1 to %d bytes long", NAME_BYTES_MAX);
    for (const char *at = name; *at; at++)
        if (iscntrl((unsigned char)*at))
            return error_invalid(err, "it must be one line, with no control characters");
    return true;
}

bool image_name_check(const char *name, struct error *err)
{
    return (isalnum((unsigned char)*name) && strlen(name) <= 512 && !name[strspn(name, LETTERS DIGITS ".-/:@[]")]) ||
           error_invalid(err, "\"%.100s\" is not an image's name, such as host or python:3.12-slim", name);
}

static bool is_identifier(const char *text, const char *later_characters)
{
    return *text && strchr(LETTERS, *text) && !text[strspn(text, later_characters)];
}

static bool check_variable(const char *name, struct error *err)
{
    return is_identifier(name, LETTERS DIGITS ".-") ||
           error_invalid(err,
                         "\"%.100s\" is not a variable's name; write NAME: value, with letters, digits and _ in "
                         "the name",
                         name);
}

static bool check_axis(const char *name, struct error *err)
{
    return is_identifier(name, LETTERS DIGITS "-") ||
           error_invalid(err, "\"%.100s\" will not do as a name; use letters, digits, _ and -", name);
}

static bool check_module(const char *name, struct error *err)
{
    return is_identifier(name, LETTERS DIGITS ".") ||
           error_invalid(err, "\"%.100s\" is not a Python module's name, such as matplotlib.pyplot", name);
}

static bool check_port(const char *text, struct error *err)
{
    int64_t port;
    return (*text >= '1' && *text <= '9' && integer_parse(text, 1024, 65535, &port, err)) ||
           error_invalid(err, "\"%.100s\" is not a port from 1024 to 65535", text);
}

static bool check_artifact(const char *path, struct error *err)
{
    return (path_is_plain(path + (*path == '/')) && strlen(path) <= 1000) ||
           error_invalid(err, "\"%.100s\" is not a file's path of up to 1000 bytes, with no . or .. in it", path);
}

static const struct shape content = {.kind = SHAPE_TEXT, .any_bytes = true};
static const struct field script_fields[] = {
    REQUIRED_FIELD("path", &shape_word, "The file that holds the source code, relative to the manifest"),
    {0},
};
static const struct shape script = {.kind = SHAPE_EITHER,
                                    .forms = {[NODE_SCALAR] = &shape_word, [NODE_MAP] = RECORD_OF(script_fields)},
                                    .remedy = "; for several lines write `script: |` and indent them below it, and for "
                                              "a program with its arguments write `command`"};
static const struct shape input_type = {.kind = SHAPE_CHOICE, .choices = input_type_names};
static const struct shape encoding = {.kind = SHAPE_TEXT, .least = 1, .check = encoding_check};
static const struct shape hosts = {.kind = SHAPE_LIST, .item = CHECKED_TEXT(host_pattern_check)};

static const struct field input_fields[] = {
    FIELD("path", &shape_word, "A file, a folder or a glob, relative to the manifest"),
    FIELD("text", &content, "The content itself; needs `as`"),
    FIELD("url", &shape_word, "An http or https URL that the host fetches before the job starts"),
    FIELD("from", &shape_word, "The name or id of a job whose artifacts are the input"),
    FIELD("as", &shape_word, "Its path below in/; default: its base name"),
    FIELD("type", &input_type, "How it is sanitised; default: detected"),
    FIELD("encoding", &encoding, "Its encoding, such as windows-1252; default: what the file states, or else UTF-8"),
    FIELD("mount", &shape_boolean, "Show the path read-only and as it is, with no copy; the operator must allow it"),
    FIELD("sha256", &shape_word, "The SHA-256, in hex, that a url's content must have"),
    {0},
};

static const struct field repo_fields[] = {
    FIELD("repo", &shape_word, "A git work tree, packed as git sees it; a bare repository; or an https URL"),
    FIELD("ref", &shape_word, "The branch, tag or commit to pack; default: the work tree, or else the default branch"),
    FIELD("from", &shape_word, "The name or id of a job whose artifacts are packed byte for byte"),
    FIELD("history", &shape_boolean, "With a .git that holds its branches and tags; default: false"),
    FIELD("patch", &shape_boolean, "Give what the job changes in it as the artifact changes.patch; default: false"),
    FIELD("as", &shape_word, "Its folder below /workspace, or . for that itself; default: its own name"),
    {0},
};

static const struct shape code = {.kind = SHAPE_EITHER,
                                  .forms = {[NODE_SCALAR] = &shape_word, [NODE_MAP] = RECORD_OF(repo_fields)}};

static const struct field stdin_fields[] = {
    FIELD("text", &content, "The content itself"),
    FIELD("path", &shape_word, "A file, relative to the manifest"),
    FIELD("type", &input_type, "How it is sanitised; default: detected"),
    FIELD("encoding", &encoding, "Its encoding, such as windows-1252"),
    {0},
};

static const struct field network_fields[] = {
    FIELD("allow", &hosts, "Hosts that the job may reach, such as example.org or *.example.com:8443"),
    FIELD("full", &shape_boolean, "Every public host"),
    FIELD("forward", SHAPE(.kind = SHAPE_MAP, .check = check_port, .item = &shape_word),
          "Loopback ports that lead to an allowed host:port, for clients that know no proxy"),
    {0},
};

static const struct field service_fields[] = {
    FIELD("budget", &budget_shape, "A lower budget than the policy's"),
    {0},
};

static const struct shape services = {
    .kind = SHAPE_EITHER,
    .forms = {[NODE_SCALAR] = &shape_words,
              [NODE_LIST] = &shape_words,
              [NODE_MAP] = SHAPE(.kind = SHAPE_MAP, .item = RECORD_OF(service_fields))},
};

static const struct field retry_fields[] = {
    REQUIRED_FIELD("max", SHAPE(.kind = SHAPE_INTEGER, .most = 100), "How many more attempts there may be"),
    FIELD("backoff", SHAPE(.kind = SHAPE_DURATION, .most = DAY_MS), "The first wait, which doubles; default: 1s"),
    FIELD("on",
          SHAPE(.kind = SHAPE_LIST, .least = 1, .item = ONE_OF("failed", "timeout", "oom", "error", "interrupted")),
          "The statuses that are retried; default: all of these"),
    {0},
};

static const struct field schedule_fields[] = {
    REQUIRED_FIELD("cron", &shape_word, "Five fields as in crontab(5), or @daily and its like"),
    FIELD("timezone", &shape_word, "An IANA time zone; default: UTC"),
    FIELD("overlap", SHAPE(.kind = SHAPE_CHOICE, .choices = overlap_names), "When the last run has not finished"),
    FIELD("catch_up", SHAPE(.kind = SHAPE_CHOICE, .choices = catch_up_names), "Which missed firings still happen"),
    FIELD("pause_after", SHAPE(.kind = SHAPE_INTEGER, .least = 1, .most = 1000),
          "Pause the schedule after this many failed runs in a row"),
    {0},
};

static const struct field axis_fields[] = {
    FIELD("rows", &shape_word, "A job for each row of a CSV, TSV, JSON or JSON Lines file"),
    FIELD("encoding", &encoding, "That file's encoding, such as windows-1252"),
    FIELD("glob", &shape_word, "A value for each file that matches, such as data/*.csv"),
    FIELD("range", LIST_OF(SHAPE(.kind = SHAPE_INTEGER, .least = INT32_MIN, .most = INT32_MAX)),
          "A value for each whole number in [first, last]"),
    {0},
};

/* A list in a cell is for `cases`, and becomes JSON text. */
static const struct shape cell = {
    .kind = SHAPE_EITHER,
    .forms = {[NODE_SCALAR] = &shape_text, [NODE_LIST] = LIST_OF(SHAPE(.kind = SHAPE_MAP, .item = &shape_text))},
};

static const struct shape axis_item = {
    .kind = SHAPE_EITHER,
    .forms = {[NODE_SCALAR] = &shape_text, [NODE_MAP] = SHAPE(.kind = SHAPE_MAP, .item = &cell)},
};

static const struct shape axis = {
    .kind = SHAPE_EITHER,
    .remedy = "; give each axis a name, as in matrix: {n: [1, 2]} or matrix: {case: {rows: cases.csv}}",
    .forms =
        {[NODE_LIST] = SHAPE(.kind = SHAPE_LIST, .least = 1, .item = &axis_item), [NODE_MAP] = RECORD_OF(axis_fields)},
};

static const struct shape network = {
    .kind = SHAPE_EITHER,
    .forms = {[NODE_SCALAR] = ONE_OF("none", "full"), [NODE_MAP] = RECORD_OF(network_fields)},
};

static bool check_workdir(const char *text, struct error *err)
{
    enum { WORKDIR_BYTES_MAX = 1000 };
    static const char *const taken[] = {"/proc", "/sys", "/dev", "/setup", "/workspace/in", "/workspace/out"};
    if (strlen(text) > WORKDIR_BYTES_MAX)
        return error_invalid(err, "it is longer than %d bytes", WORKDIR_BYTES_MAX);
    OWNED_MEMORY char *path = xstrndup(text, strlen(text) - ends_with(text, "/"));
    if (*text != '/' || (*path && !path_is_plain(path + 1)))
        return error_invalid(err, "\"%.100s\" must be an absolute path with no . or .. in it, such as /app", text);
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        if (path_is_within(path, taken[i]))
            return error_invalid(err, "%s is the sandbox's own; choose another folder, such as /app", taken[i]);
    return true;
}

static const struct field state_fields[] = {
    REQUIRED_FIELD("name", &shape_word, "Jobs with the same name and scope share the folder"),
    FIELD("keep", ONE_OF("success", "always"),
          "Whether a run that fails or is stopped changes it too; default: success"),
    {0},
};

static const struct shape state = {.kind = SHAPE_RECORD, .fields = state_fields, .shorthand = "name"};

static const struct field build_fields[] = {
    REQUIRED_FIELD("build", &shape_word, "The build context: the folder that COPY reads"),
    FIELD("file", &shape_word, "The Dockerfile, from that folder; default: Dockerfile"),
    FIELD("target", &shape_word, "The stage to build; default: the last"),
    FIELD("args", SHAPE(.kind = SHAPE_MAP, .assigns = true, .check = check_variable, .item = &shape_text),
          "Values for its ARG instructions"),
    {0},
};

static const struct shape image = {
    .kind = SHAPE_EITHER,
    .forms = {[NODE_SCALAR] = &shape_word, [NODE_MAP] = RECORD_OF(build_fields)},
};

static const struct field fields[] = {
    FIELD("name", &shape_word, "The job's name; default: the file's stem"),
    FIELD("runtime", &runtime_shape, "The kind of sandbox; default: runsc"),
    FIELD("image", &image, "The root file system, by name or from a Dockerfile; default: host, the host's /usr"),
    FIELD("policy", &shape_word, "The operator's policy to run under; default: strict"),
    FIELD("user", ONE_OF("sandbox", "root"),
          "With root, uid 0 on a writable root that is thrown away; default: sandbox"),
    FIELD("workdir", CHECKED_TEXT(check_workdir),
          "Where the code lands and the command starts, over what the image has there; default: /workspace"),
    FIELD("command", &shape_command, "The program and its arguments; a string goes to sh -c"),
    FIELD("script", &script, "Source code to run, or {path: FILE} with a language, instead of a command"),
    FIELD("language", &language_name_shape, "The script's language; default: by its #! line, or else python"),
    FIELD("compile_timeout", SHAPE(.kind = SHAPE_DURATION, .least = 1),
          "Wall time that the script's compiler may take; default: limits.timeout"),
    FIELD("code", LIST_OF(&code),
          "Files, folders, globs and repositories that are packed into /workspace byte for byte"),
    FIELD("inputs", LIST_OF(SHAPE(.kind = SHAPE_RECORD, .fields = input_fields, .shorthand = "path")),
          "Data that is sanitised and packed into /workspace/in"),
    FIELD("stdin", SHAPE(.kind = SHAPE_RECORD, .fields = stdin_fields, .shorthand = "text"),
          "The command's standard input, sanitised like an input"),
    FIELD("cases", &cases_shape, "Inputs to run the program on, and the output that it must give for each"),
    FIELD("artifacts", LIST_OF(CHECKED_TEXT(check_artifact)),
          "The files to keep, if they exist at the end; the job then has no out/"),
    FIELD("env", SHAPE(.kind = SHAPE_MAP, .assigns = true, .check = check_variable, .item = &shape_text),
          "Environment variables; null unsets a default one"),
    FIELD("setup", &setup_shape, "Packages to install once, in a job of their own; or auto"),
    FIELD("limits", &limits_shape, "What the job may use, within the policy's maxima"),
    FIELD("network", &network, "What the job may reach through the gateway; default: none"),
    FIELD("services", &services, "APIs that the policy defines; the gateway adds the credential"),
    FIELD("retries", SHAPE(.kind = SHAPE_RECORD, .fields = retry_fields, .shorthand = "max"),
          "Further attempts after one that ends badly"),
    FIELD("needs", &shape_words, "Jobs that must succeed first: names in this submission, or ids"),
    FIELD(
        "when", ONE_OF("succeeded", "finished", "failed"),
        "Runs once its needs have all succeeded (the default), have ended in any way, or only if one did not succeed"),
    FIELD("matrix", SHAPE(.kind = SHAPE_MAP, .check = check_axis, .item = &axis),
          "A job for each combination, which sees it as $MATRIX_NAME and ${{ matrix.name }}"),
    FIELD("state", &state, "A name for $SANDBATCH_STATE, the folder that each run leaves to the next"),
    FIELD("key", CHECKED_TEXT(job_name_check), "Submitting the same key again gives the same job"),
    FIELD("cache", &shape_boolean, "Take the result of an earlier success with the same code, inputs and settings"),
    FIELD("priority", SHAPE(.kind = SHAPE_INTEGER, .least = -1000000, .most = 1000000),
          "Higher goes first; default: 0"),
    FIELD("labels", SHAPE(.kind = SHAPE_MAP, .assigns = true, .check = job_name_check, .item = &shape_text),
          "Text to find the job by"),
    FIELD("schedule", SHAPE(.kind = SHAPE_RECORD, .fields = schedule_fields, .shorthand = "cron"),
          "When the file's jobs run, once it is given to `schedule add`"),
    FIELD("preload", LIST_OF(CHECKED_TEXT(check_module)), "Python modules that a warm sandbox has already imported"),
    FIELD("trace", &shape_boolean, "Record the programs that it starts, and the files and hosts that they open"),
    FIELD("isolation", ONE_OF("fresh", "shared"),
          "With shared, jobs that trust each other reuse a sandbox; default: fresh"),
    {0},
};

const struct shape manifest_shape = {.kind = SHAPE_RECORD, .fields = fields};
