/* A back end starts a sandbox around the guest, reports evidence about it, destroys it, and sweeps what a dead
 * worker left. Everything else is shared by all back ends, and calls them through struct backend. */
#pragma once

#include <sys/stat.h>

#include "jobs/base/process.h"
#include "jobs/result/outcome.h"
#include "runtimes/channel/frame.h"
#include "runtimes/images/layered.h"

/* The process on whose behalf sandboxes run. Read-only, and it outlives them. */
struct worker_context {
    const struct config *config;
    const char *store_id;
    const char *owner;
    const char *folder; /* the worker's folder, which holds a folder for each sandbox that may exist */
    struct progress progress;
};

/* Something that a sandbox has besides its image's read-only root. */
struct mount {
    const char *target; /* its path inside */
    const char *source; /* a file or folder of the host, shown read-only; NULL for an empty folder to write in */
    int64_t size_bytes; /* of a folder to write in */
    bool executable;
    bool empty;   /* a read-only empty folder, which hides what the image has at `target` */
    bool on_disk; /* requested only: `enforced.files` records where the files really went */
    /* An input with `mount: true`. Its path may be swapped, so a back end must mount the `checked` file or fail. */
    bool is_input;
    struct stat checked;
};

enum { MOUNTS_MAX = 64 };

/* All that is fixed when a sandbox starts. Jobs with equal profiles can use each other's waiting sandboxes. */
struct profile {
    const struct backend *backend;
    char *image;
    struct image *opened_image;  /* set by the pool, if the back end has `local_images` */
    struct image *setup;         /* held open so that gc leaves the mounted set-up in place; or NULL */
    struct image_layers *layers; /* the layers over the image, or NULL. A copied profile has none */
    struct policy *policy;
    bool image_pinned; /* the operator named the image */
    bool builds_setup;
    bool root;     /* the job runs as uid 0, and its changes to the image are stored in the first mount */
    char *workdir; /* or NULL for the workspace */
    int64_t memory_bytes;
    int64_t cpu_millis;
    int64_t pids;
    int64_t disk_bytes;
    int64_t stack_bytes;             /* 0 leaves the runtime's own */
    struct mount mounts[MOUNTS_MAX]; /* in the order of mounting; the first is the workspace */
    size_t mount_count;
    int64_t lifetime_ms; /* the sandbox's longest life, for a runtime that enforces a deadline itself */
    bool ip_sockets;
    bool trace;
    bool waits; /* the sandbox starts before its job is known, with an interpreter waiting in it */
    struct strings preload;
    int64_t group;       /* if not 0, jobs with the same value reuse the sandbox */
    bool group_is_brief; /* those jobs come back to back, as a matrix's do, so it is not kept idle for long */
    bool kept;           /* a kept sandbox, which must survive a step that fails */
};

/* The limits that the guest must enforce, because the runtime does not. */
struct guest_duties {
    bool limit_processes;     /* RLIMIT_NPROC */
    bool limit_address_space; /* RLIMIT_AS, in place of a memory cgroup */
    bool show_only_own_cpus;  /* set a CPU affinity mask; only where that does not pin the host's CPUs */
    bool forbid_unix_sockets; /* needed where a socket in a mounted folder would lead to the host */
    bool limit_cpu_time;      /* RLIMIT_CPU, in place of a CPU cgroup */
    bool protect;             /* keep a shared sandbox's jobs apart, as gVisor's root: see guest/protection.h */
};

/* One sandbox. Only one thread uses it at a time. */
struct sandbox {
    /* Set before `start`. */
    const struct worker_context *worker;
    struct profile *profile;
    struct image *image;   /* the profile's `opened_image` */
    char name[32];         /* unique, and always of one length */
    char *folder;          /* for the back end's files; `sweep` gets it after a crash */
    int stop_fd;           /* readable when the start is no longer wanted; -1 for never */
    const char *snapshot;  /* a folder that `checkpoint` filled, to restore from; or NULL */
    struct tracer *tracer; /* for a profile with `trace`. The sandbox is refused unless the back end connects it. */

    /* Set by `start`. */
    struct process process; /* sandbox_spawn's child */
    int channel_fd;
    int log_fd;
    struct cipher *cipher; /* decrypts what the guest sends; optional, and owned by the back end */
    struct guest_duties duties;
    json_t *enforced;             /* maps each enforced control to its mechanism; starts empty */
    struct strings runtime_env;   /* variables for the job, whose own `env` overrides them */
    char *image_digest;           /* set by a back end that has no local `image` */
    const char *apparmor_profile; /* for the guest to enter, once it has made its mounts; or NULL */
    int64_t boot_limit_ms;        /* how long the guest may take to answer; it has a default */
    enum reason failure;          /* when `start` fails for a more exact reason than start_failed */
    void *state;                  /* the back end's own */

    /* Set before `observe`: the most memory that one process of the last job had, as the guest reports it. */
    int64_t process_peak_bytes;

    /* Not for back ends. */
    struct channel channel;
    struct strings env; /* the base environment of every job in the sandbox */
    enum start_mode mode;
    int64_t started_ms;   /* by clock_steady_ms */
    bool idle;            /* the guest waits for a job; false while one runs, and for good once anything went wrong */
    int64_t clean_bytes;  /* the memory that it held before its first job; or UNMEASURED */
    int64_t idle_bytes;   /* the same after its last reset */
    int64_t first_bytes;  /* the memory in use before its first job, with the file cache; or UNMEASURED */
    char *python_problem; /* why no interpreter waits in it although the profile asks for one, or NULL */
    struct sandbox *next; /* for whoever keeps a list */
};

/* What the host can see from outside. Numbers are UNMEASURED where it cannot. */
struct evidence {
    int64_t oom_kills;
    int64_t cpu_ms;
    int64_t memory_bytes; /* in use now */
    int64_t held_bytes;   /* the same, less the file cache that the kernel can take back */
    int64_t peak_memory_bytes;
    int64_t faults_at_limit; /* major page faults so far; measured only while no memory is left, even for a cache */
    /* Not REASON_NONE: the runtime, and not the job, ended the sandbox or kept it from starting. */
    enum reason fault;
    bool fault_is_transient;
    char detail[512];
};

enum job_phase {
    JOB_BEGINS,
    JOB_CONTINUES, /* a few times a second */
    JOB_HAS_ENDED,
};

/* `sandbatch doctor` uses this to ask a back end which OCI runtimes it can use on this machine. */
struct survey {
    const struct config *config;
    const struct policy *policy;
    bool named;        /* the user asked for this runtime */
    const char *image; /* the one that the user named, or NULL */
    /* Called for each choice. `oci_runtime` may be NULL. With a `problem`, doctor warns and runs no job there. */
    void (*found)(const struct survey *survey, const char *oci_runtime, const char *problem);
};

struct backend {
    const char *name;
    bool local_images; /* it runs images from the home folder */
    /* Optional. Called before a local image is opened, to import the runtime's image of the same name. */
    bool (*refresh_image)(const struct config *config, const struct profile *profile, const struct progress *progress,
                          struct error *err);
    /* Set both or neither. `image import NAME SOURCE` calls import_image when SOURCE starts with the prefix. */
    const char *import_prefix;
    bool (*import_image)(const struct config *config, const char *name, const char *theirs,
                         const struct progress *progress, struct error *err);
    /* Calls sandbox_spawn. After a failure `destroy` is still called. */
    bool (*start)(struct sandbox *box, struct error *err);
    /* Optional. Called once the guest has answered, with the fields of its READY frame; false refuses the sandbox. */
    bool (*booted)(struct sandbox *box, const struct buffer *ready, struct error *err);
    /* Fills in the evidence. It must be quick unless `suspect`: the command was killed or the channel broke. */
    void (*observe)(struct sandbox *box, bool suspect, struct evidence *evidence);
    /* Optional. Makes `peak_memory_bytes` forget the past, and says whether it could. */
    bool (*restart_peak)(struct sandbox *box);
    /* Optional. Tells the back end when the sandbox has a job, so that it can give it CPUs. It must be quick. */
    void (*follow_job)(struct sandbox *box, enum job_phase phase);
    /* Called with the channel closed. Frees `state`. True only when the sandbox is known to be gone. */
    bool (*destroy)(struct sandbox *box, struct error *err);
    /* The same for a sandbox known only by its name and its folder. */
    bool (*sweep)(const struct worker_context *worker, const char *name, const char *folder, struct error *err);
    /* Optional, but needs snapshot_key. Saves an idle sandbox into an empty folder, and ends the sandbox. */
    bool (*checkpoint)(struct sandbox *box, const char *folder, struct error *err);
    /* Appends what a snapshot depends on besides its profile: the runtime's build, say. */
    bool (*snapshot_key)(const struct worker_context *worker, struct buffer *key, struct error *err);
    /* Starts no sandbox. False, with the remedy, when the runtime is not there. */
    bool (*survey)(const struct survey *survey, struct error *err);
    /* Optional. Removes what the runtime keeps of images that the home no longer has. */
    void (*collect_garbage)(const struct config *config);
};

/* Each backends/NAME/ defines `const struct backend backend_NAME`, and the build lists the folders. Ends with NULL. */
extern const struct backend *const backends[];
const struct backend *backend_find(const char *name, struct error *err);

/* Starts the child whose stdin and stdout are the channel: one end of a socket pair. Its stderr is for sandbox_log. */
MUST_CHECK bool sandbox_spawn(struct sandbox *box, struct process_plan plan, struct error *err);
/* The start of what that child wrote to stderr, on one line. The caller frees it. */
char *sandbox_log(const struct sandbox *box);
/* Records in `enforced` which mechanism enforces a control. */
void sandbox_enforces(struct sandbox *box, const char *control, const char *mechanism_format, ...) PRINTF_LIKE(3, 4);
