/* A command is one file in a front door's commands/, which defines `const struct command command_NAME`. The build lists
 * the files, and these tables drive dispatch, parsing, --help, the man pages and the completions. */
#pragma once

#include "batch/client/results.h"
#include "batch/output/exit_code.h"
#include "batch/output/notice.h"
#include "batch/output/records.h"

struct flag {
    const char *name;  /* without dashes; NULL ends a table */
    char letter;       /* or 0 */
    const char *value; /* what --help calls its value; NULL for a switch */
    const char *help;
};

/* clang-format off */
#define WHY_FLAG {"reason", 'm', "TEXT", "the reason, which is stored with the job"}
/* clang-format on */

/* Flags that several commands share. Every command takes --home and --help. */
enum flag_set {
    FLAGS_RECORDS = 1,  /* --json, --csv[=raw] */
    FLAGS_ENVELOPE = 2, /* --policy, --runtime, --image, --scope, --allow-path */
    FLAGS_DELIVER = 4,  /* --deliver, --on-finish */
    FLAGS_SERVER = 8,   /* --server, --token-file: the command works against a server too */
    FLAGS_RUN = 16,     /* --label, --no-cache */
};

enum command_group { GROUP_RUN, GROUP_JOBS, GROUP_RESULTS, GROUP_PREPARE, GROUP_OPERATE };

struct flag_value {
    const struct flag *flag;
    const char *text; /* NULL for a switch */
};

/* A parsed command line. */
struct invocation {
    const struct command *command;
    struct config *config;
    struct envelope envelope;
    enum record_format format;
    struct strings arguments;
    int exit_code; /* for a command to set; used when it returns true, and after a failure if not 0 */
    struct flag_value *values;
    size_t value_count;
    struct buffer token;  /* read from a token file */
    bool from_url;        /* the flags are a URL's arguments */
    struct client client; /* a command opens it with client_open when it first needs it */
    struct caller caller; /* the operator */
};

struct command {
    const char *name;
    enum command_group group;
    const char *arguments; /* as in the usage line: "FILE..." */
    const char *summary;
    const char *description; /* optional paragraphs for --help and the man page */
    size_t least_arguments;
    size_t most_arguments; /* SIZE_MAX for any number */
    bool homeless;         /* needs no home folder: the invocation has no config, and nothing is created */
    bool only_reads;       /* changes nothing, and so works for a user who may only read, and on a full disk */
    int usage_exit_code;   /* for a bad command line, when that is not EXIT_USAGE */
    bool takes_command;    /* flags end at the first argument after `least_arguments - 1`, as in `exec` */
    unsigned flag_sets;
    const struct flag *flags;
    const struct command *const *subcommands; /* ends with NULL; a command with these has no `run` */
    /* After false, main prints the error and exits with 2 or 3 by its kind. */
    bool (*run)(struct invocation *call, struct error *err);
};

/* In the order of their names. Ends with NULL. */
extern const struct command *const all_commands[];

/* The command's own flags, then the shared ones that it takes; NULL past the last. */
const struct flag *command_flag(const struct command *command, size_t index);

bool flag_given(const struct invocation *call, const char *name);
/* The last value given, or NULL. */
const char *flag_text(const struct invocation *call, const char *name);
/* Adds every value given. */
void flag_list(const struct invocation *call, const char *name, struct strings *out);
/* These leave *value alone when the flag was not given. */
MUST_CHECK bool flag_integer(const struct invocation *call, const char *name, int64_t least, int64_t most,
                             int64_t *value, struct error *err);
MUST_CHECK bool flag_size(const struct invocation *call, const char *name, int64_t *bytes, struct error *err);
MUST_CHECK bool flag_duration(const struct invocation *call, const char *name, int64_t *ms, struct error *err);
/* A time as time_parse reads it, or a duration, which means that long ago. */
MUST_CHECK bool flag_time(const struct invocation *call, const char *name, int64_t *epoch_ms, struct error *err);

void invocation_cleanup(struct invocation *call);
/* Reads one word as the id of a job that exists. */
MUST_CHECK bool invocation_id(struct invocation *call, const char *word, int64_t *id, struct error *err);
/* Opens the client, and reads the arguments as ids of jobs that exist. */
MUST_CHECK bool invocation_ids(struct invocation *call, struct ids *out, struct error *err);
/* Reads a run's id, or `last` as RUN_LAST. */
MUST_CHECK bool run_id_parse(const char *word, int64_t *id, struct error *err);
/* Runs `approve` or `reject`. */
MUST_CHECK bool invocation_review(struct invocation *call, bool approved, struct error *err);
/* Makes the folder of --deliver, if that was given, and sets the caller's `deliver` and `on_finish`. */
MUST_CHECK bool invocation_delivery(struct invocation *call, struct error *err);
/* Reads --label and --no-cache into an envelope. The caller frees its `labels`, after a failure too. */
MUST_CHECK bool invocation_run_flags(const struct invocation *call, struct envelope *envelope, struct error *err);
/* Reads the arguments as manifests, within the envelope. */
struct submission *invocation_submission(struct invocation *call, struct error *err);
/* Prints a submission's warnings, and which files it changed or left out, unless --quiet was given. */
void invocation_notice(const struct invocation *call, const struct findings *findings);
/* Puts the flag's name in front of the error, as it was typed: --limit, or ?limit. Returns false. */
bool flag_blame(const struct invocation *call, const char *name, struct error *err);
