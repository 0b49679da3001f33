/* One job, resolved: every default filled in and checked against its policy. With its pack, it is all that
 * is needed to run the job. */
#pragma once

#include "jobs/policy/policy.h"
#include "jobs/policy/service_rules.h"
#include "jobs/result/status.h"

/* What a kept sandbox's step does besides running its command. */
enum step_kind {
    STEP_NONE,    /* an ordinary job */
    STEP_COMMAND, /* runs the command; files in out/ that it wrote or changed become artifacts */
    STEP_PUT,     /* only unpacks its pack */
    STEP_GET,     /* only returns `step_path`, a file or a folder, as artifacts */
};

/* The folder at which a sandbox sees its set-up, and the artifact in which the set-up's job stores that folder. */
#define SETUP_FOLDER "/setup"
#define SETUP_ARTIFACT "setup.tar"
/* Where a Dockerfile's step has its pack, and the tar in it that holds what COPY takes from the context. */
#define BUILD_FOLDER "/.sandbatch-build"
#define BUILD_FILES "files.tar"

struct retries {
    int64_t max;
    int64_t backoff_ms; /* doubles with each retry */
    unsigned on;        /* a bit for each enum status */
};

/* Owns all its members. Optional strings are NULL when unset. */
struct spec {
    char *name;
    char *runtime;
    char *image;
    char *policy;
    char *workdir;          /* absolute; NULL for the image's own default, or else /workspace */
    struct strings command; /* argv, for `script` and string commands too */
    struct strings compile; /* argv that must succeed first; usually empty */
    struct strings env;     /* NAME=value, with MATRIX_* */
    struct limits limits;
    json_t *labels;       /* an object of strings */
    json_t *params;       /* the matrix combination, or NULL */
    json_t *code;         /* what the manifest listed, for people to read */
    json_t *inputs;       /* an object each: "path" below /workspace, and "file", "inline", "url" or "from" */
    json_t *mounts;       /* as mounts.h has them, or NULL */
    json_t *repos;        /* as repository.h has them, or NULL */
    struct strings needs; /* names or ids as typed; jobs named by `from` are included */
    char *when;           /* NULL, or which ends of its needs let it run: succeeded, finished or failed */
    char *key;
    char *state;       /* the name of the folder that it keeps from run to run */
    bool state_always; /* a run that does not succeed changes the state too */
    int64_t priority;
    struct retries retries;
    struct strings network_allow;
    json_t *network_forward; /* loopback port -> "host:port", or NULL */
    struct strings services;
    json_t *service_settings; /* the manifest's `services`, where that is a mapping; or NULL */
    int64_t replay_of;        /* the job whose transcript answers this one's service calls, or 0 */
    json_t *setup;            /* the recipe of the set-up that it uses, or NULL */
    /* What lies over the image, or NULL. `steps` has the indexes of the set-ups in its chain (setup_job.h) whose layers
     * apply. `settings`, if a Dockerfile made it, is as in jobs/dockerfile/settings.h. */
    json_t *layers;
    struct strings preload;
    char *step_path;
    bool step_file_only;        /* a folder at step_path gives no artifacts */
    int64_t compile_timeout_ms; /* for the compiler, where limits.timeout will not do; or 0 */
    json_t *cases;              /* NULL, or their "compare", "tolerance" and "fail_fast"; the pack has the cases */
    char *build_scope;          /* NULL, or the scope whose jobs with the same files share one compilation */
    struct strings artifacts;   /* the files to keep in place of out/: below /workspace, or absolute */

    enum network_mode network;
    enum step_kind step;
    struct chosen_limits chosen; /* for fitting memory again once inputs are gathered */
    bool has_stdin;              /* the pack holds PACK_STDIN_PATH */
    bool needs_gathering;        /* some inputs are `url` or `from` */
    bool lists_artifacts;        /* it has the key `artifacts`, even if empty, and so no out/ */
    bool image_pinned;           /* --image named it, and it is not the host image */
    bool needs_approval;
    bool root;            /* user: root */
    bool builds_setup;    /* it builds `setup`, and does not use it */
    bool trace;           /* by its manifest or its policy */
    bool cache;           /* an earlier success of the same job may stand for it */
    bool shared;          /* isolation: shared */
    bool keeps_processes; /* a step whose processes go on after it */
    bool session;         /* a step whose Python runs in the kept sandbox's lasting interpreter */
};

/* In the order of enum network_mode, and ending with NULL. */
extern const char *const network_mode_names[];

/* A bit for each status that an array names, as in struct retries. */
unsigned status_bits(const json_t *names);
/* True when the job has a url input, or a repository from a URL. */
bool spec_fetches(const struct spec *spec);
/* True when the job has `when`, `from` or such inputs, whether or not those have been gathered. */
bool spec_gathers(const struct spec *spec);
/* True when the job can reach anything through the gateway. */
bool spec_uses_gateway(const struct spec *spec);
/* True for a job that runs one step of a Dockerfile. False for a job that only uses the built image. */
bool spec_is_dockerfile_step(const struct spec *spec);
/* The policy's budget for one job's calls to a service, as the manifest has lowered it. */
struct budget spec_budget(const struct spec *spec, const struct policy *policy, const char *service);
/* The stored form, which is also what `check` prints. */
json_t *spec_to_json(const struct spec *spec);
/* The same as text, which the caller frees. */
char *spec_text(const struct spec *spec);
/* Reads back the stored form. */
struct spec *spec_restore(const char *text, struct error *err);
/* The copy shares the JSON members, which nobody changes. */
struct spec *spec_copy(const struct spec *spec);
void spec_free(struct spec *spec);
DEFINE_OWNED(spec, struct spec, spec_free)
