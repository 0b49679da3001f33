/* One sandbox from its start to its end, on any back end. One thread uses it at a time. */
#pragma once

#include "runtimes/channel/frame.h"
#include "runtimes/sandbox/backend.h"

/* What `enforced` says of `sharing`. */
#define SHARING_PROTECTED "separate users, and a reset"
#define SHARING_UNPROTECTED "a reset only"

struct sandbox_order {
    const struct worker_context *worker;
    const struct profile *profile; /* copied */
    const char *snapshot;          /* or NULL */
    int stop_fd;                   /* gives up once this is readable; or -1 */
};

/* Gives a sandbox whose guest has answered. Otherwise NULL, nothing is left running, and `failure` has the verdict. */
struct sandbox *sandbox_start(const struct sandbox_order *order, struct outcome *failure);
/* Asks an idle guest whether it is still there. */
bool sandbox_answers(struct sandbox *box);
/* Empties the writable folders for another job. False if the previous job has left a trace. */
bool sandbox_reset(struct sandbox *box);
/* Makes a reused sandbox's peak of memory forget its earlier jobs, and says whether it did. */
bool sandbox_restart_peak(struct sandbox *box);
struct evidence sandbox_observe(struct sandbox *box, bool suspect);
void sandbox_follow_job(struct sandbox *box, enum job_phase phase);
/* Puts the guest's sitecustomize first on the PYTHONPATH of an environment. */
void sandbox_extend_python_path(struct strings *env);

/* Frees the sandbox whatever happens. After false it may still exist, and its folder stays for sandbox_sweep. */
bool sandbox_destroy(struct sandbox *box, struct error *err);
/* Removes the sandbox that a folder stands for, and the folder. Other files in an owner's folder are ignored. */
MUST_CHECK bool sandbox_sweep(const struct worker_context *worker, const char *folder, struct error *err);
