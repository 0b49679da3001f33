/* The guest is a sandbox's first process. It starts before its job is known, runs what the host sends, and exits
 * when the channel closes. It runs as the job's user, except in a shared sandbox (protection.h). It holds no secret:
 * the host trusts nothing that it says. */
#pragma once

#include <sys/types.h>

#include "jobs/base/files.h"
#include "runtimes/channel/frame.h"

#define WORKSPACE "/workspace"

/* The writable mounts, as the host lists them. */
struct folders {
    struct folder {
        char *path;
        int64_t size_bytes;
        bool executable;
        bool renewable; /* a protected guest mounts a new tmpfs there for each job */
    } * items;
    size_t count;
};

/* A process that the guest started, with the read ends of its stdout and stderr. */
struct child {
    pid_t pid; /* 0 for none */
    int out_fd;
    int err_fd;
    int control_fd; /* a waiting interpreter's */
};

#define NO_CHILD ((struct child){0, -1, -1, -1})

/* An interpreter that outlasts its jobs. resident.py says how. */
struct resident {
    pid_t pid; /* 0 for none */
    int line_fd;
    bool forks; /* or else it is a session */
    bool busy;  /* it was called, and has not reported */
    bool lost;  /* there was one, and it has ended */
};

/* How its job ended. A session's step can forge it, as it can its own exit code. */
struct resident_report {
    int64_t wait_status, cpu_ms, peak_bytes;
    int64_t alone; /* no process of the job is left */
};

struct processes {
    struct process_entry *items;
    size_t count;
};

/* See lasting.h. */
struct lasting {
    bool active;
    int output_fd;            /* once active: an epoll set of the pipes that earlier steps left open */
    struct processes earlier; /* those that were running before this step */
    pid_t python_pid;         /* the session's, when this step began; or 0 */
};

struct guest {
    struct channel channel;
    int reaping_fd;       /* readable when a child has ended */
    struct buffer filter; /* the seccomp program */
    struct buffer boot;   /* the fields of that frame */
    struct child waiting; /* the interpreter that waits for a job */
    struct resident resident;
    struct lasting lasting;
    char *session_python;         /* which installation of Python the session runs */
    struct buffer clean_state;    /* what reset_describe said before the first job */
    int64_t accepted_connections; /* by the listeners for the gateway, in all jobs so far */
    struct folders writable;
    struct buffer identities; /* of the mounted inputs, as fields for READY */
    bool root;                /* the job has `user: root` */
    bool under_gvisor;        /* known only for root */
    bool in_pod;
    bool is_protected;  /* see protection.h */
    bool began_as_root; /* gVisor goes on counting it among root's processes, so it takes none of RLIMIT_NPROC */
};

/* writable.c: reads the fields that profile_describe_writable wrote, unless that is done already. */
void learn_writable(struct guest *guest, const struct buffer *fields);
/* Mounts an empty tmpfs there. `options` begins with a comma, or is empty. */
bool mount_writable_folder(const struct folder *folder, const char *options);
void note_full_mounts(const struct guest *guest, struct buffer *report);

/* Where a path of the pack, or one that the host asks for, is. Inputs, artifacts and sandbatch's own files are in the
 * workspace, and all else is in the workdir, which is the guest's current folder. The caller frees the result. */
char *place_of(const char *path);

/* link.c: the channel, used one step at a time. Each fails once the host has gone. */
bool link_send(struct guest *guest, enum frame_type type, const void *payload, size_t size, struct error *err);
bool link_receive(struct guest *guest, struct frame *frame, struct error *err);

/* unpack.c: reads the pack to its end, whatever goes wrong. Why it could not be unpacked goes to `problem`. What
 * lies below `state_folder`, unless that is NULL, keeps its links, modes and times. */
bool unpack(struct guest *guest, const char *state_folder, struct buffer *problem, struct error *err);

/* launch.c */
struct launch {
    const struct strings *argv;
    const struct strings *env;
    int in_fd;
    const char *in_path; /* the file behind in_fd, or NULL; whoever opens it last removes it */
    bool on_terminal;    /* in_fd is the guest's terminal, and takes the output too */
    bool with_control;   /* give it a socket as descriptor 3 */
    bool is_forker;      /* it is to become the resident that forks */
    int64_t cpu_limit_s; /* or 0 */
};

/* Starts a command under the limits and the filter. Returns 0, or the errno of what kept it from starting. */
int launch(const struct guest *guest, const struct launch *plan, struct child *out);
/* Looks a command up in the environment's PATH. The caller frees the path; NULL if there is none. */
char *find_program(const char *name, const struct strings *env);
/* Makes both ends of a child's descriptors. The caller cleans up both, whatever happens. */
bool child_connect(struct child *ours, struct child *theirs, bool with_control);
void child_cleanup(struct child *child);

/* sweep.c: kills and reaps every process but the guest. */
void kill_everything(void);
/* Whether a process is alive, other than the guest and `spared`. */
bool any_process_but(pid_t spared);
/* Kills all processes but one, and leaves that one stopped. False if that could not be done. */
bool kill_everything_but(pid_t spared);
/* Handles the wait status of any child, in case that child is the resident interpreter. */
void resident_notice(struct guest *guest, pid_t pid, int wait_status);
/* Under gVisor RLIMIT_NPROC holds for each user, and root can be any number of users. gVisor's own pids cgroup misses
 * most forks. So this kills every process of a root job once they exceed the limit together. It shortens a poll's
 * time-out to when it must be called again. */
int watch_process_count(const struct guest *guest, int wait_ms, bool *exceeded);

/* interpreter.c: starts Python, with its imports done. If that cannot be, `problem` says why and jobs start cold. */
void interpreter_prepare(struct guest *guest, struct buffer *problem);
/* Starts a session with the plan's Python and environment, as the resident. After false, `problem` may say why. */
bool interpreter_start_session(struct guest *guest, const struct launch *plan, struct buffer *problem);
/* Gives the job to the waiting interpreter, or else ends that interpreter. True if *out now runs the job; *spent_ms
 * is then the CPU time that it had used before. */
bool interpreter_adopt(struct guest *guest, const struct launch *plan, struct child *out, int64_t *spent_ms);

/* session.c: whether the command gives Python code to run, as a script, with -c or on stdin. */
bool session_is_meant(const struct strings *argv);
/* Like interpreter_adopt, for the session, which it starts if there is none. After false, `refusal` says why. */
bool session_adopt(struct guest *guest, const struct launch *plan, struct child *out, int64_t *spent_ms,
                   struct buffer *refusal);

/* resident.c: makes the waiting interpreter the resident. */
void resident_settle(struct guest *guest, bool forks);
/* Asks the resident, if there is one, for a waiting interpreter. That says its process id once it is there. */
void resident_call(struct guest *guest);
/* Reads the line, which is readable. True if the job has ended. */
bool resident_report(struct guest *guest, struct resident_report *out);
/* Kills the resident interpreter, and every other process. */
void resident_end(struct guest *guest);
/* Kills every process but a resident that is fit for another job. `report` is the resident's, or zeroes. */
void end_job_processes(struct guest *guest, struct resident_report *report);

/* collect.c: notes the files below `path`, so that collect can leave out those that have not changed since. */
void collect_baseline(const char *path, struct strings *out);
/* Sends the regular files below `path`, or that one file, as a tar. If the job has `succeeded` and asks for a `layer`,
 * that is among them. */
bool collect(struct guest *guest, const char *path, const struct strings *baseline, const struct buffer *job,
             bool succeeded, struct error *err);

/* changes.c: answer FRAME_LIST_FILES and FRAME_SEND_FILES. */
bool changes_list(struct guest *guest, const struct buffer *request, struct error *err);
bool changes_send(struct guest *guest, const struct buffer *request, struct error *err);

/* state.c: sends the folder as a second tar. */
bool state_send(struct guest *guest, const char *name, struct error *err);

/* job.c: runs one job, from its pack to its artifacts. */
bool job_run(struct guest *guest, const struct buffer *job, struct error *err);

/* reset.c: leaves the writable folders empty. The guest must then enter the workspace again. */
bool reset_folders(const struct guest *guest, struct error *err);
/* Describes all else that a job could change for the next one. */
void reset_describe(const struct guest *guest, struct buffer *out);
/* False if that is no longer as it was at first, so that the sandbox must not be used again. */
bool reset_confirm(const struct guest *guest, struct error *err);
