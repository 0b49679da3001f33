/* The guest is a sandbox's first process. It starts before its job is known, runs what the host sends, and exits
 * when the channel closes. It runs as the job's user and holds no secret: the host trusts nothing that it says. */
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

struct guest {
    struct channel channel;
    int reaping_fd;       /* readable when a child has ended */
    struct buffer filter; /* the seccomp program */
    struct buffer setup;  /* the fields of SETUP */
    struct child waiting; /* the interpreter that waits for a job */
    struct folders writable;
    bool in_pod;
};

/* main.c: reads the fields that profile_describe_writable wrote, unless that is done already. */
void learn_writable(struct guest *guest, const struct buffer *fields);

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
    int64_t cpu_limit_s; /* or 0 */
};

/* Starts a command under the limits and the filter. Returns 0, or the errno of what kept it from starting. */
int launch(const struct guest *guest, const struct launch *plan, struct child *out);
/* Kills and reaps every process but the guest. */
void kill_everything(void);
void child_cleanup(struct child *child);

/* interpreter.c: starts Python, with its imports done. If that cannot be, `problem` says why and jobs start cold. */
void interpreter_prepare(struct guest *guest, struct buffer *problem);
/* Gives the job to the waiting interpreter, or else ends that interpreter. True if *out now runs the job. */
bool interpreter_adopt(struct guest *guest, const struct launch *plan, struct child *out);

/* collect.c: notes the files below `path`, so that collect can leave out those that have not changed since. */
void collect_baseline(const char *path, struct strings *out);
/* Sends the regular files below `path`, or that one file, as a tar. */
bool collect(struct guest *guest, const char *path, const struct strings *baseline, const struct buffer *job,
             struct error *err);

/* state.c: sends the folder as a second tar. */
bool state_send(struct guest *guest, const char *folder, struct error *err);

/* job.c: runs one job, from its pack to its artifacts. */
bool job_run(struct guest *guest, const struct buffer *job, struct error *err);

/* erase.c: removes what a job has left. False if some of it would stay, so that the sandbox must not be used again. */
bool erase_job(const struct folders *writable, struct error *err);
