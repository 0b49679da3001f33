/* Manifests turned into jobs that are ready to queue: parsed, checked, sanitised and packed. */
#pragma once

#include "jobs/base/message.h"
#include "jobs/manifest/spec.h"
#include "jobs/packing/pack.h"
#include "jobs/policy/config.h"
#include "jobs/result/findings.h"
#include "jobs/schedule/cron.h"

enum { SUBMISSION_JOBS_MAX = 100000 };

/* The choices of whoever submits, such as --policy and --allow-path. A manifest cannot override or widen them. All
 * members are borrowed. */
struct envelope {
    const struct config *config;
    const char *policy;  /* --policy, or NULL */
    const char *runtime; /* --runtime, or NULL */
    const char *image;   /* --image, or NULL */
    const char *scope;   /* --scope, or NULL */
    struct strings allow_paths;
    const char *policy_text; /* that policy as it once was, whatever became of its file; or NULL */
    json_t *package_indexes; /* overrule those of a policy's `setup`; or NULL */
    json_t *labels;          /* --label: what every job gets on top of its own; or NULL */
    bool no_cache;           /* --no-cache */
    bool shared;             /* a job that does not say has `isolation: shared` */
    bool remote;             /* it comes from another machine, so its folder is an upload that does not last */
    bool for_server; /* the manifests are only recorded with their files, for a server to read: see sent_files.h */
    const char *token_file; /* of that server, which no job may get; or NULL */
};

/* One job of a submission. */
struct job {
    struct spec *spec;
    const struct policy *policy; /* the submission's */
    struct pack pack;
    struct findings findings;
    const struct timetable *timetable; /* the submission's, if this job's document has its file's schedule */
    size_t document;                   /* its manifest; a matrix has one for each set of settings */
    size_t matrix;                     /* the same for all the jobs of one matrix */
    char *rejection;                   /* NULL, or why a guardrail blocked it: it is recorded as rejected */
};

void job_cleanup(struct job *job);

enum attachment_role {
    ATTACH_INPUT, /* sanitised, at in/PATH */
    ATTACH_STDIN, /* sanitised; it has no path */
    ATTACH_CODE,  /* byte for byte, at PATH below /workspace; what STEP_PUT carries */
};

/* A file that the caller adds to a job, as `exec` does. Its content comes from `file` if that is set, else from `data`,
 * else from `fd`. */
struct attachment {
    enum attachment_role role;
    const char *path; /* for a `file` it may be NULL, for the base name; and "." is the folder itself */
    const char *file; /* a file or folder that the user named on the command line, which permits it */
    const void *data;
    size_t size;
    const char *type;     /* as a manifest's input has it, or NULL to detect it */
    const char *encoding; /* likewise */
    int fd;               /* read to its end */
    bool executable;
    bool anywhere; /* code whose path may also be absolute, outside /workspace */
};

/* A job that a command or a tool made up. Its errors show no file:line, as no user has seen the text. */
struct request {
    const char *manifest;     /* JSON or YAML; "{}" will do for STEP_PUT and STEP_GET, which have no command */
    const char *folder;       /* what the manifest's paths are relative to and may reach, or NULL */
    const char *default_name; /* NULL for "job" */
    const struct attachment *attachments;
    size_t attachment_count;
    enum step_kind step;
    const char *step_path;
    bool step_file_only;
    /* For a later step, the spec that its kept sandbox was opened with. The step takes its env, labels, limits,
     * network, services and trace from there, where its own manifest is silent. */
    const struct spec *opened;
    bool keeps_processes;
    bool shares_build; /* sets the spec's build_scope */
    bool session;
};

struct submission;

/* The envelope must outlive the submission. After any failure, the submission can only be freed. */
struct submission *submission_new(const struct envelope *envelope);
/* Adds every job of a manifest file, or of stdin for "-". Errors start with file:line:column. */
MUST_CHECK bool submission_add_file(struct submission *submission, const char *path, struct error *err);
/* The same for a manifest in memory, called `label` in errors. With no `folder`, only allowed paths can be read. */
MUST_CHECK bool submission_add_text(struct submission *submission, const char *label, const char *folder,
                                    const char *text, size_t size, struct error *err);
/* Adds a made-up job. Its text is taken literally: ${{ }} means nothing unless it has a matrix. */
MUST_CHECK bool submission_add_request(struct submission *submission, const struct request *request, struct error *err);
/* Adds the manifests that a command line has sent: `manifests` in the message's head. Nothing in it is trusted. */
MUST_CHECK bool submission_add_sent(struct submission *submission, const struct message *message, struct error *err);
/* For a submission with `for_server`. Returns the value of `manifests` for the message's head, which the caller owns,
 * and sets *data to the message's data. */
json_t *submission_to_send(const struct submission *submission, const struct buffer **data);
/* Fails with the mistake that ended a recording early, if one did. */
MUST_CHECK bool submission_check_recorded(const struct submission *submission, struct error *err);
/* Checks what concerns the whole submission, such as cycles in `needs`. Call it after the last add. */
MUST_CHECK bool submission_finish(struct submission *submission, struct error *err);

/* The absolute paths of its manifest files, on a line each; NULL if none came from a file. Borrowed. */
const char *submission_sources(const struct submission *submission);
size_t submission_count(const struct submission *submission);
/* Makes one job. Every file has been read by now, so this is quick and cannot fail. */
struct job submission_job(const struct submission *submission, size_t index);
/* Adds the findings of all its jobs, those that a matrix's jobs share only once. */
void submission_findings(const struct submission *submission, struct findings *out);
/* Whether any of its jobs needs this name. */
bool submission_needs(const struct submission *submission, const char *name);
/* Prefixes the error with the file and line at which a manifest lists `name` as a job that it needs. */
void submission_blame_need(const struct submission *submission, const char *name, struct error *err);
/* How many set-ups must be built for a job, one after another. */
size_t submission_setup_count(const struct submission *submission, const struct job *job);
/* Makes the job that builds one of them. */
struct job submission_setup(const struct submission *submission, const struct job *job, size_t index);
/* The policies that its jobs use; NULL past the last. */
const struct policy *submission_policy(const struct submission *submission, size_t index);
/* The first schedule among the manifests, with the name of the document that has it; NULL if there is none. A
 * schedule covers its whole file. Both are borrowed. */
const struct timetable *submission_timetable(const struct submission *submission, const char **name);

void submission_free(struct submission *submission);
DEFINE_OWNED(submission, struct submission, submission_free)
