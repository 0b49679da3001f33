/* One sandbox from its start to its end, on any back end. One thread uses it at a time. */
#pragma once

#include "runtimes/backend.h"
#include "runtimes/frame.h"

struct sandbox {
    struct cell cell;
    struct profile *profile;
    struct image *image;
    struct channel channel;
    struct strings env; /* what every job in it starts from */
    enum start_mode mode;
    int64_t started_ms;   /* steady */
    bool idle;            /* the guest waits for a job; false while one runs, and for good once anything went wrong */
    char *python_problem; /* why no interpreter waits in it although the profile asks for one, or NULL */
    struct sandbox *next; /* for whoever keeps a list */
};

struct sandbox_order {
    const struct site *site;
    const struct profile *profile; /* copied */
    const char *snapshot;          /* or NULL */
    int stop_fd;                   /* gives up once this is readable; or -1 */
};

/* Gives a sandbox whose guest has answered. Otherwise NULL, nothing is left running, and `failure` has the verdict. */
struct sandbox *sandbox_start(const struct sandbox_order *order, struct outcome *failure);
/* Opens the profile's image if its back end uses local ones; else sets *out to NULL. */
bool sandbox_open_image(const struct sandbox_order *order, struct image **out, struct outcome *failure);
/* Asks an idle guest whether it is still there. */
bool sandbox_answers(struct sandbox *box);
/* Empties the writable folders for another job. */
bool sandbox_reset(struct sandbox *box);
struct evidence sandbox_observe(struct sandbox *box, bool suspect);

/* Frees the sandbox whatever happens. After false it may still exist, and its folder stays for sandbox_sweep. */
bool sandbox_destroy(struct sandbox *box, struct error *err);
/* Removes the sandbox that a folder stands for, and the folder. Other files of an owner are no sandboxes, and pass. */
bool sandbox_sweep(const struct site *site, const char *folder, struct error *err);
